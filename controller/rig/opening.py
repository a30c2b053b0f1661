"""Opening a rig, and starting its mock first where it has one. Nothing here moves the carriage."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from pinchlab._arrays import Intervals
from pinchlab._errors import HardwareError, InputError, check_cancel
from pinchlab.controller.rig.rig import Positioner, Rig
from pinchlab.controller.rig.room import room_of
from pinchlab.controller.rig.simulated import SimulatedRig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.carriage import Carriage, open_carriage
from pinchlab.drivers.carriage.geometry import check_target
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.instruments.live import LiveInstrument
from pinchlab.drivers.instruments.person import Ask, ManualPositioner, Person
from pinchlab.mocks.handle import Curve, MockHandle
from pinchlab.mocks.process import MockControl, MockProcess


def open_rig(
    settings: RigSettings,
    *,
    cancel: Event | None = None,
    serial_log: Path | None = None,
    simulated: bool = False,
    ask: Ask = input,
) -> Rig:
    """Returns once the carriage has answered and every radio and instrument has been read."""
    channel = room_of(settings).channel
    known: dict[str, str | Curve] = {n: channel.only([n]).snr_db for n in channel.names}
    known |= settings.mock_links
    links = {name: known[name] for name in settings.names if name in known}
    if simulated:
        if not settings.physics:
            raise InputError("only a mock rig, with its physics, can be simulated")
        return SimulatedRig(settings, links, cancel)
    if settings.measured and not (settings.carriage or settings.moved_by == "hand"):
        raise InputError(
            "the rig has clients to measure but no `carriage:` to move the antenna; "
            "if a person moves it, write `moved_by: hand`"
        )

    from pinchlab.drivers.radio.bank import RadioBank

    with ExitStack() as stack:
        live = stack.enter_context(started(settings))
        check_cancel(cancel)
        length_m, person = live.waveguide.length_m, Person(ask) if live.attended else None
        carriage: Positioner = _NotionalCarriage(live.parking)
        if live.carriage:
            carriage = stack.enter_context(
                open_carriage(live.carriage, length_m, cancel=cancel, log_path=serial_log)
            )
        elif person:
            carriage = ManualPositioner(person, live.parking, length_m)
        radios = mock = None
        if live.tones:
            radios = stack.enter_context(RadioBank(live.radios_in_use, live.tones, cancel))
            radios.read(cancel)
        instruments = [
            stack.enter_context(closing(open_instrument(live, name, cancel)))
            for name in live.questions
        ]
        for instrument in instruments:
            instrument.read(cancel)
        if live.physics and live.mock_address:
            control = stack.enter_context(closing(MockControl(live.mock_address)))
            control.check_physics(live.physics)
            mock = MockHandle(live.physics, control.ask, links)
        resources = stack.pop_all()
        return Rig(settings, carriage, radios, mock, resources, cancel, live, instruments, person)


def open_instrument(rig: RigSettings, name: str, cancel: Event | None) -> LiveInstrument:
    return LiveInstrument(name, rig.instruments[name], rig.questions[name], cancel)


@contextmanager
def open_rig_carriage(settings: RigSettings, cancel: Event | None = None) -> Iterator[Carriage]:
    """The carriage alone, whatever state the radios are in."""

    with started(settings) as live:
        if not live.carriage:
            raise InputError("the rig file has no `carriage:` section")
        with open_carriage(live.carriage, live.waveguide.length_m, cancel=cancel) as carriage:
            yield carriage


@contextmanager
def started(settings: RigSettings) -> Iterator[RigSettings]:
    """The rig with live addresses. A mock that is not up runs for as long as this is held."""
    if not settings.physics or settings.mock_address:
        yield settings
        return
    assert settings.carriage
    with closing(MockProcess(settings.physics)) as process:
        live = process.endpoints
        radios = {
            name: radio.model_copy(update={"source": live.radios[name]})
            for name, radio in settings.radios.items()
        }
        instruments = {
            name: instrument.model_copy(update={"address": live.instrument})
            for name, instrument in settings.instruments.items()
        }
        carriage = settings.carriage.model_copy(update={"port": live.port})
        devices = {"carriage": carriage, "radios": radios, "instruments": instruments}
        yield settings.model_copy(update={"mock_address": live.address, **devices})


@dataclass
class _NotionalCarriage:
    """For a rig with no carriage, where every link is a curve or a geometry."""

    allowed: Intervals
    position_m: float | None = None

    def home(self) -> None:
        self.position_m = 0.0

    def move_to(self, x_m: float) -> float:
        x_m = check_target(CarriageSettings(port="none"), self.allowed, x_m)
        if self.position_m is None:
            raise HardwareError("the carriage must be homed before it moves")
        self.position_m = x_m
        return x_m

    def latch(self, fault: str) -> None:
        self.position_m = None

    def describe(self) -> dict[str, Any]:
        return {"driver": "notional"}
