from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from pinchlab._errors import InputError
from pinchlab.calibration.channel import equation
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.sweep import Reading, Sweep
from tests.calibration.synthetic import Truth, ripple_db, stops, sweep_of


def rig(seed=0, clients=5, count=25, scatter=0.3, **shared):
    rng = np.random.default_rng(seed)
    truth, x = Truth.drawn(rng, clients, **shared), stops(rng, count)
    return truth, x, truth.snr_db(x) + rng.normal(0, scatter, (count, clients))


def column(fit, key):
    return np.array([getattr(client, key) for client in fit.clients.values()])


@pytest.mark.parametrize("loss", ["robust", "linear"])
@pytest.mark.parametrize(
    ("model", "shared"),
    [
        ("friis", {"loss": 0}),
        ("guided", {"loss": 1.3}),
        ("log_distance", {"loss": 0, "exponent": 3}),
    ],
)
def test_auto_finds_the_model_and_the_values_of_noiseless_data(model, shared, loss):
    truth, x, y = rig(scatter=0, **shared)
    fit = fit_channel(sweep_of(x, y), loss=loss)
    assert fit.model == model
    assert (fit.loss_db_per_m, fit.exponent) == pytest.approx(
        (truth.loss, truth.exponent), abs=1e-3
    )
    assert column(fit, "u_m") == pytest.approx(truth.u_m, abs=1e-3)
    assert column(fit, "r_m") == pytest.approx(truth.r_m, abs=1e-3)
    assert column(fit, "snr_at_1m_db") == pytest.approx(truth.gain_db, abs=1e-2)
    assert set(column(fit, "verdict")) == {"ok"}


@pytest.mark.parametrize("seed", range(4))
def test_auto_prefers_the_simpler_model_on_a_tie(seed):
    fit = fit_channel(sweep_of(*rig(seed, loss=0)[1:]))
    assert fit.model == "friis"
    assert [row.model for row in fit.comparison] == ["friis", "guided", "log_distance", "measured"]
    assert fit.comparison[0].held_out_db == pytest.approx(0.32, abs=0.07)


def test_auto_falls_back_on_the_measured_curve():
    _, x, y = rig(count=60, scatter=0.2)
    swell = 4 * np.sin(2 * x)[:, None]
    fit = fit_channel(sweep_of(x, y + swell))
    assert fit.model == "measured"
    assert (fit.loss_db_per_m, fit.clients["c0"].u_m) == (None, None)
    assert np.std(fit.snr_db(x, list(fit.clients)) - y - swell) < 0.25
    assert set(column(fit, "verdict")) == {"ok"}


def test_the_block_solver_agrees_with_dense_least_squares():
    truth, x, y = rig(clients=4, count=60, scatter=0.5)

    def residuals(p):
        return (Truth(p[:4], p[4:8], p[8:12], p[12]).snr_db(x) - y).ravel()

    dense = optimize.least_squares(residuals, np.r_[truth.u_m, truth.r_m, truth.gain_db, 0.5])
    sds = np.sqrt(np.diag(np.linalg.inv(dense.jac.T @ dense.jac)) * 2 * dense.cost / (240 - 13))
    fit = fit_channel(sweep_of(x, y), model="guided", loss="linear")
    values = [column(fit, key) for key in ("u_m", "r_m", "snr_at_1m_db")]
    assert np.r_[*values, fit.loss_db_per_m] == pytest.approx(dense.x, abs=2e-3)
    ours = [column(fit, key) for key in ("u_sd_m", "r_sd_m", "gain_sd_db")]
    assert np.r_[*ours, fit.loss_sd_db_per_m] == pytest.approx(sds, rel=0.2)


def test_the_gradient_matches_finite_differences():
    x, values = np.linspace(0, 10, 31), np.array([20, 4, 0.3, 0.5, 2.2, 1.5, 10, 15])
    rows = equation.gradient(x, values[:3], values[3:], range(5))
    for row, step in zip(rows, 1e-6 * np.eye(8), strict=True):
        above, below = (equation.level_db(x, v[:3], v[3:]) for v in (values + step, values - step))
        assert row == pytest.approx((above - below) / 2e-6, abs=1e-5)


