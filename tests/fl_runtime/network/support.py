"""Real sockets, light learners, and a peer that writes its frames by hand."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import zmq

from pinchlab._sockets import connect
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.network.client import Host, run_clients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.transport import Joined, Order, Trained, UploadBegan

SIZE = 1000
LAYOUT = "layout"
PATIENCE_S = 60
WEIGHTS = np.arange(SIZE, dtype=np.float32)


@dataclass
class AddOne:
    before: object = lambda order: None
    label_counts: tuple = (3, 4)
    layout_digest: str = LAYOUT
    orders: list = field(default_factory=list)

    def train(self, order):
        self.began = time.perf_counter()
        self.orders.append(order)
        self.before(order)
        return Trained(order.weights + 1, *((0.5, 2.0) if order.measure else ()))


def serve(clients=("a", "b"), *, size=SIZE, paced=None, share=None, cancel=None, **settings):
    settings = ServerSettings(**settings)
    return Server(
        settings,
        clients,
        LAYOUT,
        size,
        paced=paced and Medium(paced, limit_s=settings.task_timeout_s),
        share=share,
        cancel=cancel,
    )


def order(client, task, **more):
    return Order(client, task, WEIGHTS, seed=7, **more)


@contextmanager
def clients(address, learners, routes=None, **options):
    """Real clients on a thread. Yields what they said, and the error that ended them if any."""
    said = []
    learner_for = options.pop("learner_for", lambda name, share: learners[name])
    host = Host(address, learner_for, say=lambda _, text: said.append(text), **options)

    def run():
        try:
            run_clients(host, {name: (routes or {}).get(name, address) for name in learners})
            said.append("returned")
        except Exception as error:
            said.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield said
    finally:
        host.cancel.set()
        thread.join(PATIENCE_S)
        assert not thread.is_alive()


def expect(server, kind, skipping=()):
    """The next message, which must be of this kind. Starts of uploads count only if expected."""
    if kind is not UploadBegan:
        skipping = (skipping, UploadBegan)
    while isinstance(message := server.receive(server.clock.now_s() + PATIENCE_S), skipping):
        pass
    assert isinstance(message, kind), message
    return message


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Peer:
    """A client written from fl_runtime/README.md, sharing no code with the real one."""

    def __init__(self, address, keys=None):
        self.context = zmq.Context()
        self.control, self.data = (self.context.socket(zmq.DEALER) for _ in range(2))
        for socket in (self.control, self.data):
            connect(socket, address, keys)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.destroy(linger=0)

    def tell(self, socket, *payload, **header):
        socket.send_multipart([json.dumps(header).encode(), *payload])

    def hear(self, socket):
        while True:
            assert socket.poll(1000 * PATIENCE_S)
            header, *payload = socket.recv_multipart()
            if (header := json.loads(header))["kind"] != "ping":
                return header | {"payload": payload}

    def hello(self, name, **changes):
        self.tell(self.control, kind="ask", format_version=2)
        run = self.hear(self.control)["run"]
        hello = {"run": run, "client": name, "layout": LAYOUT, "label_counts": [1, 2]}
        self.tell(self.control, kind="hello", **{"format_version": 2, **hello, **changes})
        return self.hear(self.control)

    def join(self, server, name):
        self.token = self.hello(name)["token"]
        self.tell(self.data, kind="attach", token=self.token)
        assert expect(server, Joined) == Joined(name, (1, 2))

    def update(self, task, weights=WEIGHTS, **changes):
        header = {"token": self.token, "task": task, "compute_s": 0, **changes}
        self.tell(self.data, weights.tobytes(), kind="update", **header)
