"""A client: it joins, trains on order, and joins again whenever it loses the server."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import Event
from typing import Any, TypeVar

import zmq

from pinchlab._errors import InputError, Interrupted, check_cancel
from pinchlab._sockets import ConnectKeys, Context, Socket, connect
from pinchlab.fl_runtime.network import wire
from pinchlab.fl_runtime.network.frames import allow_open_files, waiting_frames
from pinchlab.fl_runtime.transport import Learner, Order, Trained

MAX_CLIENTS_PER_PROCESS = 2000
_REPLY_TIMEOUT_S = 10.0
_RETRY_S = 0.25
_RETRY_REFUSED_S = 2.0

LearnerFor = Callable[[str, dict[str, Any] | None], Learner]
"""Makes a client's learner from the share that a server offers."""

_Reply = TypeVar("_Reply", wire.Offer, wire.Welcome)


@dataclass(frozen=True)
class Host:
    """What the clients of one process have in common."""

    address: str
    learner_for: LearnerFor
    keys: ConnectKeys | None = None
    once: bool = False
    """Return when a run is over, instead of waiting for the next."""
    say: Callable[[str, str], None] = lambda client, text: None
    cancel: Event = field(default_factory=Event)


def run_clients(host: Host, routes: Mapping[str, str]) -> None:
    """Run each client, with its models sent by way of its route, until `host.cancel` is set."""
    if len(routes) > MAX_CLIENTS_PER_PROCESS:
        raise InputError(f"one process runs at most {MAX_CLIENTS_PER_PROCESS:,} clients")
    allow_open_files(6 * len(routes))
    with (
        zmq.Context() as context,
        # One trainer: learners may share a model, and they all share torch's random generator.
        ThreadPoolExecutor(1, "fl-trainer") as trainer,
        ThreadPoolExecutor(len(routes), "fl-client") as threads,
    ):
        context.max_sockets = min(4 * len(routes) + 16, context.get(zmq.SOCKET_LIMIT))
        clients = [_Client(host, context, trainer, *route) for route in routes.items()]
        ended, running = wait([threads.submit(c.run) for c in clients], None, FIRST_EXCEPTION)
        if running:
            host.cancel.set()
        for client in ended:
            client.result()


class _Over(Exception):
    """This membership, or this attempt at one, has ended."""

    def __init__(self, reason: str, why: str = "retry") -> None:
        super().__init__(reason)
        self.why = why


class _Client:
    def __init__(
        self, host: Host, context: Context, trainer: ThreadPoolExecutor, name: str, route: str
    ) -> None:
        self._host = host
        self._context = context
        self._trainer = trainer
        self._name = name
        self._route = route
        self._has_joined = False
        self._last_said = ""

    def run(self) -> None:
        while not self._host.cancel.is_set():
            pause_s = _RETRY_S
            try:
                with ExitStack() as sockets:
                    self._join(sockets).serve()
            except Interrupted:
                return
            except (_Over, wire.Malformed, InputError) as end:
                if _is_refusal(end):
                    # At first it is the user's mistake. Later it is one run among several.
                    if self._host.once or not self._has_joined:
                        raise InputError(f"{self._name}: {end}") from end
                    pause_s = _RETRY_REFUSED_S
                malformed = isinstance(end, wire.Malformed)
                self._say(f"cannot read the server's message: {end}" if malformed else str(end))
                if self._host.once and isinstance(end, _Over) and end.why == "finished":
                    return
            self._host.cancel.wait(pause_s)

    def _join(self, sockets: ExitStack) -> "_Membership":
        # New sockets every time: nothing queued for one run can reach the next.
        control = self._connect(sockets, self._host.address, wire.MAX_HEADER_BYTES)
        offer = self._request(control, wire.Ask(), wire.Offer)
        # This queues behind any training, so a client that hangs does not rejoin.
        learner = self._trainer.submit(self._host.learner_for, self._name, offer.share).result()
        hello = wire.Hello(
            run=offer.run,
            client=self._name,
            layout=learner.layout_digest,
            label_counts=learner.label_counts,
        )
        token = self._request(control, hello, wire.Welcome).token
        data = self._connect(sockets, self._route, wire.frame_limit(offer.size))
        _send(data, wire.encode(wire.Attach(token=token)))
        self._has_joined = True
        self._say(f"joined {self._host.address} with {sum(hello.label_counts):,} samples")
        return _Membership(
            self._name, token, offer, control, data, learner, self._trainer, self._host.cancel
        )

    def _connect(self, sockets: ExitStack, address: str, max_bytes: int) -> Socket:
        socket = sockets.enter_context(self._context.socket(zmq.DEALER))
        socket.linger = 0
        socket.maxmsgsize = max_bytes
        connect(socket, address, self._host.keys)
        return socket

    def _request(self, socket: Socket, request: wire.Header, kind: type[_Reply]) -> _Reply:
        _send(socket, wire.encode(request))
        for _ in range(round(_REPLY_TIMEOUT_S / _RETRY_S)):
            check_cancel(self._host.cancel)
            socket.poll(round(1000 * _RETRY_S))
            if (reply := _read(socket)) and isinstance(reply[0], kind):
                return reply[0]
        raise _Over(
            f"no answer from {self._host.address}: no run is training there yet, "
            "or the keys do not match; still trying"
        )

    def _say(self, text: str) -> None:
        if text != self._last_said:
            self._last_said = text
            self._host.say(self._name, text)


