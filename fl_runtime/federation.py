"""The training loop, the same over ZeroMQ and on the virtual clock. The caller takes each step."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Protocol

import numpy as np

from pinchlab._errors import InputError, RunError, check_cancel
from pinchlab._words import name_list
from pinchlab.fl_runtime.checkpoint import read_extra, read_state, write_checkpoint
from pinchlab.fl_runtime.codecs.packing import Packing
from pinchlab.fl_runtime.dispatch import AllClientsGone, Dispatcher, Emit, Result
from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.own_code import blaming
from pinchlab.fl_runtime.participation import ParticipationMetrics
from pinchlab.fl_runtime.sampling import Draws, Sampler, checked_sampling, mean_compute_s
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.settings import LocalSettings, StrategySettings
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Aggregate, Setup, State, Update
from pinchlab.fl_runtime.strategies.vectors import norm
from pinchlab.fl_runtime.transport import Arrival, Order, Packed, Transport, Weights
from pinchlab.fl_runtime.usher import Usher

__all__ = ["AllClientsGone", "FederatedTask", "Federation", "Step"]


class FederatedTask(Protocol):
    """What the server needs to know of the thing being learned."""

    @property
    def layout(self) -> Layout: ...

    @property
    def local(self) -> LocalSettings: ...

    @property
    def rare_clients(self) -> Collection[str]: ...

    def initial_weights(self) -> Weights: ...

    def evaluate(self, weights: Weights) -> dict[str, float]: ...


@dataclass(frozen=True)
class Step:
    """One synchronous round, or one asynchronous arrival."""

    number: int
    """From 1."""
    draws: dict[str, int]
    weights: dict[str, float]
    """Each client's coefficient. Empty if the model was left as it was."""
    dropped: tuple[str, ...]
    """Drawn, but late, lost or refused."""
    duration_s: float
    arrivals: tuple[Arrival, ...]
    """In order of arrival, without their weights."""


