"""An open rig: what moves the pinch and what reads the clients, real, mock or simulated."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Event
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self

from pinchlab._arrays import Intervals
from pinchlab._errors import HardwareError, check_cancel
from pinchlab.controller.rig.glide import Clock, DrivenGlide, Glide
from pinchlab.controller.rig.levels import on_uplink
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.carriage import Carriage
from pinchlab.drivers.carriage.geometry import move_time_s
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.instruments.person import ManualMeter, Person
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.mocks.handle import MockHandle

if TYPE_CHECKING:
    from pinchlab.drivers.uplink.receiver import UplinkReceiver


class Positioner(Protocol):
    @property
    def allowed(self) -> Intervals: ...

    @property
    def position_m(self) -> float | None: ...

    def home(self) -> object: ...

    def move_to(self, x_m: float) -> float: ...

    def latch(self, fault: str) -> None: ...

    def describe(self) -> dict[str, Any]: ...


class Instrument(Protocol):
    def read(self, cancel: Event | None = None) -> dict[str, SnrReading]: ...

    def describe(self) -> dict[str, Any]: ...


class Rig:
    """Made by `open_rig`. Positions are along the guide."""

    def __init__(
        self,
        settings: RigSettings,
        carriage: Positioner,
        radios: Instrument | None,
        mock: MockHandle | None,
        resources: ExitStack,
        cancel: Event | None,
        live: RigSettings | None = None,
        instruments: Sequence[Instrument] = (),
        person: Person | None = None,
    ) -> None:
        self.settings = settings
        self.live = live or settings
        """With the addresses of a mock that was started for it."""
        self.before_reading: Callable[[], None] | None = None
        self.mock = mock
        self.person = person
        self._eye = ManualMeter(person) if person else None
        self._instruments = instruments
        self._carriage = carriage
        self._radios = radios
        self._resources = resources
        self._cancel = cancel
        self._elapsed_s = self._spared_s = 0.0

    @property
    def allowed(self) -> Intervals:
        """Where the carriage can park."""
        return self._carriage.allowed

    @property
    def position_m(self) -> float | None:
        """None until it is homed, and again after a fault."""
        return self._carriage.position_m

    @property
    def has_switch(self) -> bool:
        """Whether homing finds the true position again. On a rig zeroed by hand it cannot."""
        return bool(self.settings.carriage and self.settings.carriage.homing == "switch")

    @property
    def elapsed_s(self) -> float:
        """Time spent moving and reading."""
        return self._elapsed_s

    @property
    def full_scale_s(self) -> float:
        """That time on a real rig: a mock's carriage is faster."""
        return self.elapsed_s + self._spared_s

    def home(self) -> None:
        with self._moving():
            self._carriage.home()

    def move_to(self, x_m: float) -> float:
        """Returns where the carriage is, once it has arrived and settled."""
        with self._moving():
            return self._carriage.move_to(x_m)

    def glide(self, motion: Motion, clock: Clock, real_time: bool) -> Glide:
        """For moves during training. No real carriage can keep up with a virtual clock."""
        if real_time and isinstance(self._carriage, Carriage):
            pace = self.mock.keep_real_time if self.mock else lambda _: None
            return DrivenGlide(self._carriage, clock, pace)
        return Glide(motion, clock, real_time)

    def wait(self, seconds: float) -> None:
        with self._working():
            (self._cancel or Event()).wait(seconds)

    def distrust_position(self, cause: str) -> NoReturn:
        """The radios show that the carriage is not where it says, so it must be homed again."""
        self._carriage.latch(cause)
        raise HardwareError(cause)

    def read_snr(self) -> dict[str, SnrReading]:
        """The uplink SNR of each client on a radio or a live instrument, measured after this call.

        An instrument with no noise reference gives a bare level, with no `noise_bandwidth_hz`.
        """
        with self._working():
            if self.before_reading and self._radios:
                self.before_reading()
            readings = self._radios.read(self._cancel) if self._radios else {}
            for instrument in self._instruments:
                readings |= instrument.read(self._cancel)
        return on_uplink(self.settings, readings)

    def read_by_eye(self, client: str, x_m: float) -> dict[str, SnrReading]:
        """As `read_snr`, for one client whose meter a person reads."""
        unit = self.settings.instrument_of[client].unit
        assert self._eye and unit
        with self._working():
            return on_uplink(self.settings, {client: self._eye.read(client, unit, x_m)})

    def open_listener(self, name: str) -> AbstractContextManager["UplinkReceiver"]:
        """It must rest whenever SNRs are read."""
        from pinchlab.drivers.radio.bank import RadioBank
        from pinchlab.drivers.uplink.receiver import open_uplink_receiver

        lent = self._radios.lend(name) if isinstance(self._radios, RadioBank) else None
        radio = self.live.radios[name]
        return open_uplink_receiver(f"radio {name} ({radio.source})", radio, lent)

    def move_time_s(self, from_m: float, to_m: float) -> float:
        """An estimate, from the rig file."""
        return move_time_s(self.settings.carriage, from_m, to_m) if self.settings.carriage else 0.0

    def describe(self) -> dict[str, Any]:
        return {
            "mock": self.settings.mock,
            "carriage": self._carriage.describe(),
            "radios": self._radios.describe() if self._radios else {},
            "instruments": {n: v for each in self._instruments for n, v in each.describe().items()},
            "links": {client.name: client.link for client in self.settings.clients},
        }

    @property
    def state(self) -> dict[str, Any]:
        """What `restore` needs to go on from here, as JSON's own types."""
        return {"elapsed_s": self._elapsed_s}

    def restore(self, state: dict[str, Any]) -> bool:
        """Whether that has put the carriage back where it was, as only a simulation can."""
        self._elapsed_s = state["elapsed_s"]
        return False

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._resources.__exit__(*error)

    @contextmanager
    def _moving(self) -> Iterator[None]:
        from_m, began_s = self.position_m, self.elapsed_s
        with self._working():
            yield
        if self.mock and from_m is not None and self.position_m is not None:
            stated_s = self.move_time_s(from_m, self.position_m)
            self._spared_s += max(stated_s - (self.elapsed_s - began_s), 0.0)

    @contextmanager
    def _working(self) -> Iterator[None]:
        check_cancel(self._cancel)
        began = time.monotonic()
        try:
            yield
        finally:
            self._elapsed_s += time.monotonic() - began
