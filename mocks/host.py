"""The mock rig's own process: the carriage, the radios, the uplink and a control socket.

It reads its settings as one line of JSON, answers with one line that says where its devices are,
and runs until its standard input closes.
"""

import json
import sys
from contextlib import ExitStack, closing, suppress
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import zmq

from pinchlab._children import watch_parent
from pinchlab._errors import InputError, PinchlabError
from pinchlab._settings import validate
from pinchlab._sockets import is_loopback, split_address
from pinchlab.mocks.carriage.device import MockCarriage
from pinchlab.mocks.physics import World
from pinchlab.mocks.radios import MockRadios
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import Fault, MockSettings
from pinchlab.mocks.uplink import Uplink

_TICK_MS = 50
_MAX_REQUEST_BYTES = 64 * 2**20


class _Control:
    """Each method named in COMMANDS answers the request of that name."""

    COMMANDS = ("physics", "now", "inject", "clear_faults", "set_clock", "open_uplink")

    def __init__(self, scene: Scene, carriage: MockCarriage) -> None:
        self._scene = scene
        self._carriage = carriage
        self._uplink: Uplink | None = None

    def answer(self, request: bytes) -> dict[str, Any]:
        try:
            command, arguments = json.loads(request)
            if command not in self.COMMANDS:
                raise InputError(f"the mock has no command {command!r:.60}")
            return {"result": getattr(self, command)(**arguments)}
        except (PinchlabError, OSError, ValueError, TypeError, LookupError) as error:
            return {"error": str(error)}

    def physics(self) -> dict[str, Any]:
        return self._scene.world.settings.model_dump(mode="json")

    def now(self) -> tuple[float, list[float]]:
        return self._carriage.true_position_m, self._scene.loss_db().tolist()

    def inject(self, fault: dict[str, Any]) -> None:
        self._scene.inject(validate(fault, Fault, "fault"))

    def clear_faults(self) -> None:
        self._scene.clear()
        self._carriage.clear_faults()

    def set_clock(self, t_s: float) -> None:
        self._scene.set_clock(float(t_s))

    def open_uplink(self, server: str, links: dict[str, Any]) -> dict[str, str]:
        """A link is the name of one of the mock's clients, or a table [x_m, snr_db]."""
        host, port = split_address(server)
        if host not in ("*", "0.0.0.0") and not is_loopback(server):
            raise InputError(f"the mock uplink relays to this host's loopback only, not {server}")
        host = "127.0.0.1" if host in ("*", "0.0.0.0", "localhost") else host.strip("[]")
        columns = self._scene.world.columns
        rates = {
            client: partial(self._rate_bps, columns[link])
            if isinstance(link, str)
            else partial(self._table_rate_bps, *np.array(link, dtype=float))
            for client, link in links.items()
        }
        self.close_uplink()
        self._uplink = Uplink((host, int(port)), rates, self._scene.world.overhead_s)
        return self._uplink.addresses

    def close_uplink(self) -> None:
        if self._uplink:
            self._uplink.close()
            self._uplink = None

    def _rate_bps(self, column: int) -> float:
        snr_db = self._scene.snr_db(self._carriage.true_position_m)[column]
        return self._scene.world.rate_bps(snr_db)

    def _table_rate_bps(self, x_m: Any, snr_db: Any) -> float:
        return self._scene.world.rate_bps(np.interp(self._carriage.true_position_m, x_m, snr_db))


def serve(settings: MockSettings, closing_down: Event) -> None:
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        world = World(settings)
        scene = Scene(world, lambda kind: carriage.inject(kind))
        carriage: MockCarriage = stack.enter_context(
            MockCarriage(settings.carriage, world.length_m, settings.seed, on_move=scene.begin_move)
        )
        radios = stack.enter_context(
            closing(MockRadios(context, scene, lambda: carriage.true_position_m))
        )
        control = _Control(scene, carriage)
        stack.callback(control.close_uplink)
        socket = stack.enter_context(context.socket(zmq.REP))
        socket.linger, socket.maxmsgsize = 0, _MAX_REQUEST_BYTES
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        scene.tick()
        port = carriage.driver_settings()["port"]
        print(
            json.dumps({"address": address, "port": port, "radios": radios.addresses}), flush=True
        )
        while not closing_down.is_set():
            if socket.poll(_TICK_MS):
                socket.send_json(control.answer(socket.recv_multipart()[0]))
            scene.tick()


def _allow_many_files() -> None:
    """A relay holds three for each client, and many systems start a process with 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def main() -> None:
    if not (line := sys.stdin.buffer.readline()):
        return
    _allow_many_files()
    closing_down = Event()
    watch_parent(closing_down.set)
    try:
        serve(MockSettings.model_validate_json(line), closing_down)
    except BrokenPipeError:
        pass
    except (PinchlabError, OSError, zmq.ZMQError) as error:
        print(json.dumps({"error": str(error)}), flush=True)


if __name__ == "__main__":
    main()
