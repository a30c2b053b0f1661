"""Predicts each client's and label's weight in an asynchronous run, without training."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.settings import ASYNCHRONOUS, StrategySettings
from pinchlab.fl_runtime.strategies.rarity import buffer_weights, rarity_scores
from pinchlab.fl_runtime.strategies.window import WindowRule

ARRIVALS = 4000
Clients = NDArray[np.intp]


class Buffers(NamedTuple):
    """The successive contents of a window strategy's buffer."""

    members: Clients
    """Each different buffer in turn: (buffers, K)."""
    repeats: Clients
    """How many aggregations each one served."""


def label_influence(order: Clients, label_counts: Floats, strategy: StrategySettings) -> Floats:
    """Each label's share of the aggregation weight."""
    mixes = label_counts / label_counts.sum(axis=1, keepdims=True)
    return np.asarray(client_influence(order, label_counts, strategy) @ mixes)


def lasting_influence(order: Clients, label_counts: Floats, strategy: StrategySettings) -> Floats:
    """Each label's share of the weight, counting at most an even share in any one aggregation.

    A window rule replaces the model with its buffer's mean, so a label that is absent is soon
    forgotten, however much it weighed in a burst. The other rules add up, and forget nothing.
    """
    mixes = label_counts / label_counts.sum(axis=1, keepdims=True)
    even = 1 / label_counts.any(axis=0).sum()
    if strategy.name not in ("fedfa", "fedraw"):
        return np.asarray(np.minimum(label_influence(order, label_counts, strategy), even))
    (members, repeats), weights = _window_weights(order, label_counts, strategy)
    shares = sum(w[:, None] * mixes[slot] for slot, w in zip(members.T, weights.T, strict=True))
    return np.asarray(np.average(np.minimum(shares, even), axis=0, weights=repeats))


def arrival_order(
    task_time_s: ArrayLike, seed: int, *, steady_s: ArrayLike = 0.0, arrivals: int = ARRIVALS
) -> Clients:
    """Simulate the order in which updates arrive, when each client has its own band.

    Of each mean task time, `steady_s` is constant (an upload) and the rest is exponential.
    A seed gives the same random numbers at any task times, so that placements compare fairly.
    """
    # A client with no link never arrives; the bound keeps its arithmetic finite.
    mean_s = np.clip(np.asarray(task_time_s, float), 1e-12, 1e100)
    steady = np.minimum(np.asarray(steady_s, float), mean_s)
    most = arrivals / mean_s.min() / (1 / mean_s).sum()
    tasks = math.ceil(most + 6 * math.sqrt(most) + 6)
    units = stream(seed, Purpose.REPLAY).exponential(size=(tasks, len(mean_s)))
    times_s = np.cumsum(steady + (mean_s - steady) * units, axis=0).ravel()
    first = np.flatnonzero(times_s <= np.partition(times_s, arrivals - 1)[arrivals - 1])
    return first[np.argsort(times_s[first], kind="stable")][:arrivals] % len(mean_s)


def queued_arrivals(
    compute_s: Floats,
    upload_s: Floats,
    seed: int,
    *,
    steady_s: ArrayLike = 0.0,
    arrivals: int = ARRIVALS,
) -> tuple[Clients, float]:
    """The order of arrivals on a shared band, and how many come in a second.

    Each client computes, waits its turn, uploads and starts again. Of each mean compute time,
    `steady_s` is constant and the rest is exponential, by the random numbers of `arrival_order`.
    """
    steady, rng = np.clip(steady_s, 0, compute_s), stream(seed, Purpose.REPLAY)

    def more_tasks() -> list[list[float]]:
        units = rng.exponential(size=(1 + arrivals // len(steady), len(steady)))
        return list((steady + (compute_s - steady) * units).tolist())

    tasks_s, uploads_s, done = more_tasks(), upload_s.tolist(), [0] * len(upload_s)
    waiting = sorted((ready_s, client) for client, ready_s in enumerate(tasks_s[0]))
    order, free_s = [], 0.0
    for _ in range(arrivals):
        ready_s, client = waiting[0]
        free_s = max(free_s, ready_s) + uploads_s[client]
        order.append(client)
        done[client] += 1
        if done[client] == len(tasks_s):
            tasks_s += more_tasks()
        heapq.heapreplace(waiting, (free_s + tasks_s[done[client]][client], client))
    return np.array(order), arrivals / free_s


def client_influence(order: Clients, label_counts: Floats, strategy: StrategySettings) -> Floats:
    """Each client's share of the aggregation weight, for arrivals in this order."""
    clients = len(label_counts)
    if strategy.name not in ASYNCHRONOUS:
        raise InputError(
            f"influence is known only for {', '.join(ASYNCHRONOUS)}, not {strategy.name}"
        )
    strategy.check_clients(clients)
    if strategy.name == "ca2fl":
        return np.full(clients, 1 / clients)
    if strategy.name == "fedbuff":
        members, weights = order, 1 / np.sqrt(1 + _staleness(order, strategy.sample_size))
    else:
        (members, repeats), weights = _window_weights(order, label_counts, strategy)
        weights = weights * repeats[:, None]
    shares: Floats = np.bincount(members.ravel(), weights.ravel(), clients) / weights.sum()
    return shares


def replay_buffers(order: Clients, size: int, deduplicate: bool) -> Buffers:
    """Return the buffer's members after each arrival.

    A client that overwrites its own slot changes no membership, so the buffer always holds the
    last K clients that were appended.
    """
    appended = list(range(len(order)))
    if deduplicate:
        appended, places = [], dict[int, int]()
        for index, client in enumerate(order.tolist()):
            if places.get(client, -size - 1) < len(appended) - size:
                places[client] = len(appended)
                appended.append(index)
    # A buffer that never filled is taken as it stands.
    size = min(size, len(appended))
    repeats = np.diff(appended[size - 1 :], append=len(order))
    return Buffers(sliding_window_view(order[appended], size), repeats)


def _window_weights(
    order: Clients, label_counts: Floats, strategy: StrategySettings
) -> tuple[Buffers, Floats]:
    """Return the successive buffers, and the aggregation weight of each slot in each."""
    rule = WindowRule.of(strategy)
    buffers = replay_buffers(order, strategy.sample_size, rule.deduplicate)
    scores = np.ones(len(label_counts)) if rule.rarity == "none" else rarity_scores(label_counts)
    return buffers, buffer_weights(scores[buffers.members], rule.cap)


def _staleness(order: Clients, size: int) -> Floats:
    """Return each arrival's staleness, when the model is updated every `size` arrivals."""
    started: dict[int, int] = {}
    staleness = np.empty(len(order))
    for index, client in enumerate(order.tolist()):
        staleness[index] = index // size - started.get(client, 0)
        started[client] = (index + 1) // size
    return staleness
