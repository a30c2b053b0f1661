"""The commands that a mock rig takes, in this process or over its control socket."""

from functools import partial
from typing import Any, Protocol

import numpy as np

from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab._sockets import is_loopback, split_address
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import Fault
from pinchlab.mocks.uplink import UplinkRelay


class ControlledCarriage(Protocol):
    """What `Control` needs of a carriage. `MockCarriage` and `Simulation` both provide it."""

    @property
    def true_position_m(self) -> float: ...

    def clear_faults(self) -> None: ...

    def keep_real_time(self, real: bool) -> None: ...


class Control:
    """Carries out commands on a mock rig. Each name in `COMMANDS` is one of its methods."""

    COMMANDS = (
        "physics",
        "now",
        "inject",
        "clear_faults",
        "set_clock",
        "keep_real_time",
        "open_uplink",
        "transmitter_port",
    )

    def __init__(
        self, scene: Scene, carriage: ControlledCarriage, transmitter_port: int | None = None
    ) -> None:
        self._transmitter_port = transmitter_port
        self._scene = scene
        self._carriage = carriage
        self._uplink: UplinkRelay | None = None

    def ask(self, command: str, **arguments: Any) -> Any:
        if command not in self.COMMANDS:
            raise InputError(f"the mock has no command {command!r:.60}")
        return getattr(self, command)(**arguments)

    def physics(self) -> dict[str, Any]:
        return self._scene.world.settings.model_dump(mode="json")

    def now(self) -> tuple[float, list[float], list[float]]:
        """Return the carriage's true position, and each client's loss and move from faults."""
        scene = self._scene
        return self._carriage.true_position_m, scene.loss_db().tolist(), scene.moved_m().tolist()

    def inject(self, fault: dict[str, Any]) -> None:
        self._scene.inject(validate(fault, Fault, "fault"))

    def clear_faults(self) -> None:
        self._scene.clear()
        self._carriage.clear_faults()

    def set_clock(self, t_s: float) -> float:
        return self._scene.set_clock(float(t_s))

    def keep_real_time(self, real: bool) -> None:
        self._carriage.keep_real_time(bool(real))

    def transmitter_port(self) -> int | None:
        """Return the port that mock transmitters connect to."""
        return self._transmitter_port

    def open_uplink(self, server: str, links: dict[str, Any], shared: bool) -> dict[str, str]:
        """Start a relay to `server` for each client, and return the relays' addresses.

        Each of `links` is the name of one of the mock's clients, or a table [x_m, snr_db].
        """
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
        self._uplink = UplinkRelay((host, int(port)), rates, self._scene.world.overhead_s, shared)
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
