"""The maps that a dense sweep gives, against rooms whose every ray is known."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from tests.calibration.rooms import RIPPLE_PERIOD_M, Room, one_beam
from tests.calibration.synthetic import stops

pytestmark = pytest.mark.slow

GRID_M = np.arange(4001) / 1000
ANYWHERE_M = np.random.default_rng(0).uniform(0, 4, 3000)
EMPTY = Room.drawn(1, 4, length_m=4)
ECHOING = Room.drawn(1, 4, length_m=4, pattern=one_beam, echo=0.3)


@cache
def fitted(echoing: bool) -> Calibration:
    return fit_channel((ECHOING if echoing else EMPTY).sweep())


def errors_db(fit: Calibration, room: Room, x_m: np.ndarray) -> np.ndarray:
    return fit.snr_db(x_m, room.names) - room.snr_db(x_m)


@pytest.mark.parametrize(("room", "most_db"), [(EMPTY, 0.07), (ECHOING, 0.15)])
def test_a_map_keeps_the_grid_and_the_fades_and_loses_noise(room, most_db):
    fit = fitted(room is ECHOING)
    for client, error_db in zip(fit.clients.values(), errors_db(fit, room, GRID_M).T, strict=True):
        assert client.map.x_m == pytest.approx(GRID_M, abs=1e-9)
        assert error_db.std() < most_db
        assert client.map.sd_db == pytest.approx(error_db.std(), rel=0.35)
        assert client.scatter_db == pytest.approx(0.2, rel=0.2)
        assert (client.verdict, client.reasons, client.outliers) == ("ok", (), 0)
        assert client.readings == client.positions == len(GRID_M)
    assert errors_db(fit, room, ANYWHERE_M).std() < 1.3 * most_db


def test_the_ripple_is_told_from_the_echoes():
    echoes = sum(np.abs(echo) ** 2 for echo in ECHOING.echoes(GRID_M))
    assert fitted(True).echo_db == pytest.approx(10 * np.log10(np.median(echoes)), abs=1.5)
    assert fitted(False).echoes_in_words.startswith("under -30 dB")
    for fit in (fitted(True), fitted(False)):
        assert abs(fit.ripple_period_m - RIPPLE_PERIOD_M) < 2 * fit.ripple_period_sd_m < 1e-5
    assert fit_channel(replace(ECHOING, ripple=0).sweep()).ripple_period_m is None


def test_a_shadow_keeps_its_edges_and_leaves_the_places_alone():
    sweep = EMPTY.sweep()
    shadowed = (sweep.client == "c1") & (sweep.x_m > 1.5) & (sweep.x_m < 2.1)
    fit = fit_channel(replace(sweep, snr_db=sweep.snr_db - 8 * shadowed))
    error_db = errors_db(fit, EMPTY, GRID_M)[:, 1] + 8 * shadowed[1::4]
    assert np.abs(error_db).max() < 1.2
    assert np.sum(np.abs(error_db) > 0.5) <= 8
    assert fit.without_maps().snr_db(1.8, ["c1"]) == pytest.approx(
        EMPTY.direct_db(np.array([1.8]))[0, 1] - 8, abs=1
    )
    assert fit.clients["c0"].u_m == pytest.approx(EMPTY.u_m[0], abs=0.05)
    assert "model_mismatch" not in [client.verdict for client in fit.clients.values()]


@pytest.mark.parametrize(
    ("x_m", "most_db"),
    [
        (GRID_M + np.random.default_rng(1).uniform(-3e-4, 3e-4, 4001), 0.25),
        (np.concatenate([GRID_M, GRID_M[::-1]]), 0.15),
        (np.concatenate([GRID_M, GRID_M + 3e-4]), 0.2),
        (np.random.default_rng(1).uniform(0, 4, 8000), 0.3),
        (GRID_M[np.random.default_rng(1).random(4001) > 0.05], 0.2),
        ((np.arange(4300) * 0.000931).round(5), 0.2),
        (GRID_M[::2], 0.6),
    ],
    ids=["jittered", "two passes", "offset passes", "random", "holes", "rounded", "2 mm"],
)
def test_any_dense_positions_give_a_map_that_knows_its_error(x_m, most_db):
    fit = fit_channel(ECHOING.sweep(x_m))
    error_db = errors_db(fit, ECHOING, ANYWHERE_M)
    assert error_db.std() < most_db
    assert np.mean(np.abs(error_db) < 2 * fit.snr_sd_db(ANYWHERE_M, ECHOING.names)) > 0.85


def test_the_model_fills_gaps_and_clipped_stretches_but_not_floors():
    sweep = EMPTY.sweep(GRID_M[(GRID_M < 1) | (GRID_M > 1.3)])
    status, level_db = sweep.status.astype("U9"), sweep.snr_db.copy()
    clipped = (sweep.client == "c0") & (np.abs(sweep.x_m - 2) < 0.1)
    under = (sweep.client == "c1") & (np.abs(sweep.x_m - 3) < 0.1)
    status[clipped], level_db[clipped] = "clipped", 0.0
    status[under], level_db[under] = "no_signal", -5.0
    fit = fit_channel(replace(sweep, status=status, snr_db=level_db))
    x_m = np.array([1.15, 2.0, 3.0])
    assert np.isnan(fit.clients["c0"].map.at(x_m)).tolist() == [True, True, False]
    found_db = fit.snr_db(x_m, ["c0", "c1"])
    assert found_db[:2, 0] == pytest.approx(EMPTY.direct_db(x_m)[:2, 0], abs=0.3)
    assert -10 < found_db[2, 1] <= -5
    assert fit.snr_sd_db(1.15, ["c0"]) > 0.5  # the ripple there is not known
    assert (fit.clients["c0"].clipped, fit.clients["c1"].censored) == (clipped.sum(), under.sum())


@pytest.mark.parametrize(
    ("status", "level_db", "verdict"),
    [
        ("no_signal", -20.0, "no_signal"),
        ("no_signal", np.nan, "poorly_determined"),
        ("ok", -25.0, "no_signal"),
        ("clipped", 40.0, "poorly_determined"),
    ],
)
def test_a_client_that_is_never_heard_is_judged_as_at_stops(status, level_db, verdict):
    for x_m in (GRID_M, GRID_M[::200]):
        sweep = EMPTY.sweep(x_m)
        own = sweep.client == "c2"
        noise_db = np.random.default_rng(0).normal(0, 1, len(sweep))
        levels_db = np.where(own, level_db + noise_db, sweep.snr_db)
        fit = fit_channel(replace(sweep, snr_db=levels_db, status=np.where(own, status, "ok")))
        assert (fit.clients["c2"].verdict, fit.clients["c2"].map) == (verdict, None)
        assert fit.heard == ["c0", "c1", "c3"]


def test_a_sweep_that_is_all_clipped_hears_nobody():
    sweep = EMPTY.sweep()
    fit = fit_channel(replace(sweep, status=np.full(len(sweep), "clipped")))
    assert not fit.heard
    assert "lower the receiver's gain" in fit.clients["c0"].reasons[-1]


@pytest.mark.parametrize("model", ["friis", "guided", "log_distance", "measured"])
def test_a_named_model_is_given_as_it_is_unless_a_map_is_asked_for(model):
    plain, mapped = (fit_channel(ECHOING.sweep(), model=model, mapped=on) for on in (False, True))
    assert (plain.model, plain.has_map, plain.pattern) == (model, False, None)
    smooth_db = mapped.without_maps().snr_db(ANYWHERE_M, ECHOING.names)
    assert smooth_db == pytest.approx(plain.snr_db(ANYWHERE_M, ECHOING.names))
    assert errors_db(mapped, ECHOING, GRID_M).std() < 0.15
    assert "model_mismatch" not in [client.verdict for client in mapped.clients.values()]


def test_stops_get_no_map_and_a_dense_stretch_among_them_does():
    at_stops = stops(np.random.default_rng(0), 20) * 0.4
    ripple_scan = 2 + np.arange(12) * RIPPLE_PERIOD_M / 12
    assert not fit_channel(EMPTY.sweep(np.concatenate([at_stops, ripple_scan]))).has_map
    fit = fit_channel(Sweep.merge([EMPTY.sweep(at_stops), EMPTY.sweep(GRID_M[1000:1500])]))
    assert errors_db(fit, EMPTY, ANYWHERE_M[np.abs(ANYWHERE_M - 1.25) < 0.2]).std() < 0.2
    assert errors_db(fit, EMPTY, ANYWHERE_M).std() < 1


def test_shifts_and_a_noise_reference_move_the_map_and_the_model_alike():
    fit = fit_channel(replace(ECHOING.sweep(), level="dbm"), geometry=ECHOING.survey(0))
    moved = fit.with_noise(-7.0).shifted({"c1": 2.0})
    for before, after in ((fit, moved), (fit.without_maps(), moved.without_maps())):
        rise_db = after.snr_db(ANYWHERE_M, ["c0", "c1"]) - before.level_db(ANYWHERE_M, ["c0", "c1"])
        assert np.abs(rise_db - [7, 9]).max() < 0.02
    assert moved.clients["c1"].snr_at_1m_db == pytest.approx(fit.clients["c1"].level_at_1m_db + 9)


def test_a_drawn_map_differs_by_the_noise_that_is_left():
    fit = fitted(True)
    drawn = fit.draw(np.random.default_rng(0))
    apart_db = drawn.snr_db(GRID_M, ECHOING.names) - fit.snr_db(GRID_M, ECHOING.names)
    assert apart_db.std() == pytest.approx(errors_db(fit, ECHOING, GRID_M).std(), rel=0.3)


def test_maps_on_different_grids_are_read_together():
    maps = {
        "c0": LevelMap.of(0, 0.001, 10 + GRID_M, 0.1),
        "c1": None,
        "c2": LevelMap.of(1, 0.002, np.full(100, 5.0), 0.1),
    }
    fit, x_m = fitted(False).with_maps(maps), np.array([-1.0, 1.1005, 3.0])
    expected_db = fit.without_maps().snr_db(x_m, list(maps))
    expected_db[1:, 0], expected_db[1, 2] = 10 + x_m[1:], 5
    assert fit.snr_db(x_m, list(maps)) == pytest.approx(expected_db, abs=0.01)


def test_a_saved_map_reads_back_exactly_from_a_small_file(tmp_path):
    fit = fit_channel(ECHOING.sweep(np.delete(GRID_M, slice(100, 200))))
    fit.save(path := tmp_path / "calibration.json")
    assert Calibration.load(path) == fit
    assert json.loads(path.read_text())["clients"]["c0"]["map"]["level_db"][150] is None
    assert path.stat().st_size < 9 * 4 * len(GRID_M)


@pytest.mark.parametrize("levels", [[1], [1, "2"], [1, True], [1, [2]], [1, 1e9], [1, 10**400], 3])
def test_a_damaged_map_is_refused_with_its_place(tmp_path, levels):
    client = {"map": {"start_m": 0, "step_m": 0.001, "sd_db": 0.1, "level_db": levels}}
    (path := tmp_path / "c.json").write_text(
        json.dumps({"model": "friis", "clients": {"a": client}})
    )
    with pytest.raises(InputError, match=r"c\.json: clients\.a\.map\.level_db: should"):
        Calibration.load(path)
