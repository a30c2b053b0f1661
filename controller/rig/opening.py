"""Opening a rig, and starting its mock first where it has one. Nothing here moves the carriage."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from pinchlab._errors import HardwareError, InputError, check_cancel
from pinchlab.controller.rig.links import Curve, stated_curves
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.rig.simulated import SimulatedRig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.geometry import check_target
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.handle import MockHandle
from pinchlab.mocks.process import MockControl, MockProcess

if TYPE_CHECKING:
    from pinchlab.drivers.carriage.carriage import Carriage


def open_rig(
    settings: RigSettings,
    *,
    cancel: Event | None = None,
    serial_log: Path | None = None,
    simulated: bool = False,
) -> Rig:
    """Returns once the carriage has answered and every radio in use has been heard."""
    known: dict[str, str | Curve] = {**stated_curves(settings), **settings.mock_links}
    links = {name: known[name] for name in settings.names if name in known}
    if simulated:
        if not settings.physics:
            raise InputError("only a mock rig, with its physics, can be simulated")
        return SimulatedRig(settings, links, cancel)
    if not settings.carriage and settings.tones:
        raise InputError("the rig has radio clients but no `carriage:` to move the antenna")

    from pinchlab.drivers.carriage.carriage import open_carriage
    from pinchlab.drivers.radio.bank import RadioBank

    with ExitStack() as stack:
        live = stack.enter_context(started(settings))
        check_cancel(cancel)
        length_m = live.waveguide.length_m
        carriage = (
            stack.enter_context(
                open_carriage(live.carriage, length_m, cancel=cancel, log_path=serial_log)
            )
            if live.carriage
            else _NotionalCarriage(length_m)
        )
        radios = mock = None
        if live.tones:
            radios = stack.enter_context(RadioBank(live.radios_in_use, live.tones, cancel))
            radios.read(cancel)
        if live.physics and live.mock_address:
            control = stack.enter_context(closing(MockControl(live.mock_address)))
            control.check_physics(live.physics)
            mock = MockHandle(live.physics, control, links)
        return Rig(settings, carriage, radios, mock, stack.pop_all(), cancel)


@contextmanager
def open_rig_carriage(settings: RigSettings, cancel: Event | None = None) -> Iterator["Carriage"]:
    """The carriage alone, whatever state the radios are in."""
    from pinchlab.drivers.carriage.carriage import open_carriage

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
        carriage = settings.carriage.model_copy(update={"port": live.port})
        yield settings.model_copy(
            update={"mock_address": live.address, "carriage": carriage, "radios": radios}
        )


class _NotionalCarriage:
    """For offline work, where every link is a curve or a geometry and nothing is measured."""

    def __init__(self, length_m: float) -> None:
        self.allowed = ((0.0, length_m),)
        self.position_m: float | None = None

    def home(self) -> None:
        self.position_m = 0.0

    def move_to(self, x_m: float) -> float:
        check_target(CarriageSettings(port="none"), self.allowed, x_m)
        if self.position_m is None:
            raise HardwareError("the carriage must be homed before it moves")
        self.position_m = float(x_m)
        return self.position_m

    def latch(self, fault: str) -> None:
        self.position_m = None

    def describe(self) -> dict[str, Any]:
        return {"driver": "notional"}