def test_a_tilted_pattern_is_fitted_and_otherwise_flagged():
    truth, x, y = rig(count=60, scatter=0.1)
    angle = np.arctan2(truth.u_m - x[:, None], truth.r_m) - np.radians(5)
    sweep = sweep_of(x, y + 30 * np.log10(np.cos(angle).clip(0.01)))
    fit = fit_channel(sweep, model="guided", pattern=True)
    assert (fit.pattern_exponent, fit.pattern_tilt_deg) == pytest.approx((3, 5), abs=0.2)
    assert column(fit, "r_m") == pytest.approx(truth.r_m, rel=0.05)
    assert "model_mismatch" in column(fit_channel(sweep, model="guided"), "verdict")


def test_a_ceiling_is_fitted_and_otherwise_inflates_r():
    truth, x, y = rig(count=40, scatter=0.1)
    sweep = sweep_of(x, -10 * np.log10(10 ** (-y / 10) + 10 ** (-18 / 10)))
    fit = fit_channel(sweep, model="guided", ceiling=True)
    assert "survey r_m" in fit.notes[0]
    fit = fit_channel(sweep, model="guided", ceiling=True, geometry={"c2": (None, truth.r_m[2])})
    assert (fit.ceiling_db, fit.notes) == (pytest.approx(18, abs=0.3), ())
    assert column(fit, "r_m") == pytest.approx(truth.r_m, rel=0.1)
    assert np.all(column(fit_channel(sweep, model="guided"), "r_m") > 1.05 * truth.r_m)


def test_readings_under_the_floor_match_a_direct_censored_likelihood():
    rng, x = np.random.default_rng(1), np.linspace(0, 10, 400)
    truth = Truth(np.array([2.0]), np.array([1.0]), np.array([10.0]), loss=0)
    y = (truth.snr_db(x) + rng.normal(0, 1.5, (400, 1))).ravel()
    under = y < -3
    options = {"model": "log_distance", "loss": "linear", "geometry": {"c0": (2.0, 1.0)}}

    def cost(p):
        mean = replace(truth, gain_db=p[:1], exponent=p[1]).snr_db(x).ravel()
        heard = stats.norm.logpdf(y[~under], mean[~under], p[2])
        return -heard.sum() - stats.norm.logcdf(-3, mean[under], p[2]).sum()

    best = optimize.minimize(cost, [10, 2, 1.5], method="Nelder-Mead").x
    status = np.where(under, "no_signal", "ok")
    fit = fit_channel(sweep_of(x, np.maximum(y, -3)[:, None], status=status), **options)
    dropped = fit_channel(sweep_of(x[~under], y[~under, None]), **options)
    assert fit.clients["c0"].censored == under.sum() > 100
    assert fit.exponent == pytest.approx(best[1], abs=0.03)
    assert dropped.exponent < best[1] - 0.1


def test_clipped_readings_are_left_out_and_counted():
    truth, x, y = rig(scatter=0.05)
    clipped = y > 18
    status = np.where(clipped, "clipped", "ok").ravel()
    fit = fit_channel(sweep_of(x, np.where(clipped, 17, y), status=status), model="guided")
    assert column(fit, "clipped").tolist() == clipped.sum(axis=0).tolist() != [0] * 5
    assert column(fit, "u_m") == pytest.approx(truth.u_m, abs=0.05)


def test_mixed_noise_bandwidths_are_brought_to_one():
    truth, x, y = rig(scatter=0)
    wide = np.arange(y.size) % 3 == 0
    hertz = np.where(wide, 1e7, 1e6)
    sweep = sweep_of(x, y - 10 * wide.reshape(y.shape), noise_bandwidth_hz=hertz)
    fit = fit_channel(sweep, model="guided")
    assert fit.noise_bandwidth_hz == 1e6
    assert fit.snr_db(x, truth.names, 1e8) == pytest.approx(y - 20, abs=0.01)
    hertz[1] = np.nan
    with pytest.raises(InputError, match="c1 has no noise_bandwidth_hz"):
        fit_channel(sweep)


def test_surveyed_values_are_held_in_part_or_in_whole():
    truth, x, y = rig()
    u, r = truth.u_m.round(2).tolist(), truth.r_m.round(2).tolist()
    survey = {"c0": (u[0], r[0]), "c1": (u[1], None), "c2": (None, r[2]), "gone": (1.0, 1.0)}
    fit = fit_channel(sweep_of(x, y), model="guided", geometry=survey)
    whole, along, across = list(fit.clients.values())[:3]
    assert (whole.u_m, whole.r_m, whole.u_sd_m, whole.r_sd_m) == (u[0], r[0], 0, 0)
    assert (along.u_m, along.u_sd_m, along.surveyed) == (u[1], 0, ("u_m",))
    assert (across.r_m, across.r_sd_m) == (r[2], 0)
    assert along.r_m == pytest.approx(r[1], abs=3 * along.r_sd_m)
    assert "gone" in fit.notes[0]


