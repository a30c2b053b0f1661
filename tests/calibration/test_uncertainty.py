import json

import numpy as np
import pytest

from benchmarks.calibration_coverage import score
from pinchlab._errors import InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.result import Calibration
from tests.calibration.synthetic import Truth, ripple_db, stops, sweep_of


@pytest.mark.slow
def test_intervals_hold_the_mock_rigs_truth_and_dips_cost_little():
    clean, dipped = score(30, 20, "guided")
    assert 0.90 <= clean.coverage("u", "r", "gain", "loss") <= 0.98
    assert 0.90 <= clean.coverage("curve") <= 0.98
    assert dipped.median_error("curve") <= 1.3 * clean.median_error("curve")
    assert clean.verdicts["ok"] >= 0.9 * clean.verdicts.total()


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["robust", "linear"])
@pytest.mark.parametrize("case", ["repeats", "ripple", "ripple scan"])
def test_readings_that_share_their_error_do_not_shrink_the_intervals(case, loss):
    held = []
    for seed in range(40 if (case, loss) == ("ripple", "robust") else 20):
        rng = np.random.default_rng(seed)
        truth, x = Truth.drawn(rng, 8), stops(rng, 14)
        if case == "ripple scan":
            x = np.r_[x, 5 + np.arange(12) * 0.0045 / 12]
        fixed = rng.normal(0, 0.6, (len(x), 8)) if case == "repeats" else ripple_db(x)
        repeats = 8 if case == "repeats" else 1
        y = np.repeat(truth.snr_db(x) + fixed, repeats, axis=0)
        sweep = sweep_of(np.repeat(x, repeats), y + rng.normal(0, 0.2, y.shape))
        fit = fit_channel(sweep, model="guided", loss=loss)
        error = np.abs(fit.snr_db(x[:14], truth.names) - truth.snr_db(x[:14]))
        held.append(error < 1.96 * fit.snr_sd_db(x[:14], truth.names))
    assert 0.90 <= np.mean(held) <= 0.99


def test_a_loss_too_small_to_prove_widens_the_intervals_of_the_friis_fit():
    rng = np.random.default_rng(0)
    truth, x = Truth.drawn(rng, 4, loss=0.08), stops(rng, 20)
    sweep = sweep_of(x, truth.snr_db(x) + rng.normal(0, 0.5, (20, 4)))
    auto, friis, guided = (fit_channel(sweep, model=m) for m in ("auto", "friis", "guided"))
    assert (auto.model, auto.loss_db_per_m) == ("friis", 0)
    assert (auto.loss_sd_db_per_m, auto.assumed) == (None, ("loss_db_per_m", "exponent"))
    most = guided.loss_db_per_m + 1.96 * guided.loss_sd_db_per_m
    assert auto.loss_at_most_db_per_m == pytest.approx(most)
    assert auto.loss_in_words.startswith("not measured, and assumed to be 0; the data allow up to")
    assert ["loss was not measured" in note for note in auto.notes] == [True]
    # Both `calibrate` and a run's report show the note.
    assert "--model guided" in auto.notes[0] and "calibration.model: guided" in auto.notes[0]
    step_m = guided.clients["c0"].u_m - friis.clients["c0"].u_m
    assert abs(step_m) > 0.01
    assert auto.clients["c0"].u_sd_m == pytest.approx(np.hypot(friis.clients["c0"].u_sd_m, step_m))


@pytest.fixture(scope="module")
def rippled():
    rng = np.random.default_rng(2)
    truth, x = Truth.drawn(rng, 10), stops(rng, 30)
    # The stops are too rough for the fit to follow the ripple, so it stays in the errors.
    rough = x + np.random.default_rng(0).normal(0, 0.003, 30)
    return sweep_of(x, truth.snr_db(x) + ripple_db(rough) + rng.normal(0, 0.3, (30, 10)))


def test_the_common_scatter_measures_the_ripple(rippled):
    fit = fit_channel(rippled, model="guided")
    assert fit.common_scatter_db == pytest.approx(ripple_db(np.linspace(0, 1, 997)).std(), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["guided", "measured"])
def test_draws_from_the_saved_file_spread_as_the_band_says(rippled, model, tmp_path):
    fit_channel(rippled, model=model).save(tmp_path / "c.json")
    fit, rng = Calibration.load(tmp_path / "c.json"), np.random.default_rng(0)
    x, names = np.linspace(0.5, 9.5, 7), list(fit.clients)[:3]
    fit = fit.model_copy(update={"clients": {name: fit.clients[name] for name in names}})
    draws = [fit.draw(rng) for _ in range(300)]
    curves = np.array([draw.snr_db(x, names) for draw in draws])
    assert curves.std(axis=0) == pytest.approx(fit.snr_sd_db(x, names), rel=0.2)
    assert curves.mean(axis=0) == pytest.approx(fit.snr_db(x, names), abs=0.15)
    if model == "guided":
        places = [(draw.clients["c0"].u_m, draw.clients["c0"].r_m) for draw in draws]
        covariance = fit.clients["c0"].position_covariance()
        assert np.cov(np.transpose(places)) == pytest.approx(covariance, abs=0.2 * covariance.max())
        # The ripple moved all the readings of a stop together, so it moves the curves together.
        assert np.corrcoef(curves.mean(axis=1).T)[0, 1] > 0.6


@pytest.mark.parametrize("model", ["guided", "measured"])
def test_shifting_and_a_noise_reference_move_the_curves(rippled, model):
    fit, x = fit_channel(rippled, model=model), np.linspace(0, 10, 5)
    before = fit.snr_db(x, ["c0", "c1"])
    assert fit.shifted({"c1": -3}).snr_db(x, ["c0", "c1"]) == pytest.approx(before - [0, 3])
    levels = fit_channel(type(rippled).of(rippled.readings(), "dbm"), model=model)
    assert levels.clients["c0"].snr_at_1m_db is None
    with pytest.raises(InputError, match="noise reference"):
        levels.snr_db(x, ["c0"])
    assert levels.with_noise(-90, 1e6).snr_db(x, ["c0", "c1"], 1e7) == pytest.approx(before + 80)


def test_a_typed_file_needs_only_the_values(tmp_path):
    client = {"u_m": 2, "r_m": 1, "snr_at_1m_db": 20}
    given = {"model": "guided", "loss_db_per_m": 0.5, "clients": {"a": client}}
    (path := tmp_path / "c.json").write_text(json.dumps(given))
    fit = Calibration.load(path)
    assert fit.draw(np.random.default_rng(0)).snr_db([2, 5], ["a"])[:, 0] == pytest.approx(
        [19, 7.5]
    )
    assert not fit.snr_sd_db([2], ["a"]).any()
    with pytest.raises(InputError, match="no client 'b'; it has a"):
        fit.snr_db([2], ["b"])
    path.write_text(json.dumps(given | {"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        Calibration.load(path)
