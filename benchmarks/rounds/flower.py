"""Flower's fastest path: `start_server`, and clients that return the bytes without parsing them."""

import socket
import time
from typing import Any

import numpy as np
from flwr.client import Client, start_client
from flwr.common import Code, FitIns, FitRes, Status, ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from benchmarks.rounds.harness import CLIENTS, Case, measure


class EchoClient(Client):
    def fit(self, ins: FitIns) -> FitRes:
        return FitRes(Status(Code.OK, ""), ins.parameters, 1, {})


class TimedFedAvg(FedAvg):
    def __init__(self, size: int) -> None:
        super().__init__(
            fraction_evaluate=0,
            min_fit_clients=CLIENTS,
            min_available_clients=CLIENTS,
            initial_parameters=ndarrays_to_parameters([np.ones(size, np.float32)]),
        )
        self.round_s: list[float] = []

    def configure_fit(self, *arguments: Any, **options: Any) -> Any:
        orders = super().configure_fit(*arguments, **options)
        self._started = time.perf_counter()
        return orders

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        assert len(results) == CLIENTS, failures
        aggregate = super().aggregate_fit(server_round, results, failures)
        self.round_s.append(time.perf_counter() - self._started)
        return aggregate


def client(case: Case, index: int) -> None:
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", case.port)) == 0:
                break
        time.sleep(0.1)
    start_client(server_address=f"127.0.0.1:{case.port}", client=EchoClient(), insecure=True)


def server(case: Case) -> list[float]:
    strategy = TimedFedAvg(case.size)
    config = ServerConfig(num_rounds=case.rounds)
    start_server(server_address=f"127.0.0.1:{case.port}", config=config, strategy=strategy)
    return strategy.round_s


if __name__ == "__main__":
    measure(server, client)
