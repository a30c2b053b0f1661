"""How true and how cheap the mock rig is. The targets are for a host with a core to spare."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil

from pinchlab.calibration.snr import convert_snr_db
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.mocks.handle import MockHandle

STOPS = 30
UPLOADS_S = (0.1, 0.5, 2.0)
REPEATS = 3


def sweep_errors_db(rig: Rig) -> list[float]:
    assert rig.mock
    errors = []
    rig.home()
    for x_m in np.linspace(0, 10, STOPS):
        rig.move_to(x_m)
        truth = rig.mock.true_snr_db()
        for client, reading in rig.read_snr().items():
            link_hz = rig.settings.link.bandwidth_hz
            link_db = convert_snr_db(reading.snr_db, reading.noise_bandwidth_hz, link_hz)
            errors.append(link_db - truth[client])
    return errors


def send(sender: socket.socket, payload: bytes) -> float:
    began = time.monotonic()
    sender.sendall(payload)
    return began


def upload_errors_ms(mock: MockHandle, clients: tuple[str, ...]) -> dict[float, list[float]]:
    """Every client uploads at once, each as many bytes as should take it the given time."""
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        routes = mock.open_uplink(f"tcp://127.0.0.1:{server.getsockname()[1]}", clients)
        pool = stack.enter_context(ThreadPoolExecutor(2 * len(clients)))
        ends = {}
        for client, address in routes.items():
            near = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
            ends[client] = stack.enter_context(near), stack.enter_context(server.accept()[0])

        def upload(client: str, size: int, expected_s: float) -> float:
            near, far = ends[client]
            began = pool.submit(send, near, bytes(size))
            far.recv(size, socket.MSG_WAITALL)
            return 1000 * (time.monotonic() - began.result() - expected_s)

        errors: dict[float, list[float]] = {seconds: [] for seconds in UPLOADS_S}
        rates = [mock.world.rate_bps(snr_db) for snr_db in mock.true_snr_db().values()]
        for seconds in UPLOADS_S * REPEATS:
            sizes = [int((seconds - mock.world.overhead_s) * rate / 8) for rate in rates]
            errors[seconds] += pool.map(upload, clients, sizes, [seconds] * len(clients))
        return errors


def simulated_pass_s() -> float:
    """The time that it takes to simulate one pass of the lab's guide, read every millimetre."""
    settings = RigSettings.model_validate({"mock": True, "physics": {"preset": "lab"}})
    with open_rig(settings, simulated=True) as rig:
        rig.home()
        began = time.monotonic()
        list(rig.scan(10.0, 0.1, 0.001, 0.2))
        return time.monotonic() - began


def cpu_s(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def main() -> None:
    settings = RigSettings.model_validate({"mock": True, "physics": {"scatter_db": 0}})
    rows = []
    began = time.monotonic()
    with open_rig(settings) as rig:
        assert rig.mock
        rows.append(("start the mock and open the rig", f"{time.monotonic() - began:.2f} s", ""))
        [process] = psutil.Process().children()
        errors = sweep_errors_db(rig)
        rows.append(
            (f"home, and sweep {STOPS} stops", f"{rig.stopwatch.elapsed_s:.1f} s", "about 5 s")
        )
        figure = f"{np.mean(errors):+.3f} dB bias, {np.std(errors):.3f} dB sd"
        rows.append(("reading less truth, with no scatter", figure, "each under 0.1 dB"))

        before = cpu_s(process)
        time.sleep(3)
        rows.append(("mock's CPU at rest", f"{(cpu_s(process) - before) / 3:.1%}", "under 2%"))

        rig.move_to(5.0)
        before, began = cpu_s(process), time.monotonic()
        for seconds, late in upload_errors_ms(rig.mock, settings.names).items():
            figure = f"median {np.median(late):.1f} ms, worst {max(late):.1f} ms"
            rows.append(
                (f"12 uploads of {seconds} s at once, late by", figure, "median under 5 ms")
            )
        share = (cpu_s(process) - before) / (time.monotonic() - began)
        rows.append(("mock's CPU while they upload", f"{share:.1%}", "under 10%"))
        rows.append(("mock's memory", f"{process.memory_info().rss / 2**20:.0f} MiB", ""))

    began = time.monotonic()
    errors = sweep_errors_db(open_rig(settings, simulated=True))
    rows.append(("the same sweep, simulated", f"{1000 * (time.monotonic() - began):.0f} ms", ""))
    figure = f"{np.mean(errors):+.3f} dB bias, {np.std(errors):.3f} dB sd"
    rows.append(("its reading less truth", figure, "as on the wire"))
    figure = f"{1000 * simulated_pass_s():.0f} ms"
    rows.append(("a 10 m pass of the lab, simulated", figure, "under 150 ms"))
    for what, figure, target in [("", "measured", "target"), *rows]:
        print(f"{what:42}{figure:34}{target}")


if __name__ == "__main__":
    main()
