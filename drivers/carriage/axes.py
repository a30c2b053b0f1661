"""Opens the axis that a rig file's `driver:` names: Grbl, Zaber or a plug-in."""

from contextlib import suppress
from threading import Event

from pinchlab._errors import HardwareError, InputError
from pinchlab._plugins import load_object
from pinchlab.drivers.carriage.grbl import GrblAxis
from pinchlab.drivers.carriage.ports import SerialLog
from pinchlab.drivers.carriage.protocol import Axis
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.carriage.zaber import ZaberAxis

_MEMBERS = [*Axis.__annotations__, *(name for name in vars(Axis) if not name.startswith("_"))]


def open_axis(port: str, settings: CarriageSettings, log: SerialLog, cancel: Event) -> Axis:
    """Connect to the axis without moving it. A plug-in is checked against `Axis`."""
    if settings.driver == "grbl":
        return GrblAxis(port, settings, log, cancel)
    if settings.driver == "zaber":
        return ZaberAxis(port, settings, log)
    factory = load_object(settings.driver)
    try:
        axis: Axis = factory(port, **settings.options)
    except Exception as error:
        raise HardwareError(f"{settings.driver} cannot open {port}: {error!r}") from error
    if problem := _plug_in_problem(axis, settings):
        with suppress(Exception):
            axis.close()
        raise InputError(f"{settings.driver} is not a carriage plug-in: {problem}")
    return axis


def _plug_in_problem(axis: Axis, settings: CarriageSettings) -> str | None:
    """Say what keeps a plug-in from serving as an axis, or return None if nothing does."""
    needed = [*_MEMBERS, "zero"] if settings.homing == "by_hand" else _MEMBERS
    if missing := [name for name in needed if not hasattr(axis, name)]:
        return f"it lacks {', '.join(missing)}"
    with suppress(TypeError, ValueError):
        switch_m, far_m = axis.travel_m
        if switch_m <= 0 < far_m and axis.tolerance_m > 0:
            return None
    return "travel_m must be a pair such as (0.0, 1.5), and tolerance_m a positive number"
