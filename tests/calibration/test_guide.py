"""The guide's fit and `calibrate`, against guides whose field is written out in the benchmarks."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks._guides import TrueGuide
from benchmarks.guide_coverage import SETUPS, outcomes
from pinchlab import InputError, load_run
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.guide.findings import measure_guide
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.ripple.periods import Periodogram
from pinchlab.calibration.ripple.series import NoiseModel, Series
from pinchlab.calibration.sweep import Sweep
from tests.support import ROOT, run_cli, run_json
from tests.test_docs import follow_page

TRUTH = TrueGuide()
HORNS = {"a": (0.8, 0.7), "b": (2.1, 1.2), "c": (3.3, 0.9)}


def measured(stops=34, dither_m=0.02, scans=2, seed=0, truth=TRUTH, **reading):
    rng = np.random.default_rng(seed)
    return truth.sweep(rng, truth.stops(rng, stops, dither_m, scans), **reading)


def guide_of(sweep, **options):
    return measure_guide(sweep, 4.0, **options)[0]


def says(found, words):
    return any(words in note for note in found.notes)


@pytest.mark.slow
@pytest.mark.parametrize("horns", [None, HORNS], ids=["probe", "horns"])
def test_coarse_stops_and_two_scans_give_everything(horns):
    found = guide_of(measured(horns=horns), geometry=horns and {}, carrier_hz=28e9)
    assert found.loss_db_per_m == pytest.approx(1.3, abs=0.03)
    assert found.ripple_period_m == pytest.approx(TRUTH.period_m, rel=1e-4)
    assert found.reflection_db == pytest.approx(14, abs=0.15)
    assert found.effective_index == pytest.approx(1.45, rel=1e-4)
    echo = 10 ** (-(14 + 2 * 1.3 * (4 - found.ripple_depth_at_m)) / 20)
    assert found.ripple_depth_db == pytest.approx(20 * np.log10((1 + echo) / (1 - echo)), abs=0.06)
    assert found.notes == found.next_steps == ()


def test_the_reflection_is_carried_to_the_far_end():
    x_m = np.r_[np.linspace(0.1, 2, 20), 1.5 + 5e-4 * np.arange(40)]
    found = guide_of(TRUTH.sweep(np.random.default_rng(0), x_m))
    assert found.reflection_db == pytest.approx(14, abs=0.25)


def test_an_open_end():
    found = guide_of(measured(truth=replace(TRUTH, reflection_db=1.0, loss_db_per_m=0.2)))
    assert (found.reflection_db, found.loss_db_per_m) == pytest.approx((1.0, 0.2), abs=0.05)


@pytest.mark.slow
def test_the_intervals_hold():
    results = [outcomes(seed, setup) for setup in SETUPS.values() for seed in range(4)]
    assert not any(each.get(fault) for each in results for fault in ("aliased", "no_signal"))
    held = [each[key] for each in results for key in each.keys() & {"loss", "period", "reflection"}]
    assert len(held) >= 90 and 0.85 <= np.mean(held) <= 0.99


@pytest.mark.parametrize("digits", [9, 3], ids=["exact", "rounded to mm"])
@pytest.mark.parametrize("carrier_hz", [None, 28e9])
def test_even_stops_give_the_loss_and_the_reflection_but_never_a_period(digits, carrier_hz):
    for stops in (23, 34, 60):
        sweep = measured(stops, dither_m=0, scans=0)
        found = guide_of(replace(sweep, x_m=sweep.x_m.round(digits)), carrier_hz=carrier_hz)
        assert found.ripple_period_m is found.effective_index is None
        assert abs(found.loss_db_per_m - 1.3) < 3 * found.loss_sd_db_per_m < 1
        assert any("Scan 40 steps" in step for step in found.next_steps)
    found = guide_of(measured(31, dither_m=0, scans=0), carrier_hz=carrier_hz)
    assert found.reflection_db == pytest.approx(14, abs=0.4)
    assert says(found, "alias") and says(found, "evenly spaced")


def test_a_period_that_rough_stops_fit_by_chance_is_not_stated():
    assert "period" not in outcomes(1188, SETUPS["probe, by hand"])


def test_the_rounding_of_even_stops_does_not_pick_a_period():
    sweep = measured(23, dither_m=0, scans=0, noise_db=0.005)
    assert guide_of(replace(sweep, x_m=sweep.x_m.round(3))).ripple_period_m is None


@pytest.mark.slow
def test_a_fit_that_has_not_settled_states_no_loss(monkeypatch):
    monkeypatch.setattr("pinchlab.calibration.channel.common._SMALL_STRIDE", 0)
    parts = (measured(19, 0.05, 0, i, horns={name: HORNS[name]}) for i, name in enumerate(HORNS))
    found = guide_of(Sweep.merge(parts), geometry={})
    assert found.loss_db_per_m is found.reflection_db is None
    assert says(found, "could not be fitted")


def test_a_scan_alone_gives_the_period_and_the_depth_but_no_loss():
    sweep = TRUTH.sweep(np.random.default_rng(0), 3.0 + 5e-4 * np.arange(40))
    found = guide_of(sweep)
    assert found.ripple_period_m == pytest.approx(TRUTH.period_m, rel=0.01)
    assert found.ripple_depth_db == pytest.approx(2.59, abs=0.1)
    assert found.loss_db_per_m is found.reflection_db is None
    assert says(found, "cannot tell the loss")
    assert says(fit_channel(sweep), "pinchlab guide")


def test_a_scan_in_coarse_steps_needs_the_carrier():
    sweep = TRUTH.sweep(np.random.default_rng(0), 3.9 + 1e-3 * np.arange(40))
    assert guide_of(sweep).ripple_period_m is None
    period_m = guide_of(sweep, carrier_hz=28e9).ripple_period_m
    assert period_m == pytest.approx(TRUTH.period_m, rel=0.01)


@pytest.mark.slow
def test_a_matched_guide_has_a_loss_and_only_a_bound_on_its_reflection():
    sweep = measured(scans=0, truth=replace(TRUTH, reflection_db=90))
    found = guide_of(sweep)
    assert found.loss_db_per_m == pytest.approx(1.3, abs=0.02)
    assert found.ripple_period_m is found.reflection_db is found.ripple_depth_db is None
    assert 30 < found.reflection_at_least_db < 45
    fit = fit_channel(sweep)
    assert fit.clients["probe"].verdict != "no_signal" and says(fit, "rides with the pinch")


def test_a_ripple_that_rough_positions_blur_is_not_called_faint():
    found = guide_of(measured(scans=0, misplaced_m=0.002))
    assert found.ripple_period_m is None
    assert 5 < found.reflection_at_least_db < 14


@pytest.mark.slow
def test_multipath_that_a_whole_scan_shares_counts_once():
    errors = []
    for seed in range(10):
        sweep, rng = measured(12, seed=seed), np.random.default_rng(seed)
        shift_db = np.r_[rng.normal(0, 0.4, 12), np.repeat(rng.normal(0, 0.4, 2), 40)]
        found = guide_of(replace(sweep, snr_db=sweep.snr_db + shift_db), carrier_hz=28e9)
        errors.append((found.loss_db_per_m - 1.3) / found.loss_sd_db_per_m)
    assert np.sqrt(np.mean(np.square(errors))) < 1.5


def test_a_mistyped_level_is_left_out_and_named():
    sweep = measured(scans=0)
    sweep.snr_db[30] -= 10
    found = guide_of(sweep)
    assert found.loss_db_per_m == pytest.approx(1.3, abs=0.03)
    assert says(found, f"the stops at {sweep.x_m[30]:.4g} m")


def test_a_real_swell_is_not_given_a_short_period():
    sweep = measured(60, 0.005, scans=0, truth=replace(TRUTH, reflection_db=90))
    found = guide_of(replace(sweep, snr_db=sweep.snr_db + 0.8 * np.sin(5 * sweep.x_m)))
    assert found.ripple_period_m is None and says(found, "wander")


def test_x_from_the_wrong_end_is_said():
    sweep = measured()
    found = guide_of(replace(sweep, x_m=4 - sweep.x_m))
    assert found.loss_db_per_m is found.reflection_db is None
    assert says(found, "rises along the guide")


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        (measured(horns=HORNS), "add --fixed"),
        (measured(horns={"b": HORNS["b"]}), "add --fixed"),
        (measured(3, scans=0), "read at 3 positions"),
        (measured(truth=replace(TRUTH, length_m=5)), "not on a guide of 4 m"),
    ],
)
def test_refusals(sweep, cause):
    with pytest.raises(InputError, match=cause):
        guide_of(sweep)


def test_the_phases_give_the_group_index_where_the_stops_alias_the_period():
    rng, hertz = np.random.default_rng(0), np.linspace(27e9, 29e9, 201)
    sweep, traces = TRUTH.traces(rng, TRUTH.stops(rng, 19, 0, 0), hertz)
    found = guide_of(sweep, traces=traces, band_hz=(27e9, 29e9))
    assert found.group_index == pytest.approx(1.45, abs=0.002)
    assert found.loss_db_per_m == pytest.approx(1.3, abs=0.03)
    assert found.effective_index is found.ripple_period_m is None
    assert guide_of(sweep, traces=replace(traces, has_phase=False)).group_index is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("dither_m", "geometry"), [(0.02, None), (0, HORNS)])
def test_calibrate_finds_the_loss_under_the_ripple(seed, dither_m, geometry):
    fit = fit_channel(measured(19, dither_m, 0, seed, horns=HORNS), geometry=geometry)
    assert (fit.model, fit.assumed) == ("guided", ("exponent",))
    assert abs(fit.loss_db_per_m - 1.3) < 3 * fit.loss_sd_db_per_m < 0.2
    assert [each.verdict for each in fit.clients.values()] == ["ok"] * 3
    assert [each.u_m for each in fit.clients.values()] == pytest.approx([0.8, 2.1, 3.3], abs=0.03)
    assert fit.common_scatter_db > 0.4
    assert says(fit, "evenly spaced") == (not dither_m)


@pytest.mark.slow
def test_a_weak_flat_receiver_is_live_if_it_shares_the_ripple_and_dead_if_not():
    sweep = measured(19, scans=0, horns=HORNS | {"far": (60.0, 1.0), "off": (2.0, 1.0)})
    far, off = sweep.client == "far", sweep.client == "off"
    sweep.snr_db[far] += 1.3 * sweep.x_m[far]
    sweep.snr_db[off] = np.random.default_rng(0).normal(-75, 0.3, 19)
    assert fit_channel(sweep).heard == ["a", "b", "c", "far"]
    found = guide_of(
        Sweep.of([r for r in sweep.readings() if r.client != "far"], "dbm"), geometry={}
    )
    assert says(found, "Left out: off")
    assert found.loss_db_per_m == pytest.approx(1.3, abs=0.05)


@pytest.mark.parametrize("stops", [[12], range(15, 19)], ids=["one stop", "the far end"])
def test_a_blockage_of_every_receiver_is_not_taken_for_ripple(stops):
    sweep = measured(19, scans=0, horns=HORNS)
    blocked = np.isin(np.arange(len(sweep)) % 19, stops)
    fit = fit_channel(replace(sweep, snr_db=sweep.snr_db - 10 * blocked))
    assert fit.model == "measured" or all(each.reasons for each in fit.clients.values())


def test_pure_noise_in_dbm_has_no_signal():
    sweep = measured(19, scans=0)
    noise = replace(sweep, snr_db=np.random.default_rng(0).normal(-90, 0.3, 19))
    assert fit_channel(noise).heard == []


def test_one_reading_under_the_floor_does_not_hide_the_ripple():
    sweep = measured(19, scans=0, horns=HORNS)
    status = np.where(np.arange(len(sweep)) == 18, "no_signal", "ok")
    fit = fit_channel(replace(sweep, status=status, snr_db=sweep.snr_db + (status != "ok")))
    assert abs(fit.loss_db_per_m - 1.3) < 3 * fit.loss_sd_db_per_m < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_horns_read_at_different_stops_give_a_loss_within_its_interval(seed):
    parts = (measured(19, 0.05, 0, 3 * seed + i, horns={n: HORNS[n]}) for i, n in enumerate(HORNS))
    sweep = Sweep.merge(parts)
    for found in (fit_channel(sweep, model="guided"), guide_of(sweep, geometry={})):
        assert abs(found.loss_db_per_m - 1.3) < 3 * found.loss_sd_db_per_m < 0.75
    assert says(found, "only three receivers")


def test_a_slope_within_one_scan_is_no_loss():
    sweep = TRUTH.sweep(np.random.default_rng(0), 3.0 + 5e-4 * np.arange(40))
    sweep = replace(sweep, snr_db=sweep.snr_db - 30 * (sweep.x_m - 3))
    found = guide_of(sweep)
    assert found.loss_db_per_m is found.loss_at_most_db_per_m is found.reflection_db is None
    assert fit_channel(sweep).loss_sd_db_per_m is None


@pytest.mark.parametrize("backlash_m", [0.001, 0.0018])
def test_backlash_between_there_and_back_does_not_pass_for_a_weak_reflection(backlash_m):
    there = measured()
    back = TRUTH.sweep(np.random.default_rng(1), there.x_m + backlash_m)
    found = guide_of(Sweep.merge([there, replace(back, x_m=there.x_m)]))
    assert says(found, "backlash") if found.reflection_db else found.reflection_at_least_db < 14


@pytest.mark.slow
def test_a_wide_band_s_loss_is_not_given_as_the_carrier_s():
    rng, hertz = np.random.default_rng(0), np.linspace(27e9, 40e9, 131)
    sweep, traces = TRUTH.traces(rng, TRUTH.stops(rng, 19, 0.02, 1), hertz)
    options = {"traces": traces, "band_hz": (27e9, 40e9), "carrier_hz": 28e9}
    assert guide_of(sweep, **options).loss_band_hz == (27e9, 40e9)
    traces.transmission[:] *= 10 ** (-1.3 * (hertz / 28e9 - 1) * traces.x_m[:, None] / 20)
    found = guide_of(sweep, **options)
    assert (found.loss_db_per_m, found.loss_band_hz) == (pytest.approx(1.3, abs=0.03), None)


@pytest.mark.slow
def test_two_well_placed_horns_are_not_taken_for_a_probe():
    two = {name: HORNS[name] for name in "ac"}
    fits = [fit_channel(measured(10, scans=0, seed=seed, horns=two)) for seed in range(4)]
    assert not any(says(fit, "straight line") for fit in fits)


def test_the_periodogram_is_least_squares():
    rng = np.random.default_rng(0)
    x_m, level_db = np.sort(rng.uniform(0, 0.3, 15)), rng.normal(0, 1, 15)
    series = Series(x_m, level_db, np.full((15, 1), 30.0), 0.01)
    periodogram = Periodogram.of(series, level_db, 0.0, (0.002, 0.05))

    def left(*columns):
        return np.linalg.lstsq(np.column_stack([x_m, x_m**0, *columns]), level_db)[1][0]

    for per_m, explained in zip(periodogram.per_m[::37], periodogram.explained[::37], strict=True):
        phase = 2 * np.pi * per_m * x_m
        assert explained == pytest.approx(1 - left(np.cos(phase), np.sin(phase)) / left(), abs=5e-3)


def test_whitening_undoes_the_noise_that_neighbours_share():
    noise = NoiseModel(np.ones(5), [0, 3, 4], local_variance=8.0)
    group = np.array([0, 0, 0, 1, 2])
    covariance, whiten = np.eye(5) + 8 * (group[:, None] == group), noise.whiten(np.eye(5))
    assert whiten @ covariance @ whiten.T == pytest.approx(np.eye(5))
    assert noise.log_size == pytest.approx(np.linalg.slogdet(covariance)[1] / 2)


@pytest.mark.slow
def test_the_command_on_touchstone_files(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "examples/guide/make_files.py"], cwd=tmp_path, check=True
    )
    files = sorted((tmp_path / "probe").iterdir())
    found = run_json("guide", *files, "--length-m", 4, "--plot", tmp_path / "guide.pdf")
    values = [found[key] for key in ("loss_db_per_m", "reflection_db", "effective_index")]
    assert values == pytest.approx([1.3, 14, 1.45], rel=0.02)
    assert abs(found["ripple_period_m"] - TRUTH.period_m) < 3 * found["ripple_period_sd_m"] < 1e-6
    assert (tmp_path / "guide.pdf").read_bytes().startswith(b"%PDF")
    refusal = run_cli("guide", tmp_path / "horns", "--length-m", 4, status=2).stderr
    assert "horns: the levels of desk bend" in refusal


@pytest.mark.slow
def test_the_manual_leads_from_touchstone_files_to_a_run(tmp_path):
    shutil.copy(ROOT / "examples/guide/make_files.py", tmp_path)
    printed = follow_page("measure-a-guide.md", tmp_path)
    assert "13.9" in printed and "1.4499" in printed
    assert all((tmp_path / name).stat().st_size > 1000 for name in ("guide.pdf", "plan.pdf"))
    clients = Calibration.load(tmp_path / "room.json").clients
    places = [clients[name].u_m for name in ("door", "desk", "window")]
    assert places == pytest.approx([0.8, 2.1, 3.3], abs=0.03)
    summary = load_run(tmp_path / "runs/room").summary
    assert (summary["outcome"], summary["warnings"]) == ("completed", [])
    assert summary["accuracy"] > 0.5 and 1 < summary["x_m"] < 3.3


@pytest.mark.slow
def test_the_command_says_what_it_cannot_tell(tmp_path):
    write_sweep(tmp_path / "a.csv", measured(6, scans=0))
    done = run_cli("guide", tmp_path / "a.csv", "--length-m", 4, "--plot", tmp_path / "a.png")
    assert "ripple period    not determined" in done.stdout and "Scan 40 steps" in done.stdout
    assert "Under 8 positions cannot show a ripple" in done.stderr
