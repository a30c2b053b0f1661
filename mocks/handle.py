"""What a test, or the virtual clock, may do with a mock rig: read its truth, and break it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import Fault, MockSettings

Curve = Callable[[Floats], Floats]
"""SNR in the link's bandwidth, by position."""

_TABLE_POINTS = 1001


class Backend(Protocol):
    """A mock in its own process, or one simulated in this."""

    def now(self) -> tuple[float, Floats]:
        """The carriage's true position, and what faults take from each client's SNR."""

    def inject(self, fault: Fault) -> None: ...

    def clear_faults(self) -> None: ...

    def set_clock(self, t_s: float) -> None: ...

    def open_uplink(self, server: str, links: dict[str, Any]) -> dict[str, str]: ...


class MockHandle:
    """Each of `links` is heard as one of the mock's own clients, or follows a stated curve."""

    def __init__(
        self, physics: MockSettings, backend: Backend, links: Mapping[str, str | Curve]
    ) -> None:
        self._physics = physics
        self._backend = backend
        self._links = links

    @cached_property
    def world(self) -> World:
        return World(self._physics)

    @property
    def true_position_m(self) -> float:
        return self._backend.now()[0]

    def true_snr_db(self) -> dict[str, float]:
        """Each client's uplink SNR in the link's bandwidth, here and now."""
        return dict(zip(self._links, self.snr_db(self.true_position_m)[0].tolist(), strict=True))

    def snr_db(
        self, x_m: ArrayLike, clients: Sequence[str] | None = None, ripple: bool = True
    ) -> Floats:
        """The truth anywhere on the guide under today's faults, as (positions, clients)."""
        return self._snr_db(x_m, self._backend.now()[1], clients or list(self._links), ripple)

    def upload_s(self, client: str, bits: int) -> float:
        snr_db = self._snr_db(*self._backend.now(), [client], ripple=True)[0, 0]
        return self.world.overhead_s + bits / self.world.rate_bps(snr_db)

    def inject(self, kind: str, **options: Any) -> None:
        """Takes the keys of a fault in a physics file. Clients that share a link share its fate."""
        fault = validate({"kind": kind, **options}, Fault, "inject")
        if fault.clients:
            links = {name: self._links.get(name, name) for name in fault.clients}
            if stated := [name for name, link in links.items() if not isinstance(link, str)]:
                raise InputError(f"inject: {stated[0]} has no radio link for {kind} to act on")
            fault = fault.model_copy(update={"clients": tuple(dict.fromkeys(links.values()))})
        try:
            self._physics.check_targets(fault)
        except ValueError as error:
            raise InputError(f"inject: {error}") from None
        self._backend.inject(fault)

    def clear_faults(self) -> None:
        """Ends every fault, and forgets those still to come."""
        self._backend.clear_faults()

    def set_clock(self, t_s: float) -> None:
        """From now on, faults follow this clock and not real time."""
        self._backend.set_clock(float(t_s))

    def open_uplink(self, server_address: str, clients: Sequence[str]) -> dict[str, str]:
        """An address for each client that leads to the server. It replaces any earlier uplink."""
        x_m = np.linspace(0, self.world.length_m, _TABLE_POINTS)
        links = {
            client: link if isinstance(link, str) else [x_m.tolist(), link(x_m).tolist()]
            for client, link in zip(clients, map(self._link, clients), strict=True)
        }
        return self._backend.open_uplink(server_address, links)

    def _link(self, client: str) -> str | Curve:
        if client not in self._links:
            raise InputError(f"the rig has no client {client!r}")
        return self._links[client]

    def _snr_db(
        self, x_m: ArrayLike, loss_db: Floats, clients: Sequence[str], ripple: bool
    ) -> Floats:
        x = np.asarray(x_m, dtype=np.float64).reshape(-1)
        own_db = self.world.snr_db(x, ripple) - loss_db
        return np.column_stack(
            [
                own_db[:, self.world.columns[link]] if isinstance(link, str) else link(x)
                for link in map(self._link, clients)
            ]
        )
