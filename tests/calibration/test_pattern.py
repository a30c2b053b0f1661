"""The pattern that a sweep teaches, and the places that one surveyed client then settles."""

from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from pinchlab.calibration.channel import pattern_search
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.channel.learned_pattern import ASK_FOR_A_SURVEY
from pinchlab.calibration.channel.model import Channel
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.controller.cli.calibrate import commands
from pinchlab.controller.reporting.figures import data
from pinchlab.controller.reporting.figures.calibration import draw_calibration
from tests.calibration.rooms import Room, isotropic, one_beam, side_lobes
from tests.calibration.synthetic import stops

pytestmark = pytest.mark.slow

DENSE_M = np.arange(5001) / 500


def column(fit: Calibration, key: str) -> np.ndarray:
    return np.array([getattr(client, key) for client in fit.clients.values()], float)


def place_errors_m(fit: Calibration, room: Room) -> np.ndarray:
    return np.array([column(fit, "u_m") - room.u_m, column(fit, "r_m") - room.r_m])


@pytest.mark.parametrize(
    ("pattern", "clients", "end"), [(one_beam, 6, np.argmax), (side_lobes, 20, np.argmin)]
)
def test_one_surveyed_client_settles_the_places_the_loss_and_the_pattern(pattern, clients, end):
    room = Room.drawn(3, clients, pattern=pattern)
    fit = fit_channel(room.sweep(DENSE_M), geometry=room.survey(int(end(room.u_m))))
    assert np.abs(place_errors_m(fit, room)).max() < 0.04
    assert fit.loss_db_per_m == pytest.approx(room.loss, abs=0.02)
    assert column(fit, "snr_at_1m_db") == pytest.approx(room.gain_db, abs=0.5)
    angle_deg = np.array(fit.pattern.angle_deg)
    assert np.std(fit.pattern.gain_db - pattern(angle_deg)) < 0.2
    assert {client.verdict for client in fit.clients.values()} == {"ok"}
    assert (fit.model, fit.notes) == ("guided", ())


def test_a_client_far_from_all_the_others_is_found():
    u_m, r_m = np.array([[7.9, 0.5, 6.5, 7.6, 8.4, 5.9], [1.9, 2.3, 1.5, 2.5, 1.7, 1.7]])
    room = Room(u_m, r_m, np.full(6, 30.0), lambda angle: np.maximum(side_lobes(angle), -19))
    fit = fit_channel(room.sweep(DENSE_M), geometry=room.survey(1))
    assert np.abs(place_errors_m(fit, room)).max() < 0.05


def test_without_a_survey_the_curves_and_the_loss_are_given_but_no_place():
    room = Room.drawn(4, 6, pattern=side_lobes)
    fit = fit_channel(room.sweep(DENSE_M))
    assert np.isnan(Channel(1e6, dict.fromkeys(room.names), fit).places_m()).all()
    assert (fit.notes, fit.pattern.anchored) == ((ASK_FOR_A_SURVEY,), False)
    assert "°" not in fit.pattern_in_words
    assert np.std(fit.without_maps().snr_db(DENSE_M, room.names) - room.direct_db(DENSE_M)) < 0.15
    assert fit.loss_db_per_m == pytest.approx(room.loss, abs=0.03)
    half_surveyed = fit_channel(room.sweep(DENSE_M), geometry={"c0": (room.u_m[0], None)})
    assert half_surveyed.clients["c1"].u_m is None


def test_clients_at_one_distance_cannot_tell_the_loss_from_the_pattern():
    varied = Room.drawn(5, 6, pattern=one_beam)
    in_a_row = replace(varied, r_m=np.full(6, 1.5))
    known, unknown = (fit_channel(room.sweep(DENSE_M)) for room in (varied, in_a_row))
    assert unknown.loss_sd_db_per_m > 4 * known.loss_sd_db_per_m
    assert abs(unknown.loss_db_per_m - in_a_row.loss) < 2 * unknown.loss_sd_db_per_m


def test_an_even_pinch_keeps_its_places_and_says_what_they_assume():
    room = Room.drawn(6, 6)
    fit = fit_channel(room.sweep())
    assert (fit.model, fit.pattern, fit.notes) == ("guided", None, ())
    assert np.abs(place_errors_m(fit, room)).max() < 0.03
    assert fit.loss_db_per_m == pytest.approx(room.loss, abs=0.005)
    assert fit.pattern_in_words.startswith("assumed")


def test_the_intervals_hold_among_echoes_and_are_still_of_use():
    held, sds_m = [], []
    for seed, pattern in enumerate([one_beam, side_lobes] * 3):
        room = Room.drawn(seed, 8, pattern=pattern, echo=0.3)
        fit = fit_channel(room.sweep(DENSE_M), geometry=room.survey(0))
        sds_m.append(np.array([column(fit, "u_sd_m"), column(fit, "r_sd_m")])[:, 1:])
        held += [*(np.abs(place_errors_m(fit, room)[:, 1:]) < 1.96 * sds_m[-1]).ravel()]
        assert abs(fit.loss_db_per_m - room.loss) < 2.5 * fit.loss_sd_db_per_m
    assert np.mean(held) >= 0.9
    assert np.median(sds_m) < 0.15


