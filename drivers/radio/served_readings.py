"""A reading as it crosses the network from `pinchlab radio serve`, in each protocol version."""

from dataclasses import asdict
from typing import Any, Literal

from pydantic import JsonValue, TypeAdapter, ValidationError

from pinchlab._errors import HardwareError
from pinchlab._settings import Settings
from pinchlab._warnings.readings import OlderHostWarning, ReadingWarning
from pinchlab.drivers.radio.reading import SnrReading

_WARNINGS_BY_CODE = {kind.code: kind for kind in ReadingWarning.__subclasses__()}


class _SentWarning(Settings):
    """A warning in version 2 of the protocol: its code and its facts."""

    code: str
    values: dict[str, JsonValue]


class SentReading(Settings):
    """The fields of an `SnrReading`. In version 1 of the protocol, each warning is a text."""

    snr_db: float
    noise_bandwidth_hz: float | None
    status: Literal["ok", "no_signal", "clipped"] = "ok"
    sd_db: float | None = None
    signal_dbfs: float | None = None
    noise_dbfs: float | None = None
    tone_hz: float | None = None
    warnings: tuple[_SentWarning | str, ...] = ()

    def as_reading(self) -> SnrReading:
        warnings = tuple(map(_as_warning, self.warnings))
        return SnrReading(**self.model_dump(exclude={"warnings"}), warnings=warnings)


def as_sent(reading: SnrReading, protocol_version: int) -> dict[str, Any]:
    """Return a reading as JSON's values, for a peer that speaks this version."""
    if protocol_version == 1:
        return reading.as_json()
    warnings = [{"code": each.code, "values": asdict(each)} for each in reading.warnings]
    return reading.as_json() | {"warnings": warnings}


def _as_warning(sent: _SentWarning | str) -> ReadingWarning:
    if isinstance(sent, str):
        return OlderHostWarning(sent)
    try:
        return TypeAdapter(_WARNINGS_BY_CODE[sent.code]).validate_python(sent.values)
    except (KeyError, ValidationError):
        raise HardwareError(
            f"its reading has a warning that this pinchlab cannot read ({sent.code!r:.60}); "
            "install the same release on both hosts"
        ) from None
