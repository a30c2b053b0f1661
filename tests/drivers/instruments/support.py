from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from unittest import mock

import yaml

from pinchlab.controller.cli import keyboard
from pinchlab.drivers.instruments.live import LiveInstrument
from pinchlab.drivers.instruments.settings import InstrumentSettings
from tests.drivers.commands import run_here

QUIET_BENCH = {"preset": "bench", "scatter_db": 0.02, "carriage": {"time_scale": 1000}}


@contextmanager
def scripted(answer):
    """A meter on loopback. `answer(line)` gives the text to send back, or None."""

    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for line in self.rfile:
                    line = line.decode().rstrip("\n")
                    if (text := "Acme,PM1" if line == "*IDN?" else answer(line)) is not None:
                        self.wfile.write(text.encode("latin-1") + b"\n")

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
