"""Each rule against a plain transcription of its equation, fed from the event log."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks._light_task import flat_layout
from pinchlab.fl_runtime.sampling import Sampler
from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.fl_runtime.strategies import window
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Setup, Update
from pinchlab.fl_runtime.strategies.rarity import buffer_weights, count_table, rarity_scores
from pinchlab.fl_runtime.strategies.vectors import add_scaled, norm
from tests.fl_runtime.toys import COUNTS, NAMES, STRATEGIES, Toy

Q = dict(zip(NAMES, [0.4, 0.05, 0.05, 0.2, 0.05, 0.25], strict=True))
SAMPLES = {name: sum(counts) for name, counts in COUNTS.items()}
P = {name: samples / sum(SAMPLES.values()) for name, samples in SAMPLES.items()}


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def strategy(size, clients=NAMES, **settings):
    return make_strategy(Setup(StrategySettings(**settings), flat_layout(size), clients, 0.05))


def water_fill(scores, cap):
    low, high = 0, 1 / min(scores)
    for _ in range(200):
        level = (low + high) / 2
        low, high = (level, high) if sum(min(cap, level * s) for s in scores) < 1 else (low, level)
    return [min(cap, high * score) for score in scores]


def scores_of(counts):
    coverage = [sum(row[label] > 0 for row in counts.values()) for label in range(3)]
    return {
        name: sum(n / sum(row) / coverage[label] for label, n in enumerate(row) if n)
        for name, row in counts.items()
    }


def rounds(toy, count=8):
    toy.q = Q
    for _ in range(count):
        before = toy.federation.weights.astype(float)
        (step,) = toy.run(1)
        assert sum(step.draws.values()) == 3
        results = {name: toy.learners[name].history[-1][1].astype(float) for name in step.draws}
        yield step, before, results, toy.federation.weights


def arrivals(toy, count=60):
    for _ in range(count):
        seen = len(toy.events)
        toy.run(1)
        events = dict(toy.events[seen:])
        order, result = toy.learners[events["arrival"]["client"]].history[-1]
        yield events, order.weights.astype(float), result.astype(float), toy.federation.weights


def test_the_unbiased_rule_steps_by_importance_and_keeps_buffers_convex():
    largest = 0
    for step, before, results, after in rounds(Toy({"name": "fedavg"}), 20):
        a = {name: draws * P[name] / (3 * Q[name]) for name, draws in step.draws.items()}
        assert step.weights == pytest.approx(a)
        close(after[:5], (before + sum(a[n] * (results[n] - before) for n in a))[:5])
        convex = sum(a[n] * results[n] for n in a) / sum(a.values())
        close(after[5:7], convex[5:7])
        assert after[7] == round(after[7]) and abs(after[7] - convex[7]) <= 0.5001
        largest = max(largest, *a.values())
    assert largest > 2


@pytest.mark.parametrize(("averaging", "unbiased"), [("unbiased", True), ("data_size", False)])
def test_the_unbiased_rules_mean_step_is_full_participations(averaging, unbiased):
    """Exactly, over all 216 ordered draws, each put through the real sampler."""

    class Fixed:
        def random(self, size):
            return np.array([middles[name] for name in picks])

    middles = dict(zip(NAMES, np.cumsum(list(Q.values())) - 0.01, strict=True))
    start, *results = np.random.default_rng(1).normal(size=(7, 4)).astype(np.float32)
    results = dict(zip(NAMES, results, strict=True))
    rule, mean = strategy(4, averaging=averaging, sample_size=3), 0
    for picks in itertools.product(NAMES, repeat=3):
        for name, (draws, importance) in Sampler(SAMPLES, Q).draw(3, Fixed()).items():
            rule.add(
                Update(name, results[name], 1, SAMPLES[name], start, None, 0, draws, importance)
            )
        mean += math.prod(Q[name] for name in picks) * (rule.aggregate(start).model - start)
    full = sum(P[name] * (results[name] - start) for name in NAMES)
    assert np.allclose(mean, full, atol=1e-5) == unbiased


def test_draws_follow_q_and_a_client_drawn_twice_trains_once():
    toy = Toy({"name": "fedavg", "sample_size": 50})
    toy.q = Q
    draws = sum((Counter(step.draws) for step in toy.run(100)), Counter())
    assert {name: count / 5000 for name, count in draws.items()} == pytest.approx(Q, abs=0.02)
    assert len(toy.learners["a"].history) == 100


def test_averaging_by_data_size():
    for step, _, results, after in rounds(Toy({"name": "fedavg", "averaging": "data_size"})):
        a = {name: draws * SAMPLES[name] for name, draws in step.draws.items()}
        assert step.weights == pytest.approx({name: a[name] / sum(a.values()) for name in a})
        close(after[:7], (sum(a[n] * results[n] for n in a) / sum(a.values()))[:7])


@pytest.mark.parametrize("s", [0, 1, 5])
def test_qfedavg(s):
    toy = Toy({"name": "qfedavg", "fairness": s})
    for step, before, results, after in rounds(toy):
        top = bottom = 0
        for arrival in step.arrivals:
            m, loss = step.draws[arrival.client], arrival.result.loss
            g = 20 * (before - results[arrival.client])[:5]
            top += m * loss**s * g
            bottom += m * (s * loss ** (s - 1) * g @ g + 20 * loss**s)
        close(after[:5], before[:5] - top / bottom)


@pytest.mark.parametrize(
    ("settings", "deduplicate", "weighted"),
    [
        ({"name": "fedfa"}, False, False),
        ({"name": "fedraw"}, True, True),
        ({"name": "fedraw", "rarity": "none"}, True, False),
        ({"name": "fedraw", "deduplicate": False}, False, True),
        ({"name": "fedraw", "cap": 0.36}, True, True),
    ],
)
def test_window_rules_replay_from_the_log(settings, deduplicate, weighted):
    toy, slots, version, started = Toy(settings), [], 0, Counter()
    for events, _, result, after in arrivals(toy, 150):
        scores = scores_of({join["client"]: join["label_counts"] for join in toy.logged("join")})
        client, held = events["arrival"]["client"], [name for name, _ in slots]
        assert events["arrival"]["staleness"] == version - started[client]
        if deduplicate and client in held:
            slots[held.index(client)] = client, result
        else:
            slots = [*slots, (client, result)][-3:]
        assert ("aggregate" in events) == (len(slots) == 3)
        if len(slots) == 3:
            version += 1
            a = water_fill([scores[n] if weighted else 1 for n, _ in slots], settings.get("cap", 1))
            assert events["aggregate"] == {
                "buffer": [name for name, _ in slots],
                "weights": pytest.approx(a),
            }
            close(after[:7], np.dot(a, [weights for _, weights in slots])[:7])
        started[client] = version


def test_fedbuff():
    toy, model, terms = Toy({"name": "fedbuff", "server_rate": 0.7}), np.zeros(5), []
    for events, start, result, after in arrivals(toy):
        terms.append((result - start)[:5] / math.sqrt(1 + events["arrival"]["staleness"]))
        if len(terms) == 3:
            model, terms = model + 0.7 / 3 * sum(terms), []
        close(after[:5], model)
    assert len(toy.logged("aggregate")) == 20


def test_ca2fl():
    toy, model, batch = Toy({"name": "ca2fl", "server_rate": 0.7}), np.zeros(5), []
    h = dict.fromkeys(NAMES, np.zeros(5))
    for events, start, result, after in arrivals(toy):
        batch.append((events["arrival"]["client"], (result - start)[:5]))
        if len(batch) == 3:
            model = model + 0.7 * (sum(h.values()) / 6 + sum(d - h[j] for j, d in batch) / 3)
            h, batch = h | dict(batch), []
        close(after[:5], model)


@pytest.mark.parametrize("settings", STRATEGIES)
def test_variances_stay_positive_and_counters_whole(settings):
    toy = Toy(settings | {"server_rate": 3})
    for _ in range(20):
        toy.run(1)
        assert min(toy.federation.weights[5:7]) > 0 and toy.federation.weights[7] % 1 == 0
    assert toy.federation.weights[7] > 0


@given(st.lists(st.floats(1e-3, 1), min_size=1, max_size=12), st.floats(0, 1))
def test_the_cap_is_water_filling(scores, slack):
    cap = 1 / len(scores) + slack * (1 - 1 / len(scores))
    weights = buffer_weights(np.array(scores), cap)
    assert weights.max() <= cap and weights.sum() == pytest.approx(1)
    close(weights, water_fill(scores, cap))


def test_rarity_is_uniform_where_everyone_holds_every_label():
    close(rarity_scores(count_table([(1, 9), (50, 2), (7, 7)])), 1 / 3)
    close(rarity_scores(count_table([(4,), (1, 3)])), [1 / 2, 1 / 8 + 3 / 4])


@pytest.mark.parametrize("rarity", ["fixed", "live"])
def test_rarity_follows_joins_and_leaves_only_if_asked(rarity):
    rule = strategy(1, name="fedraw", sample_size=2, rarity=rarity)
    members, expected = dict(COUNTS), scores_of(COUNTS)
    rule.set_members(members)
    for name, value in {"a": 1, "f": 2}.items():
        rule.add(Update(name, np.float32([value]), value))
    del members["b"], members["c"]
    rule.set_members(members)
    if rarity == "live":
        expected = scores_of(members)
    a, f = expected["a"], expected["f"]
    close(rule.aggregate(np.float32([0])).model, (a + 2 * f) / (a + f))


@pytest.mark.slow
def test_the_running_sum_does_not_drift_even_after_a_huge_update():
    rng, rule = np.random.default_rng(0), strategy(16, name="fedraw", sample_size=4)
    rule.set_members(COUNTS)
    latest, compared = {}, 0
    for number in range(5000):
        name = NAMES[rng.integers(6)]
        latest[name] = rng.standard_normal(16, np.float32) * (1e15 if number % 700 == 9 else 1)
        rule.add(Update(name, latest[name], norm(latest[name])))
        if (mean := rule.aggregate(latest[name])) and number % 700 > 60:
            exact = np.dot(mean.coefficients, [latest[client] for client in mean.clients])
            np.testing.assert_allclose(mean.model, exact, rtol=1e-7, atol=1e-9)
            compared += 1
    assert compared > 4000


@pytest.mark.parametrize("size", [10, 100])
def test_an_arrival_makes_two_passes_and_keeps_k_models(size, monkeypatch):
    passes, names = [], [str(number) for number in range(150)]
    monkeypatch.setattr(window, "add_scaled", lambda *args: passes.append(add_scaled(*args)))
    rule = strategy(2, names, name="fedraw", sample_size=size)
    rule.set_members({name: (1, int(name) % 3) for name in names})
    for number in np.random.default_rng(0).integers(150, size=500):
        passes.clear()
        rule.add(Update(names[number], np.ones(2, np.float32), 1.4))
        rule.aggregate(np.ones(2, np.float32))
        assert 1 <= len(passes) <= 2
    assert len(rule.state()["slots"]) == size


def test_blocked_arithmetic_covers_the_whole_vector():
    total, a, b = np.random.default_rng(0).normal(size=(3, 70_001))
    expected = total + 0.3 * (a - b) - 2 * a
    add_scaled(total, 0.3, a, b)
    add_scaled(total, -2, a)
    close(total, expected)