@dataclass
class _Membership:
    """One stay in one run. Training is on another thread, so heartbeats never wait for it."""

    name: str
    token: str
    offer: wire.Offer
    control: Socket
    data: Socket
    learner: Learner
    trainer: ThreadPoolExecutor
    cancel: Event

    def __post_init__(self) -> None:
        self._poller = zmq.Poller()
        self._poller.register(self.control, zmq.POLLIN)
        self._poller.register(self.data, zmq.POLLIN)
        self._beat_at = time.perf_counter() + self.offer.heartbeat_s
        self._silent_beats = 0
        self._next: tuple[Order, float] | None = None

    def serve(self) -> None:
        while True:
            if self._next is None:
                self._attend(math.inf)
            else:
                self._answer(*self._next)

    def _answer(self, order: Order, since: float) -> None:
        self._next = None
        training = self.trainer.submit(self.learner.train, order)
        try:
            error = self._await(training)
        finally:
            training.cancel()
        # The poll counts whole milliseconds; a sleep covers the rest.
        while not (error or self._next) and time.perf_counter() < since + order.compute_s - 0.002:
            self._attend(since + order.compute_s - 0.002)
        if self._next:
            return
        if error:
            reason = f"{type(error).__name__}: {error}"
            failed = wire.Failed(token=self.token, task=order.task, reason=reason)
            _send(self.control, wire.encode(failed))
            return
        if (rest_s := since + order.compute_s - time.perf_counter()) > 0:
            time.sleep(rest_s)
        result = training.result()
        update = wire.Update(
            token=self.token,
            task=order.task,
            compute_s=time.perf_counter() - since,
            loss=result.loss,
            gradient_norm=result.gradient_norm,
        )
        _send(self.data, wire.encode(update, result.weights))

    def _await(self, training: Future[Trained]) -> BaseException | None:
        while True:
            try:
                return training.exception(max(0.0, self._beat_at - time.perf_counter()))
            except TimeoutError:
                self._attend(0.0)

    def _attend(self, until: float) -> None:
        """Wait for a message, until then or the next heartbeat at the latest."""
        wait_s = max(0.0, min(until, self._beat_at) - time.perf_counter())
        for socket, _ in self._poller.poll(math.ceil(1000 * wait_s)):
            while message := _read(socket):
                self._silent_beats = 0
                header, payload = message
                if isinstance(header, wire.Train):
                    weights = wire.weights_in(payload, self.offer.size)
                    order = Order(
                        self.name,
                        header.task,
                        weights,
                        header.seed,
                        header.compute_s,
                        header.measure,
                    )
                    self._next = order, time.perf_counter()
        check_cancel(self.cancel)
        if time.perf_counter() >= self._beat_at:
            if self._silent_beats * self.offer.heartbeat_s > self.offer.liveness_timeout_s:
                raise _Over("the server fell silent")
            self._silent_beats += 1
            self._beat_at = time.perf_counter() + self.offer.heartbeat_s
            _send(self.control, wire.encode(wire.Beat(token=self.token)))


def _is_refusal(end: Exception) -> bool:
    if isinstance(end, _Over):
        return end.why == "refused"
    return isinstance(end, InputError | wire.OtherVersion)


def _read(socket: Socket) -> tuple[wire.Header, wire.Buffer] | None:
    if (frames := waiting_frames(socket)) is None:
        return None
    header, payload = wire.decode(frames)
    if isinstance(header, wire.Bye):
        raise _Over(header.reason, header.why)
    return header, payload


def _send(socket: Socket, frames: list[wire.Buffer]) -> None:
    try:
        socket.send_multipart(frames, zmq.DONTWAIT, copy=False)
    except zmq.Again:
        raise _Over("the server does not accept this connection") from None
