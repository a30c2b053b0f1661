"""Federations with no torch: each client pulls the model towards a target of its own."""

from collections import deque

import numpy as np

from benchmarks._light_task import take_step
from pinchlab._errors import check_cancel
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.layout import Entry, Layout
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.settings import LocalSettings, StrategySettings
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Trained, Transport
from pinchlab.fl_runtime.virtual import VirtualTransport

LAYOUT = Layout(
    [
        Entry("batches", (), "int64", "integer"),
        Entry("variance", (2,), "float32", "buffer"),
        Entry("weight", (5,), "float32", "parameter"),
    ]
)
COUNTS = {
    "a": (10, 0, 0),
    "b": (5, 15, 0),
    "c": (30, 10, 0),
    "d": (8, 8, 0),
    "e": (20, 40, 0),
    "f": (2, 0, 6),
}
NAMES = list(COUNTS)
STRATEGIES = [
    {"name": "fedavg"},
    {"name": "fedavg", "averaging": "data_size", "deadline_s": 0.4},
    {"name": "qfedavg"},
    {"name": "fedfa"},
    {"name": "fedbuff"},
    {"name": "ca2fl"},
    {"name": "fedraw"},
    {"name": "fedraw", "rarity": "live", "cap": 0.4},
]


class ToyTask:
    layout = LAYOUT
    rare_clients = ("f",)

    def __init__(self, **local):
        self.local = LocalSettings(**local)

    def initial_weights(self):
        return np.array([0, 0, 0, 0, 0, 1, 1, 0], np.float32)

    def evaluate(self, weights, reported):
        return {}


class ToyLearner:
    layout_digest = LAYOUT.digest

    def __init__(self, name, noise=0.01):
        self.label_counts, self.noise = COUNTS[name], noise
        self.number = NAMES.index(name)
        self.target = np.random.default_rng(self.number).normal(size=5)
        self.history = []

    def train(self, order):
        weights = order.weights.copy()
        gap = self.target - weights[:5]
        weights[:5] += 0.3 * gap + np.random.default_rng(order.seed).normal(0, self.noise, 5)
        weights[5:7] *= 0.1 + 0.1 * self.number
        weights[7] += 1 + self.number
        self.history.append((order, weights))
        return Trained(weights, float(gap @ gap), 1.0) if order.measure else Trained(weights)


class Scripted(Transport):
    """Stands for real clients: answers orders in turn, unless `behave` has other plans.

    Like the server, it drops a client whose order has gone unanswered for too long.
    """

    def __init__(self, learners, joined=NAMES):
        self.learners, self.now, self.orders = learners, 0.0, []
        self.inbox = deque(Joined(name, COUNTS[name]) for name in joined)
        self.behave, self.owing, self.cancel = {}, {}, None

    is_real = True

    @property
    def clock(self):
        return self

    def now_s(self):
        return self.now

    def send(self, order):
        self.orders.append(order)
        result = self.learners[order.client].train(order)
        answer = Arrival(order.client, order.task, result, 0.0, 0.01)
        self.owing[order.client] = order.task, self.now
        self.inbox.extend(self.behave.get(order.client, lambda answer: [answer])(answer))

    def withdraw(self, client):
        self.owing.pop(client, None)

    def receive(self, until_s):
        check_cancel(self.cancel)
        for client, (task, sent_s) in self.owing.items():
            if self.now > sent_s + 0.5 or (not self.inbox and until_s > sent_s + 0.5):
                answers = (getattr(m, "task", None) == task for m in self.inbox)
                if not any(answers):
                    self.now = max(self.now, sent_s + 0.5)
                    del self.owing[client]
                    return Left(client, "no update in time")
        if self.inbox:
            self.now += 0.01
            message = self.inbox.popleft()
            owed = self.owing.get(client := getattr(message, "client", None), (None,))[0]
            if isinstance(message, Joined | Left) or getattr(message, "task", -1) == owed:
                self.owing.pop(client, None)
            return message
        self.now = max(self.now, until_s)
        assert self.now < 1000, "the federation has stalled"
        return None


def upload_s(client, bits):
    return 0.1 * NAMES.index(client)


class Toy:
    """A federation on the virtual clock, or with `joined`, on a scripted transport."""

    def __init__(self, strategy, *, seed=0, joined=None, noise=0.01, local=None, **options):
        self.learners = {name: ToyLearner(name, noise) for name in NAMES}
        if joined is None:
            upload = options.pop("upload", upload_s)
            packing = options.get("packing")
            self.transport = VirtualTransport(self.learners, Medium(upload), packing=packing)
        else:
            self.transport = Scripted(self.learners, joined)
        self.transport.cancel, self.events, self.q = options.get("cancel"), [], None
        settings = StrategySettings(**{"sample_size": 3, **strategy})
        task = ToyTask(**local or {})
        self.federation = Federation(
            self.transport, task, settings, NAMES, seed, self.emit, **options
        )

    def emit(self, event, keys):
        self.events.append((event, keys))

    def run(self, steps):
        if not self.federation.live:
            self.federation.wait_for_clients(1)
        return [take_step(self.federation, self.q) for _ in range(steps)]

    def logged(self, kind):
        return [keys for event, keys in self.events if event == kind]
