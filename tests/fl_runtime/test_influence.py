import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.fl_runtime.influence import (
    arrival_order,
    client_influence,
    label_influence,
    lasting_influence,
    queued_arrivals,
    replay_buffers,
)
from pinchlab.fl_runtime.settings import StrategySettings
from tests.fl_runtime.toys import COUNTS, NAMES, Toy

TABLE = np.array(list(COUNTS.values()), float)


@pytest.mark.parametrize(
    ("slowdown", "fedfa", "fedraw"), [(1.3, 68.0, 75.8), (5.5, 24.9, 33.9), (11.3, 12.7, 18.4)]
)
def test_buffer_presence_matches_the_reference_simulation(slowdown, fedfa, fedraw):
    order = arrival_order([slowdown] * 4 + [1] * 26, seed=1, arrivals=200_000)
    presence = {}
    for deduplicate in (False, True):
        members, repeats = replay_buffers(order, 10, deduplicate)
        presence[deduplicate] = 100 * np.average((members < 4).any(axis=1), weights=repeats)
    assert presence == pytest.approx({False: fedfa, True: fedraw}, abs=2)
    # Arrivals are independent, so FedFa's presence has a closed form.
    assert presence[False] == pytest.approx(100 - 100 * (26 / (26 + 4 / slowdown)) ** 10, abs=0.7)


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "fedfa"},
        {"name": "fedbuff"},
        {"name": "fedraw"},
        {"name": "fedraw", "cap": 0.4, "deduplicate": False},
        {"name": "fedraw", "rarity": "none", "sample_size": 6},
    ],
)
def test_the_replay_gives_a_real_federations_weights(settings):
    toy = Toy(settings)
    steps = toy.run(300)
    real = np.array([sum(step.weights.get(name, 0) for step in steps) for name in NAMES])
    order = np.array([NAMES.index(arrival["client"]) for arrival in toy.logged("arrival")])
    replayed = client_influence(order, TABLE, StrategySettings(**{"sample_size": 3} | settings))
    np.testing.assert_allclose(replayed, real / real.sum())
    if settings["name"] != "fedbuff":
        weights = [[step.weights.get(name, 0) for name in NAMES] for step in steps if step.weights]
        shares = np.array(weights) / TABLE.sum(axis=1) @ TABLE
        lasting = lasting_influence(order, TABLE, StrategySettings(**{"sample_size": 3} | settings))
        np.testing.assert_allclose(lasting, np.minimum(shares, 1 / TABLE.shape[1]).mean(axis=0))


def test_under_fedfa_influence_is_the_arrival_rate():
    times_s = np.array([1, 2, 3, 1, 5, np.inf])
    rates = 1 / times_s
    shares = label_influence(
        arrival_order(times_s, 0, steady_s=0.9), TABLE, StrategySettings(name="fedfa")
    )
    expected = rates / rates.sum() / TABLE.sum(axis=1) @ TABLE
    np.testing.assert_allclose(shares, expected, atol=0.01)
    assert shares.sum() == pytest.approx(1) and shares[2] == 0


def test_common_random_numbers_resolve_small_changes():
    strategy = StrategySettings(name="fedraw", sample_size=3)
    rare = [
        label_influence(arrival_order([1] * 5 + [t], 0), TABLE, strategy)[2]
        for t in (3, 2.7, 2.4, 2.1)
    ]
    assert rare == sorted(set(rare))


def test_a_synchronous_strategy_has_no_replay():
    with pytest.raises(InputError, match="not fedavg"):
        label_influence(arrival_order(np.ones(6), 0), TABLE, StrategySettings())


def simulated_queue(compute_s, upload_s, irregular, arrivals):
    """One band and a line of waiting clients, stepped from event to event."""
    rng = np.random.default_rng(99)

    def task_s(client):
        return rng.exponential(compute_s[client]) if irregular else compute_s[client]

    computing = {client: task_s(client) for client in range(len(compute_s))}
    line, order, sent_s = [], [], np.inf
    while len(order) < arrivals:
        now_s = min([sent_s, *computing.values()])
        if now_s == sent_s:
            order.append(line.pop(0))
            computing[order[-1]], sent_s = now_s + task_s(order[-1]), np.inf
        else:
            line.append(min(computing, key=computing.get))
            del computing[line[-1]]
        if line and sent_s == np.inf:
            sent_s = now_s + upload_s[line[0]]
    return np.array(order), arrivals / now_s


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0.01, 0.2, 5])
def test_a_shared_band_serves_as_a_simulated_queue_does(scale):
    rng = np.random.default_rng(0)
    compute_s, upload_s = rng.uniform(0.3, 3, 6), scale * rng.uniform(0.3, 3, 6)
    order, rate = queued_arrivals(compute_s, upload_s, 0, steady_s=compute_s)
    expected, expected_rate = simulated_queue(compute_s, upload_s, False, len(order))
    assert (order == expected).all() and rate == pytest.approx(expected_rate)

    order, rate = queued_arrivals(compute_s, upload_s, 0, arrivals=60_000)
    expected, expected_rate = simulated_queue(compute_s, upload_s, True, len(order))
    assert rate == pytest.approx(expected_rate, rel=0.02)
    shares = [np.bincount(each) / len(each) for each in (order, expected)]
    np.testing.assert_allclose(*shares, atol=0.007)


def test_instant_uploads_never_queue():
    compute_s = np.array([1.0, 2.3, 0.7])
    order, _ = queued_arrivals(compute_s, np.zeros(3), 5, steady_s=0.5)
    assert (order == arrival_order(compute_s, 5, steady_s=0.5)).all()
