"""Rate laws against worked values, their fit against the mock's modem, and the uploads' path."""

import math
from dataclasses import replace

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.calibration.files.rates import read_rates
from pinchlab.calibration.link.fit import fit_and_warnings, fit_latency
from pinchlab.calibration.link.model import Link, RateLaw
from pinchlab.calibration.link.path import judge_path
from pinchlab.calibration.link.timing import Timing
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

HZ, BITS = 2e6, 1.6e6
TABLE = ((5.0, 1e6), (10.0, 3e6), (20.0, 8e6))


def db(ratio):
    return 10 * math.log10(ratio)


@pytest.mark.parametrize(
    ("law", "snr_db", "mbps"),
    [
        ({"gap_db": 7}, 7 + db(3), 4),
        ({"gap_db": 7, "efficiency": 0.5}, 7 + db(7), 3),
        ({"max_rate_bps": 5e6}, db(3), 4),
        ({"max_rate_bps": 5e6, "efficiency": 0.9}, 40, 5),
        ({"rates": TABLE}, 5, 1),
        ({"rates": TABLE}, 9.89, 1),
        ({"rates": TABLE}, 10, 3),
        ({"rates": TABLE, "efficiency": 0.5}, 60, 4),
        ({"rates": ((db(3), 1e6),)}, 0, 0.5),
        ({"rates": (*TABLE, (12.0, 2e6))}, 15, 3),
    ],
)
def test_a_law_gives_its_rate(law, snr_db, mbps):
    assert Link(HZ, RateLaw(**law)).rate_bps(snr_db) == pytest.approx(mbps * 1e6)
    assert World(MockSettings(**{"efficiency": 1} | law)).rate_bps(snr_db) == pytest.approx(
        mbps * 1e6
    )


def timed(world, snr_db, rng, sizes=(1, 1)):
    return [
        Timing(
            f"c{i}", size * BITS, world.upload_s(size * BITS, level) * rng.lognormal(0, 0.01), level
        )
        for size in sizes
        for i, level in enumerate(snr_db)
    ]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("physics", "found"),
    [
        ({}, set()),
        ({"gap_db": 8}, {"gap_db"}),
        ({"max_rate_bps": 4e6}, {"max_rate_bps"}),
        ({"gap_db": 8, "max_rate_bps": 3e6}, {"gap_db", "max_rate_bps"}),
        ({"rates": "staircase"}, {"rates"}),
    ],
)
def test_the_fit_finds_the_kind_of_law_and_predicts_other_snrs(physics, found, seed):
    world, rng = World(MockSettings(seed=seed, **physics)), np.random.default_rng(seed)
    fit = fit_latency(timed(world, np.linspace(-2, 22, 25), rng), Link(HZ))
    assert {key for key in ("gap_db", "max_rate_bps", "rates") if getattr(fit, key)} == found
    others_db = rng.uniform(-2, 22, 200)
    ratio = Link(HZ, fit).upload_s(BITS, others_db) / [world.upload_s(BITS, s) for s in others_db]
    assert np.quantile(abs(ratio - 1), 0.8) < 0.04
    assert fit.warnings == ()


@pytest.mark.parametrize("seed", range(20))
def test_a_busy_host_is_not_taken_for_a_staircase(seed):
    world, rng = World(MockSettings(seed=seed)), np.random.default_rng(seed)
    timings = timed(world, rng.uniform(0, 15, 12), rng)
    late = [replace(t, upload_s=t.upload_s * (1 + rng.exponential(0.08))) for t in timings]
    assert fit_latency(late, Link(HZ)).rates == ()


def test_uploads_of_two_sizes_part_a_tables_rates_from_the_overhead():
    world = World(MockSettings(rates=TABLE, overhead_s=0.05))
    timings = timed(world, np.linspace(5, 25, 12), np.random.default_rng(0), sizes=(0.2, 1))
    fit = fit_latency(timings, Link(HZ))
    assert fit.overhead_s == pytest.approx(0.05, rel=0.15)
    assert Link(HZ, fit).rate_bps([7, 15, 24]) == pytest.approx([1e6, 3e6, 8e6], rel=0.04)


@pytest.mark.parametrize("typed", [{"gap_db": 5}, {"rates": TABLE}, {"max_rate_bps": 3e6}])
def test_what_is_typed_is_kept_and_the_efficiency_is_found(typed):
    world = World(MockSettings(efficiency=0.6, **typed))
    timings = timed(world, np.linspace(0.3, 22, 12), np.random.default_rng(0))
    fit = fit_latency(timings, Link(HZ, RateLaw(**typed)))
    for key, value in typed.items():
        assert np.array(getattr(fit, key)) == pytest.approx(np.array(value), rel=0.03)
    assert fit.efficiency == pytest.approx(0.6, rel=0.04)


