import csv
import json

import numpy as np
import pytest

from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.sweep import Reading, Sweep
from tests.calibration.synthetic import Truth, sweep_of
from tests.support import public_data

X = np.linspace(0, 4, 81)


def one_client(u_m=2.0, r_m=1.0, loss=0.0, scatter=0.3, seed=0):
    truth = Truth(np.array([u_m]), np.array([r_m]), np.array([30.0]), loss)
    return truth.snr_db(X) + np.random.default_rng(seed).normal(0, scatter, (len(X), 1))


def verdict(y, **options):
    client = fit_channel(sweep_of(X, y), **options).clients["c0"]
    return client.verdict, " ".join(client.reasons)


@pytest.mark.parametrize("model", ["auto", "friis", "guided", "log_distance", "measured"])
@pytest.mark.parametrize("scatter", [0, 0.3, 1.7])
def test_a_receiver_that_hears_only_noise_has_no_signal(model, scatter):
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(-27, scatter, (len(X), 1))
        assert verdict(noise, model=model)[0] == "no_signal"


def test_noise_has_no_signal_even_at_a_surveyed_position_and_leaves_the_others_alone():
    y = np.hstack([np.random.default_rng(3).normal(-27, 1, (81, 1)), one_client(loss=1)])
    both = fit_channel(sweep_of(X, y), geometry={"c0": (1.0, 0.5)})
    assert both.clients["c0"].verdict == "no_signal"
    assert both.snr_db([0, 4], ["c0"]) == pytest.approx(-27, abs=0.5)
    assert both.loss_db_per_m == fit_channel(sweep_of(X, y[:, 1:])).loss_db_per_m


def test_a_far_client_is_poorly_determined():
    assert (
        verdict(one_client(r_m=3, loss=0.5, scatter=0.5), model="guided")[0] == "poorly_determined"
    )
    assert verdict(one_client(r_m=1, loss=0.5, scatter=0.5), model="guided") == ("ok", "")


def test_a_strong_flat_level_is_a_signal_with_no_shape():
    kind, why = verdict(20 + np.random.default_rng(0).normal(0, 0.3, (81, 1)))
    assert kind == "poorly_determined"
    assert "flat line" in why


def test_a_parameter_at_its_bound_is_named():
    steep = Truth(np.array([2.0]), np.array([1.0]), np.array([30.0]), 0, exponent=8.2)
    kind, why = verdict(steep.snr_db(X), model="log_distance")
    assert kind != "ok"
    assert "exponent ran to the edge" in why


@pytest.mark.parametrize(
    ("y", "options", "reason"),
    [
        (one_client(loss=1.3), {"model": "friis"}, "follow a pattern"),
        (one_client(r_m=0.2, scatter=4.5), {}, "heavy scatter"),
        (one_client(u_m=3.5), {"model": "friis", "geometry": {"c0": (0.5, 1.0)}}, "pattern"),
    ],
)
def test_a_model_that_does_not_fit_is_a_mismatch(y, options, reason):
    kind, why = verdict(y, **options)
    assert kind == "model_mismatch"
    assert reason in why


def test_a_few_dips_are_reported_without_spoiling_the_fit():
    y = one_client()
    y[5::10] -= 15
    assert verdict(y) == (
        "ok",
        "8 of 81 readings lie far off the curve, and hardly count in the fit",
    )


def test_clients_with_too_little_to_fit_do_not_stop_the_others():
    extra = [Reading(x, "brief", 5 + x) for x in (0.0, 1.0)]
    extra += [Reading(x, "deaf", -25, status="no_signal") for x in X]
    extra += [Reading(x, "loud", 40, status="clipped") for x in X]
    fit = fit_channel(Sweep.merge([sweep_of(X, one_client()), Sweep.of(extra)]))
    assert {name: client.verdict for name, client in fit.clients.items()} == {
        "c0": "ok",
        "brief": "poorly_determined",
        "deaf": "no_signal",
        "loud": "poorly_determined",
    }
    assert not fit.clients["loud"].predicts


def test_the_60_ghz_walk_gives_its_least_squares_exponent():
    with public_data("unal_60ghz_los_every6.csv").open() as file:
        rows = [row for row in csv.reader(file) if row[3] == "relPos"]
    sweep = Sweep.of(
        Reading(np.linalg.norm(np.array(r[:3], float)), "a", float(r[4])) for r in rows
    )
    fit = fit_channel(sweep, model="log_distance", loss="linear", geometry={"a": (0.0, 0.001)})
    assert fit.exponent == pytest.approx(2.055, abs=5e-4)
    assert fit.clients["a"].rms_db == pytest.approx(1.61, abs=5e-3)


@pytest.mark.parametrize("model", ["auto", "friis", "guided", "log_distance", "measured"])
def test_no_receiver_of_the_bluetooth_track_is_ok(model):
    with public_data("ble_straight_01_all_sensors.mbd").open() as file:
        sweep = Sweep.of(Reading(float(r[4]), r[1], float(r[3])) for r in csv.reader(file))
    fit = fit_channel(sweep, model=model)
    assert [client.verdict for client in fit.clients.values()] == ["model_mismatch"] * 12
    if model == "friis":
        survey = public_data("ble_tetam.dev").read_text().splitlines()[0].partition(":")[2]
        places = json.loads(survey)
        sds = [(c.u_m - places[name][0][0]) / c.u_sd_m for name, c in fit.clients.items()]
        assert np.abs(sds).max() < 3
