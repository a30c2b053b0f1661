"""A Grbl carriage known only by its port, before there is a rig file."""

import math
from threading import Event

from pinchlab._settings import validate
from pinchlab.drivers.carriage.carriage import Carriage, open_carriage
from pinchlab.drivers.carriage.grbl import GrblAxis
from pinchlab.drivers.carriage.grbl_checks import scale_findings
from pinchlab.drivers.carriage.settings import CarriageSettings

NOTICE = (
    "with --port no keep-out zone applies: x = 0 is the home position, and the travel is the "
    "firmware's"
)


def open_port_carriage(port: str, cancel: Event | None = None) -> Carriage:
    settings = validate({"port": port}, CarriageSettings, "--port")
    return open_carriage(settings, math.inf, cancel=cancel)


def cautions(carriage: Carriage) -> list[str]:
    """What to know before the first move, since `doctor` needs a rig file."""
    assert isinstance(carriage.axis, GrblAxis)
    return [f"{found.message}; {found.remedy}" for found in scale_findings(carriage.axis.setup)]