def test_a_survey_that_contradicts_itself_is_reported():
    room = Room.drawn(7, 6, pattern=side_lobes)
    survey = room.survey(0, 1, 2)
    assert fit_channel(room.sweep(DENSE_M), geometry=survey).notes == ()
    survey["c1"] = (room.u_m[1] + 0.5, room.r_m[1])
    fit = fit_channel(room.sweep(DENSE_M), geometry=survey)
    assert "Check the survey" in fit.notes[0]
    assert {client.verdict for client in fit.clients.values()} == {"poorly_determined"}


def test_a_survey_of_one_client_is_never_said_to_contradict_itself(monkeypatch):
    monkeypatch.setattr(pattern_search, "_SURVEY_DISAGREES", -np.inf)
    room = Room.drawn(7, 3, pattern=side_lobes)
    assert fit_channel(room.sweep(DENSE_M), geometry=room.survey(0)).notes == ()


def test_the_pattern_option_keeps_its_cosine_where_that_fits():
    def cosine(angle_deg):
        return 30 * np.log10(np.cos(np.radians(85 - angle_deg)))

    room = Room.drawn(8, 4, pattern=cosine)
    fit = fit_channel(room.sweep(), model="guided", pattern=True)
    assert (fit.pattern_exponent, fit.pattern_tilt_deg) == pytest.approx((3, 5), abs=0.1)
    room = Room.drawn(8, 4, pattern=side_lobes, loss=0)
    fit = fit_channel(room.sweep(), model="friis", pattern=True, geometry=room.survey(0))
    assert (fit.model, fit.loss_db_per_m, fit.has_map) == ("friis", 0, False)
    assert np.abs(place_errors_m(fit, room)).max() < 0.05


@pytest.mark.parametrize(("clients", "length_m"), [(1, 10), (2, 10), (3, 0.3)])
def test_a_small_rig_gets_its_map_and_no_confident_wrong_place(clients, length_m):
    room = Room.drawn(9, clients, length_m=length_m, pattern=side_lobes, echo=0.2)
    for geometry in (None, room.survey(0)):
        fit = fit_channel(room.sweep(), geometry=geometry)
        x_m = fit.clients["c0"].map.x_m
        assert np.std(fit.snr_db(x_m, room.names) - room.snr_db(x_m)) < 0.2
        for client, u_m in zip(fit.clients.values(), room.u_m, strict=True):
            if client.verdict == "ok" and client.u_m is not None:
                assert abs(client.u_m - u_m) <= 3 * client.u_sd_m


@pytest.mark.parametrize("seed", range(3))
def test_stops_show_a_beam_too_and_a_strong_ripple_is_not_taken_for_one(seed):
    x_m = stops(np.random.default_rng(seed), 24)
    room = Room.drawn(seed, 12, pattern=one_beam)
    assert np.isnan(column(fit_channel(room.sweep(x_m)), "u_m")).all()
    assert fit_channel(replace(room, pattern=isotropic, ripple=0.2).sweep(x_m)).pattern is None


def test_a_beam_s_steep_flank_is_not_taken_for_a_shadow():
    room = Room.drawn(2, 8, pattern=side_lobes)
    fit = fit_channel(room.sweep(stops(np.random.default_rng(0), 30)))
    assert {client.verdict for client in fit.clients.values()} == {"ok"}
    assert np.std(fit.snr_db(DENSE_M, room.names) - room.direct_db(DENSE_M)) < 1


def test_the_command_prints_saves_and_draws_the_pattern(tmp_path):
    room = Room.drawn(10, 5, pattern=one_beam, echo=0.1)
    write_sweep(tmp_path / "sweep.csv", sweep := room.sweep(DENSE_M))
    (tmp_path / "survey.csv").write_text(f"client,u_m,r_m\nc2,{room.u_m[2]},{room.r_m[2]}\n")
    files = {"--geometry": "survey.csv", "--out": "fit.json", "--plot": "fit.png"}
    options = [f"{option}={tmp_path / name}" for option, name in files.items()]
    result = CliRunner().invoke(commands, [str(tmp_path / "sweep.csv"), *options])
    assert result.exit_code == 0, result.output
    fit = Calibration.load(tmp_path / "fit.json")
    beam_deg = fit.pattern.angle_deg[np.argmax(fit.pattern.gain_db)]
    assert beam_deg == pytest.approx(30, abs=3)
    assert f"strongest at {beam_deg:.0f}°" in result.output
    assert f"echoes: typically {fit.echo_db:.0f} dB" in result.output
    *maps, pattern, places = draw_calibration(fit, sweep).axes
    assert sorted(panel.get_title("left") for panel in maps) == room.names
    assert tuple(pattern.lines[0].get_ydata()) == fit.pattern.gain_db
    assert len(places.texts) == 5
    assert {row["series"] for row in data.channel(fit, sweep)} == {"fit", "map", "place", "pattern"}
