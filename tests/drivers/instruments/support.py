from contextlib import closing, contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from types import SimpleNamespace
from unittest import mock

import pyvisa
import yaml

from pinchlab.controller.cli import keyboard
from pinchlab.drivers.instruments.live import LiveInstrument
from pinchlab.drivers.instruments.settings import InstrumentSettings
from pinchlab.mocks.instrument import MockInstrument
from pinchlab.mocks.physics import World
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import MockSettings
from tests.drivers.commands import run_here

QUIET_BENCH = {"preset": "bench", "scatter_db": 0.02, "carriage": {"time_scale": 1000}}
PHYSICS = {"preset": "bench", "scatter_db": 0, "reflection_db": 8, "loss_db_per_m": 1.3}
STOPPED_METER = {"*IDN?": "Acme,PM1", "*CLS": None, "SYST:ERR?": '+0,"No error"', "INIT:CONT?": "0"}


def mock_bench(model, clients=3, **changes):
    """A mock's scene, with the antenna's position in `x_m` and the true levels from `truth`."""
    physics = MockSettings(instrument=model, clients=clients, **PHYSICS | changes)
    bench = SimpleNamespace(x_m=0.2, scene=Scene(World(physics), print), asked=physics.questions)
    bench.truth = lambda ripple: bench.scene.world.snr_db(bench.x_m, ripple)[0] + physics.noise_db
    return bench


@contextmanager
def mock_instrument(model, clients=3, **changes):
    """A bench whose instrument is at `address`. `panel` is another user's connection to it."""
    bench = mock_bench(model, clients, **changes)
    with closing(MockInstrument(bench.scene, lambda: bench.x_m)) as instrument:
        bench.address = instrument.address
        ends = {"read_termination": "\n", "write_termination": "\n", "timeout": 60_000}
        with pyvisa.ResourceManager("@py").open_resource(bench.address, **ends) as bench.panel:
            yield bench


def set_by_hand(bench, *commands):
    for command in commands:
        bench.panel.write(command)
    assert bench.panel.query("SYST:ERR?") == '+0,"No error"'


def levels(instrument):
    return [reading.snr_db for reading in instrument.read().values()]


@contextmanager
def scripted(answer, fixed=STOPPED_METER, end=b"\n"):
    """A meter on loopback. `fixed`, or else `answer(line)`, gives the reply, or None."""

    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for line in self.rfile:
                    line = line.decode().rstrip("\n")
                    if (text := fixed[line] if line in fixed else answer(line)) is not None:
                        self.wfile.write(text.encode("latin-1") + end)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        finally:
            server.shutdown()


@contextmanager
def opened(address, questions, **keys):
    instrument = LiveInstrument("it", InstrumentSettings(address=address, **keys), questions)
    try:
        yield instrument
    finally:
        instrument.close()


def saved(path, keys):
    path.write_text(yaml.safe_dump(keys))
    return path


def typing(text, *arguments, status=0):
    """Run a command whose user types `text`, and then closes the input."""
    with mock.patch.object(keyboard, "typed", return_value=iter([text])):
        return run_here(*arguments, status=status)
