from dataclasses import replace

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.calibration.link.fit import fit_latency
from pinchlab.calibration.link.model import Link
from pinchlab.calibration.link.timing import Timing
from pinchlab.calibration.snr import convert_snr_db

HZ, BITS = 2e6, 1.6e6
LINK = Link(HZ)


def probes(seed=0, count=10, scatter=0.015, snr_db=(0, 20), efficiency=0.7, overhead_s=0.02):
    rng = np.random.default_rng(seed)
    snr = rng.permutation(np.linspace(*snr_db, count))
    seconds = overhead_s + BITS / (efficiency * HZ * np.log2(1 + 10 ** (snr / 10)))
    seconds *= 1 + rng.normal(0, scatter, count)
    return [Timing(f"c{i % 3}", BITS, seconds[i], snr[i]) for i in range(count)]


def test_ten_times_the_bandwidth_costs_ten_decibels():
    assert convert_snr_db(20.0, 1e6, 1e7) == pytest.approx(10)


def test_exact_times_give_exact_values():
    fit = fit_latency(probes(scatter=0), LINK)
    assert (fit.efficiency, fit.overhead_s) == pytest.approx((0.7, 0.02), rel=2e-3)
    assert Link(HZ, fit).upload_s([BITS, 2 * BITS], 0) == pytest.approx([1.1629, 2.3057], rel=2e-3)
    assert fit.warnings == ()


@pytest.mark.slow
@pytest.mark.parametrize(("count", "slow"), [(6, 0), (6, 1), (8, 2), (12, 0), (12, 3), (100, 25)])
def test_a_few_slow_uploads_leave_the_efficiency_and_its_interval_sound(count, slow):
    close, held = [], []
    for seed in range(100):
        timings, rng = probes(seed, count), np.random.default_rng([seed, 1])
        for index in range(slow):
            late_s = timings[index].upload_s + rng.uniform(0.15, 1)
            timings[index] = replace(timings[index], upload_s=late_s)
        fit = fit_latency(timings, LINK)
        close.append(abs(fit.efficiency / 0.7 - 1) < 0.05)
        held.append(abs(fit.efficiency - 0.7) < 1.96 * fit.efficiency_sd)
    assert np.mean(close) >= 0.9
    assert np.mean(held) >= 0.87


def test_uploads_of_one_duration_still_predict_it_and_say_what_is_unknown():
    timings = probes(snr_db=(10, 10))
    fit = fit_latency(timings, LINK)
    assert Link(HZ, fit).upload_s(BITS, 10) == pytest.approx(timings[0].upload_s, rel=0.04)
    assert fit.warning_codes[0] == "efficiency_imprecise"
    assert fit_latency(timings[:1], LINK).efficiency_sd is None


def test_emulated_timings_give_compute_times_but_never_the_efficiency():
    emulated = [replace(t, emulated=True, compute_s=0.1) for t in probes(efficiency=0.2)]
    emulated[0] = replace(emulated[0], compute_s=2.0)
    fit = fit_latency(emulated, LINK)
    assert (fit.efficiency, fit.efficiency_sd, fit.uploads) == (1, None, 0)
    assert fit.compute_s == pytest.approx({"c0": 0.1, "c1": 0.1, "c2": 0.1})
    assert (
        fit_latency(emulated + probes(), LINK).efficiency == fit_latency(probes(), LINK).efficiency
    )


@pytest.mark.parametrize("slowdown", [1, 2.5])
def test_contention_is_reported_and_kept_out_of_the_fit(slowdown):
    crowd = [replace(t, upload_s=t.upload_s * slowdown, together=3) for t in probes(1)]
    fit = fit_latency(probes() + crowd, LINK)
    assert fit.efficiency == fit_latency(probes(), LINK).efficiency
    assert fit.together_slowdown == pytest.approx(slowdown, rel=0.03)
    assert ("uploads_contend" in fit.warning_codes) == (slowdown > 1)


def test_beating_shannon_is_a_warning_and_nonsense_an_error():
    assert fit_latency(probes(efficiency=3), LINK).warning_codes == ("uploads_too_fast",)
    with pytest.raises(InputError, match="upload of a needs"):
        fit_latency([Timing("a", BITS, 0.0, 10)], LINK)


@pytest.mark.parametrize("seed", range(30))
def test_times_that_ignore_the_snr_still_give_a_usable_fit(seed):
    rng = np.random.default_rng(seed)
    snr_db = rng.uniform(-30, 60, rng.integers(1, 12))
    spread = rng.choice([0, 0.1, 3])
    fit = fit_latency([Timing("a", BITS, rng.lognormal(0, spread), s) for s in snr_db], LINK)
    assert np.all(Link(HZ, fit).upload_s(BITS, snr_db) > 0)
    assert fit.warnings