class Federation:
    def __init__(
        self,
        transport: Transport,
        task: FederatedTask,
        strategy: StrategySettings,
        clients: Sequence[str],
        seed: int,
        emit: Emit,
        cancel: Event | None = None,
        *,
        rejoin_s: float = 30.0,
        packing: Packing | None = None,
    ) -> None:
        """`rejoin_s` is how long a step waits for anyone once every client is gone."""
        self._transport, self._task, self._settings = transport, task, strategy
        self._seed, self._emit, self._cancel, self._rejoin_s = seed, emit, cancel, rejoin_s
        self._index = {client: index for index, client in enumerate(clients)}
        self._strategy = make_strategy(
            Setup(strategy, task.layout, tuple(clients), task.local.learning_rate)
        )
        self._packing = packing
        self._keeps_start = self._strategy.needs_start or bool(packing and packing.has_codec)
        self._dispatcher = Dispatcher(transport, clients, task.layout.size, emit, self._unpack)
        if self._strategy.needs_loss:
            # A user's own loss may be negative, but a rule that weighs by it cannot take that.
            self._dispatcher.least_loss = 0.0
        self._sampler: Sampler | None = None
        self._tally = ParticipationMetrics(task.rare_clients)
        self._version = 0
        self._orders = dict.fromkeys(clients, 0)
        self._probes = 0
        self._irregular = task.local.irregular(strategy.synchronous)
        self.mean_compute_s = mean_compute_s(task.local, clients, task.rare_clients, seed)
        self.weights = task.initial_weights()
        self.measures = self._strategy.needs_loss
        """Whether clients report their loss."""
        self.steps = 0
        self.train_s = self.probed_s = self._began_s = 0.0
        self.deadline_s = strategy.deadline_s or math.inf

    @property
    def label_counts(self) -> dict[str, tuple[int, ...]]:
        """As reported by every client that has ever joined."""
        return self._dispatcher.label_counts

    @property
    def live(self) -> tuple[str, ...]:
        return tuple(client for client in self._index if client in self._dispatcher.live)

    @property
    def at_work(self) -> tuple[str, ...]:
        """The clients that hold a task, the oldest first."""
        return tuple(self._dispatcher.pending)

    def heed(self, usher: Usher) -> None:
        self._dispatcher.usher = usher

    def wait_for_clients(
        self, timeout_s: float, check: Callable[[], object] | None = None
    ) -> list[str]:
        """Returns those still missing, who may join later. `check` may raise to end the wait."""
        missing = self._dispatcher.wait_for_all(timeout_s, check)
        if len(missing) == len(self._index):
            raise AllClientsGone(f"no client joined within {timeout_s:g} s")
        if missing:
            self._warn(f"going on without {name_list(missing)}: not joined within {timeout_s:g} s")
        return missing

    def probe(self, clients: Iterable[str]) -> list[Arrival]:
        """Time one task of each, at its mean compute time. Open orders are given up."""
        check_cancel(self._cancel)
        self._dispatcher.withdraw_all()
        self._dispatcher.catch_up()
        self._probes += 1
        began_s = self._transport.now_s()
        for client in clients:
            if client in self._dispatcher.live:
                rng = stream(self._seed, Purpose.PROBE, self._index[client], self._probes)
                seed, compute_s = int(rng.integers(2**32)), self.mean_compute_s[client]
                self._send(Order(client, 0, self.weights, seed, compute_s, measure=True))
        try:
            results = iter(lambda: self._dispatcher.next_result(math.inf), None)
            return list(map(Result.without_weights, results))
        finally:
            self._dispatcher.withdraw_all()
            self.probed_s += self._transport.now_s() - began_s

    def muster(self) -> tuple[str, ...]:
        """The live clients, once there is one."""
        with self._timed():
            if not self._dispatcher.pending:
                self._dispatcher.catch_up()
            self._dispatcher.wait_for_anyone(self._rejoin_s)
        self._tell_members()
        return self.live

    def take(self, clients: Collection[str]) -> Draws:
        """In place of a draw: exactly these live clients, averaged by the size of their data."""
        samples = {name: sum(self.label_counts[name]) for name in self.live if name in clients}
        total = sum(samples.values())
        return {name: (1, count / total) for name, count in samples.items()}

    def draw(self, q: Mapping[str, float]) -> Draws:
        """The first half of a round: its clients, drawn among the live ones. It can be repeated."""
        self.muster()
        if self._sampler is None or self._sampler.q != q:
            samples = {client: sum(self.label_counts[client]) for client in self.live}
            self._sampler = Sampler(samples, checked_sampling(q, self._index))
            if self._sampler.fell_back:
                self._warn("every client that q can draw is gone; drawing the others uniformly")
        rng = stream(self._seed, Purpose.DRAWS, self.steps)
        return self._sampler.draw(self._settings.sample_size, rng)

    def run_round(self, drawn: Draws) -> Step:
        """After `Interrupted` or `AllClientsGone` the step has not happened, and may be saved."""
        check_cancel(self._cancel)
        with self._timed():
            return self._round(drawn)

    def employ(self) -> None:
        """Give a task to each idle client that the usher lets train."""
        for client in list(filter(self._dispatcher.usher.may_train, self._dispatcher.idle)):
            self._send(self._order(client, self._orders[client]))
            self._orders[client] += 1
        self._dispatcher.let_in()

    def next_arrival(self) -> Step | None:
        """An asynchronous run's step, whole or not at all. None if nobody is left who may train."""
        check_cancel(self._cancel)
        with self._timed():
            return self._arrival()

    def idle(self, seconds: float) -> None:
        """Charge time spent outside steps, such as a move of the carriage."""
        self.train_s += seconds
        self._transport.elapse(seconds)

    def metrics(self) -> dict[str, float]:
        return self._task.evaluate(self.weights) | self._tally.means()

    @contextmanager
    def _timed(self) -> Iterator[None]:
        self._began_s = self._transport.now_s()
        yield
        self.train_s = self._train_s_at(self._transport.now_s())

    def _train_s_at(self, now_s: float) -> float:
        return self.train_s + (now_s - self._began_s)

    def _round(self, drawn: Draws) -> Step:
        # All are made first: once one is sent, its client competes for the cores.
        orders = [self._order(client, self.steps) for client in drawn]
        began_s = ended_s = self._transport.now_s()
        deadline_s = began_s + self.deadline_s
        while orders:
            self._send(orders.pop(0))
        arrivals, times_s = [], []
        try:
            while result := self._dispatcher.next_result(deadline_s):
                times_s.append(ended_s := self._transport.now_s())
                arrivals.append(result.without_weights())
                self._dispatcher.let_in()
                self._add(result, *drawn[result.arrival.client])
                del result  # or it would hold a model's memory through the next wait
        except BaseException:
            with self._strategy_at_fault():
                self._strategy.restore(self._strategy.state())
            raise
        finally:
            self._dispatcher.withdraw_all()

        arrived = {arrival.client for arrival in arrivals}
        if dropped := tuple(client for client in drawn if client not in arrived):
            ended_s = self._transport.now_s()
        aggregate = self._aggregate() if arrivals else None
        # Only now, so that a round cut short leaves no arrival to be counted again.
        for arrival, at_s in zip(arrivals, times_s, strict=True):
            self._count_arrival(arrival, 0, at_s)
        draws = {client: count for client, (count, _) in drawn.items()}
        weights = _by_client(aggregate)
        self.steps += 1
        return Step(self.steps, draws, weights, dropped, ended_s - began_s, tuple(arrivals))

    def _arrival(self) -> Step | None:
        began_s, result = self._transport.now_s(), None
        while result is None:
            self._dispatcher.wait_for_anyone(self._rejoin_s)
            self.employ()
            if not self._dispatcher.pending:
                return None
            result = self._dispatcher.listen()
        duration_s = self._transport.now_s() - began_s
        staleness = self._version - result.order.version
        self._tell_members()
        self._add(result)
        aggregate = self._aggregate()

        arrival = result.without_weights()
        self._count_arrival(arrival, staleness, began_s + duration_s)
        if aggregate:
            weights = list(map(float, aggregate.coefficients))
            self._emit("aggregate", {"buffer": list(aggregate.clients), "weights": weights})
        self.steps += 1
        return Step(
            self.steps, {arrival.client: 1}, _by_client(aggregate), (), duration_s, (arrival,)
        )

    def _tell_members(self) -> None:
        if self._dispatcher.members_changed:
            self._dispatcher.members_changed, self._sampler = False, None
            with self._strategy_at_fault():
                self._strategy.set_members({name: self.label_counts[name] for name in self.live})

    def _order(self, client: str, number: int) -> Order:
        rng = stream(self._seed, Purpose.TASK, self._index[client], number)
        seed = int(rng.integers(2**32))
        compute_s = self.mean_compute_s[client] * (rng.exponential() if self._irregular else 1.0)
        return Order(client, 0, self.weights, seed, compute_s, self.measures)

    def _send(self, order: Order) -> None:
        self._dispatcher.send(order, self._version, self._keeps_start)

    def _unpack(self, packed: Packed, start: Weights | None) -> Weights:
        """With no codec only the frozen parameters are lacking, and any model has those."""
        assert self._packing
        return self._packing.unpack(packed, self.weights if start is None else start)

    def _add(self, result: Result, draws: int = 1, importance: float = 1.0) -> None:
        client, trained = result.arrival.client, result.arrival.result
        update = Update(
            client,
            trained.weights,
            result.norm,
            samples=sum(self.label_counts[client]),
            start=result.order.start,
            loss=trained.loss,
            staleness=self._version - result.order.version,
            draws=draws,
            importance=importance,
            update_norm=trained.update_norm,
        )
        with self._strategy_at_fault():
            self._strategy.add(update)

    def _aggregate(self) -> Aggregate | None:
        with self._strategy_at_fault():
            if (aggregate := self._strategy.aggregate(self.weights)) is None:
                return None
            self.weights = _as_model(aggregate, self._task.layout)
        self._version += 1
        self._tally.aggregate(aggregate)
        return aggregate

    def _strategy_at_fault(self) -> AbstractContextManager[None]:
        return blaming(f"strategy {self._settings.name}", RunError)

    def _count_arrival(self, arrival: Arrival, staleness: int, at_s: float) -> None:
        self._transport.confirm(arrival.client, arrival.task)
        self._tally.arrival(arrival.client, staleness)
        times = {"compute_s": arrival.compute_s, "upload_s": arrival.upload_s}
        times |= {"air_s": arrival.air_s, "bytes": arrival.bits // 8}
        times |= vars(arrival.passage) if arrival.passage else {}
        event = {"client": arrival.client, "staleness": staleness, "task": arrival.task}
        progress = {"step": self.steps + 1, "train_s": self._train_s_at(at_s)}
        self._emit("arrival", event | times | progress | {"loss": arrival.result.loss})

    def _warn(self, message: str) -> None:
        self._emit("warning", {"message": message})

    def _identity(self) -> dict[str, Any]:
        """What must be the same for a checkpoint to make sense."""
        return {
            "model": self._task.layout.digest,
            "list of clients": list(self._index),
            "seed": self._seed,
            # A run's folder, and the user's strategy with it, may have been moved.
            "strategy": self._settings.name.rpartition(":")[2],
            "sample_size": self._settings.sample_size,
            "clock": self._transport.clock,
            "codec": self._packing and self._packing.recipe.digest,
        }

    def save(self, path: Path, extra: dict[str, Any], exact: State | None = None) -> None:
        """`restore` gives back both. Only `exact` may hold arrays, NaN or infinity."""
        with self._strategy_at_fault():
            strategy = self._strategy.state()
        clock = self._transport.state()
        state = {
            "identity": self._identity(),
            "weights": self.weights,
            "counters": [self.steps, self.train_s, self._version, self._probes, self._orders],
            "tally": self._tally.totals,
            "strategy": strategy,
            "dispatcher": self._dispatcher.state(with_orders=clock is not None),
            "clock": clock,
            "codec_state": self._transport.codec_state(),
            "exact": exact or {},
        }
        write_checkpoint(path, state, extra)

    def restore(self, path: Path) -> dict[str, Any]:
        state = read_state(path)
        with blaming(f"checkpoint {path}", InputError):
            for what, value in self._identity().items():
                # The first release recorded no codec, and what it left under way is unpacked.
                if state["identity"].get(what, value) != value:
                    raise InputError(f"{path}: saved by a run with another {what}")
            if self._packing and "codec" not in state["identity"]:
                self._warn(
                    "this run began by uploading its whole model as float32, and now sends only "
                    "what trains, in its own precision: later upload times are shorter than the "
                    "earlier ones and than the plan's"
                )
            self.weights = state["weights"]
            self.steps, self.train_s, self._version, self._probes, self._orders = state["counters"]
            self._tally.totals = state["tally"]
            self._strategy.restore(state["strategy"])
            self._dispatcher.restore(state["dispatcher"])
            self._transport.restore(state["clock"])
            if codec_state := state.get("codec_state"):
                self._transport.restore_codec_state(codec_state)
        return read_extra(path) | dict(state.get("exact", {}))


def _as_model(aggregate: Aggregate, layout: Layout) -> Weights:
    """The strategy's model, checked, with its integer buffers whole again."""
    model = np.ascontiguousarray(aggregate.model, np.float32)
    if model.shape != (layout.size,):
        raise ValueError(f"its model has shape {model.shape}, not ({layout.size},)")
    if len(aggregate.clients) != len(aggregate.coefficients):
        raise ValueError("it must give one coefficient for each client")
    if not math.isfinite(norm(model)):
        raise ValueError("its model holds NaN, infinity or huge values: training has diverged")
    whole = np.rint(model[layout.integers])
    if not np.array_equal(whole, model[layout.integers]):
        model = np.require(model, requirements="W")
        model[layout.integers] = whole
    # Orders share it without a copy, so a strategy that changed it in place would corrupt them.
    model.flags.writeable = False
    return model


def _by_client(aggregate: Aggregate | None) -> dict[str, float]:
    weights: dict[str, float] = {}
    if aggregate:
        for client, coefficient in zip(aggregate.clients, aggregate.coefficients, strict=True):
            weights[client] = weights.get(client, 0.0) + float(coefficient)
    return weights
