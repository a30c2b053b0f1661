"""Bare pyzmq: zero-copy sends, a streaming sum, and no checks, liveness or log."""

import time

import numpy as np
import zmq
import zmq.auth

from benchmarks.rounds.harness import CLIENTS, Case, measure


def _socket(case: Case, kind: int, name: str) -> zmq.Socket[bytes]:
    socket = zmq.Context.instance().socket(kind)
    if case.keys:
        public, secret = zmq.auth.load_certificate(f"{case.keys}/{name}.key_secret")
        socket.curve_publickey, socket.curve_secretkey = public, secret
        if name == "server":
            socket.curve_server = True
        else:
            socket.curve_serverkey = zmq.auth.load_certificate(f"{case.keys}/server.key")[0]
    return socket


def client(case: Case, index: int) -> None:
    socket = _socket(case, zmq.DEALER, "client")
    socket.connect(f"tcp://127.0.0.1:{case.port}")
    socket.send(b"hello")
    while True:
        socket.send(socket.recv(copy=False), copy=False)


def server(case: Case) -> list[float]:
    socket = _socket(case, zmq.ROUTER, "server")
    socket.bind(f"tcp://127.0.0.1:{case.port}")
    peers = [socket.recv_multipart()[0] for _ in range(CLIENTS)]
    weights = np.ones(case.size, np.float32)
    round_s = []
    for _ in range(case.rounds):
        started = time.perf_counter()
        for peer in peers:
            socket.send_multipart([peer, weights], copy=False)
        total = np.zeros(case.size, np.float32)
        for _ in peers:
            total += np.frombuffer(socket.recv_multipart(copy=False)[1].buffer, np.float32)
        total /= CLIENTS
        weights = total
        round_s.append(time.perf_counter() - started)
    assert np.allclose(weights, 1)
    return round_s


if __name__ == "__main__":
    measure(server, client)