@pytest.mark.parametrize("top_bps", [3e6, 3e7])
def test_a_typed_ceiling_does_not_stop_a_staircase_being_found(top_bps):
    world = World(MockSettings(rates="staircase", max_rate_bps=top_bps))
    timings = timed(world, np.linspace(0, 22, 12), np.random.default_rng(0))
    fit = fit_latency(timings, Link(HZ, RateLaw(max_rate_bps=top_bps)))
    for timing in timings:
        assert Link(HZ, fit).upload_s(BITS, timing.snr_db) == pytest.approx(
            timing.upload_s, rel=0.05
        )
    assert fit.warnings == ()


def test_a_typed_table_that_the_link_does_not_follow_is_named():
    timings = timed(World(MockSettings()), np.linspace(0, 15, 6), np.random.default_rng(0))
    _, [warning] = fit_and_warnings(timings, Link(HZ, RateLaw(rates=TABLE)), routed=False)
    assert (warning.code, warning.key) == ("typed_law_misfits", "link.rates")


@pytest.mark.parametrize("count", [6, 12])
def test_noise_seldom_passes_for_a_radio(count):
    rng, snr_db = np.random.default_rng(0), np.linspace(0, 20, count)
    trials = ([Timing("a", BITS, rng.lognormal(1, 0.3), s) for s in snr_db] for _ in range(300))
    assert sum(judge_path(timings, Link(HZ)).verdict == "radio" for timings in trials) <= 6


def test_a_radio_that_is_mostly_at_its_ceiling_is_not_doubted():
    timings = timed(
        World(MockSettings(max_rate_bps=3e6)), np.linspace(0, 40, 20), np.random.default_rng(0)
    )
    assert judge_path(timings, Link(HZ)).verdict != "other"


def test_a_fitted_table_grows_with_the_band():
    world = World(MockSettings(rates=TABLE, overhead_s=0))
    fit = fit_latency(timed(world, np.linspace(5, 25, 12), np.random.default_rng(0)), Link(HZ))
    assert Link(3 * HZ, fit.in_bandwidth(3 * HZ)).rate_bps(15) == pytest.approx(9e6, rel=0.03)


def shannon_s(snr_db):
    return BITS / (HZ * math.log2(1 + 10 ** (snr_db / 10)))


@pytest.mark.parametrize(
    ("time_s", "typed", "verdict"),
    [
        (lambda s: 0.01 + shannon_s(s) / 0.6, {}, "radio"),
        (lambda s: shannon_s(s) / 64, {}, "other"),
        (lambda s: 0.002 if s == 6 else shannon_s(s) / 0.6, {}, "other"),
        (lambda s: 1.0, {}, "other"),
        (lambda s: 1.0, {"max_rate_bps": BITS}, "unknown"),
        (lambda s: 30 + shannon_s(s), {}, "unknown"),
    ],
    ids=["radio", "loopback", "one cable", "a slow LAN", "at the ceiling", "mostly overhead"],
)
def test_the_path_is_claimed_only_as_far_as_the_times_show_it(time_s, typed, verdict):
    timings = [Timing(f"c{s}", BITS, time_s(s), s) for s in (0, 3, 6, 10, 15, 20)]
    link = Link(HZ, RateLaw(**typed))
    assert judge_path(timings, link).verdict == verdict
    _, warnings = fit_and_warnings(timings, link, routed=False)
    assert any(warning.about == "path" for warning in warnings) == (verdict == "other")


@pytest.mark.parametrize(
    "text",
    [
        "snr_db,rate_bps\n5,1e6\n10.5,2500000\n",
        "MCS table\n\nMCS;Min SNR (dB);Data rate (Mbit/s)\n0;5;1\n\n1;10,5;2,5\n",
        "SNR\tRATE\ndB\tkbps\n5\t1000\n10.5\t2500\n",
        "snr [dB] | throughput [Mb/s]\n5 | 1\n10.5 | 2.5\n",
    ],
)
def test_a_rate_table_as_people_save_it(tmp_path, text):
    (path := tmp_path / "rates.csv").write_text(text)
    assert read_rates(path) == [(5, pytest.approx(1e6)), (10.5, pytest.approx(2.5e6))]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("snr_db,rate\n5,6\n", "line 1, column rate: the unit is ambiguous"),
        ("snr_db,rate (MBps)\n5,6\n", "bytes or bits"),
        ("snr_dbm,rate_mbps\n-82,6\n", "expected an SNR in dB"),
        ("snr_db,rate_mbps\n5,6\n,9\n", "line 3, column snr_db"),
        ("snr_db,rate_mbps\n5,-6\n", "line 2, column rate_mbps"),
        ("5,6\n", "no header"),
    ],
)
def test_a_bad_rate_table_is_refused_with_the_place_and_the_cause(tmp_path, text, words):
    (path := tmp_path / "rates.csv").write_text(text)
    with pytest.raises(InputError, match=words) as refusal:
        read_rates(path)
    assert "--column" not in str(refusal.value)