def test_merged_sweeps_share_one_guide_loss():
    truth, _, _ = rig(clients=9, loss=0.8)
    rng, parts = np.random.default_rng(5), []
    for first in (0, 3, 6):
        x = stops(rng, 15)
        y = (truth.snr_db(x) + ripple_db(x, 0.05) + rng.normal(0, 0.2, (15, 9)))[:, first:][:, :3]
        parts.append(sweep_of(x, y, client=np.tile(truth.names[first : first + 3], 15)))
    fit = fit_channel(Sweep.merge(parts))
    assert list(fit.clients) == truth.names
    assert fit.loss_db_per_m == pytest.approx(0.8, abs=0.1)
    with pytest.raises(InputError, match="cannot merge"):
        Sweep.merge([parts[0], replace(parts[1], level="dbm")])


def test_the_order_of_rows_does_not_matter():
    sweep = sweep_of(*rig()[1:])
    rows = sweep.readings()
    np.random.default_rng(0).shuffle(rows)
    one, other = fit_channel(sweep, model="guided"), fit_channel(Sweep.of(rows), model="guided")
    for name, client in one.clients.items():
        assert other.clients[name].u_m == pytest.approx(client.u_m, abs=1e-6)
        assert other.clients[name].u_sd_m == pytest.approx(client.u_sd_m, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "magic"}, "unknown model"),
        ({"loss": "l1"}, "unknown loss"),
        ({"model": "measured", "ceiling": True}, "no equation"),
        ({"model": "log_distance", "pattern": True}, "cannot both"),
        ({"geometry": {"c0": (1.0, 0.0)}}, "r_m positive"),
        ({"geometry": {"other": (1.0, 1.0)}}, "same names"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_channel(sweep_of(*rig()[1:]), **options)


def test_too_few_positions_say_what_to_measure():
    sweep = Sweep.of(Reading(x, "a", 10 - x) for x in (0, 1, 2) * 10)
    with pytest.raises(InputError, match=r"more than 3, and a fit needs 4\. Measure at 8"):
        fit_channel(sweep)
    assert fit_channel(sweep, geometry={"a": (0.0, 2.0)}).clients["a"].has_geometry


@pytest.mark.parametrize("seed", range(40))
def test_any_readable_sweep_gives_a_calibration_that_saves(seed, tmp_path):
    """Odd sizes, wild levels, repeats, floors and clipping, with every model and option."""
    rng = np.random.default_rng(seed)
    count, clients = rng.integers(4, 14), rng.integers(1, 4)
    x = np.repeat(np.cumsum(rng.uniform(0.1, 1, count)), rng.integers(1, 3, count))
    x = x * rng.choice([1e-3, 1, 1, 300]) - rng.choice([0, 0, 50])
    y = rng.choice([0, 1]) * Truth.drawn(rng, clients).snr_db(x)
    y += rng.choice([0, 0.3, 5, 100]) * rng.standard_normal(y.shape)
    odds = [[1, 0, 0], [0.7, 0.2, 0.1], [0.2, 0.8, 0]][rng.integers(3)]
    status = rng.choice(["ok", "no_signal", "clipped"], y.size, p=odds)
    status[::clients][status[::clients] == "clipped"] = "ok"
    model = rng.choice(["auto", "auto", "friis", "guided", "log_distance", "measured"])
    fit = fit_channel(
        sweep_of(x, y, status=status),
        model=model,
        loss=rng.choice(["robust", "linear"]),
        geometry=[None, {"c0": (x[1], 0.001)}, {"c0": (None, 2.0)}][rng.integers(3)],
        pattern=bool(model in ("auto", "guided") and rng.random() < 0.3),
        ceiling=bool(model != "measured" and rng.random() < 0.3),
    )
    fit.save(tmp_path / "calibration.json")
    assert fit.load(tmp_path / "calibration.json") == fit
    for values in (fit.snr_sd_db(x, ["c0"]), fit.draw(rng).snr_db(x, ["c0"])):
        assert np.isfinite(values).all()
    assert all(client.reasons or client.verdict == "ok" for client in fit.clients.values())
