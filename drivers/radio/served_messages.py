"""The messages between `pinchlab radio serve` and its client, which are JSON."""

import json
import math
from dataclasses import asdict
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from pinchlab._errors import HardwareError, InputError
from pinchlab._settings import NonNegative, Positive, Settings, validate
from pinchlab._warnings.readings import ReadingWarning
from pinchlab.drivers.radio.reading import SnrReading
from pinchlab.drivers.radio.settings import MAX_TONES, DiscardCount, Hertz, SampleCount, Timeout
from pinchlab.drivers.radio.tracking import ToneReadings

PROTOCOL_VERSION = 3
MAX_MESSAGE_BYTES = 2**20
PEER_KEYS = {"samples", "discard", "timeout_s", "max_offset_hz", "noise_bandwidth_hz"}
"""The settings that a client may choose. The source, gain and frequency are the host's alone."""

_DECIMALS = 3
_WARNINGS_BY_CODE = {kind.code: kind for kind in ReadingWarning.__subclasses__()}


class VersionsDiffer(HardwareError):
    """The other side speaks another version of the protocol."""


class SentWarning(Settings):
    """A warning's code and its facts."""

    code: str
    values: dict[str, JsonValue]

    @classmethod
    def of(cls, warning: ReadingWarning) -> Self:
        return cls(code=warning.code, values=asdict(warning) | {"clients": list(warning.clients)})

    def as_warning(self) -> ReadingWarning:
        try:
            return TypeAdapter(_WARNINGS_BY_CODE[self.code]).validate_python(self.values)
        except (KeyError, ValidationError):
            raise HardwareError(
                f"its reading has a warning that this pinchlab cannot read ({self.code!r:.60}); "
                "install the same release on both hosts"
            ) from None


class SentReading(Settings):
    """The fields of an `SnrReading`."""

    snr_db: float
    noise_bandwidth_hz: float | None
    status: Literal["ok", "no_signal", "clipped"] = "ok"
    sd_db: float | None = None
    signal_dbfs: float | None = None
    noise_dbfs: float | None = None
    tone_hz: float | None = None
    warnings: tuple[SentWarning, ...] = ()

    @classmethod
    def of(cls, reading: SnrReading) -> Self:
        return cls(**vars(reading) | {"warnings": tuple(map(SentWarning.of, reading.warnings))})

    def as_reading(self) -> SnrReading:
        warnings = tuple(warning.as_warning() for warning in self.warnings)
        return SnrReading(**self.model_dump(exclude={"warnings"}), warnings=warnings)


class SentToneReadings(Settings):
    """The fields of a `ToneReadings`, with times by the host's clock and null for NaN."""

    t_s: list[float]
    snr_db: list[list[float | None]]
    floor_db: float
    noise_bandwidth_hz: Hertz
    shortest_s: Positive
    warnings: tuple[tuple[float, SentWarning], ...] = ()

    @classmethod
    def of(cls, readings: ToneReadings) -> Self:
        rows = readings.snr_db.round(_DECIMALS).tolist()
        return cls(
            t_s=readings.t_s.round(6).tolist(),
            snr_db=[[None if math.isnan(db) else db for db in row] for row in rows],
            floor_db=float(np.round(readings.floor_db, _DECIMALS)),
            noise_bandwidth_hz=readings.noise_bandwidth_hz,
            shortest_s=readings.shortest_s,
            warnings=tuple((hz, SentWarning.of(warning)) for hz, warning in readings.warnings),
        )

    def as_readings(self, tones: int, host_ahead_s: float) -> ToneReadings:
        """Return the readings of so many tones, by a clock that the host's is ahead of."""
        if [len(row) for row in self.snr_db] != [tones] * len(self.t_s):
            raise HardwareError(f"its readings are not {len(self.t_s)} rows of {tones} tones")
        return ToneReadings(
            np.array(self.t_s) - host_ahead_s,
            np.array(self.snr_db, dtype=float).reshape(-1, tones),
            self.floor_db,
            self.noise_bandwidth_hz,
            self.shortest_s,
            tuple((hz, warning.as_warning()) for hz, warning in self.warnings),
        )


class Request(Settings):
    """What a client asks of the host.

    `read` asks for one reading of the tones or, with none, only for the radio's description.
    `track` starts a reading every `reading_s`, which `fetch` collects and `stop` ends.
    """

    protocol: int = PROTOCOL_VERSION
    action: Literal["read", "track", "fetch", "stop"] = "read"
    scan: str = Field("", max_length=64)
    """A name that the client gives its tracking, so that no other client takes its readings."""
    reading_s: NonNegative = 0.0
    tones_hz: list[float] = Field([], max_length=MAX_TONES)
    samples: SampleCount | None = None
    discard: DiscardCount | None = None
    timeout_s: Timeout | None = None
    max_offset_hz: Hertz | None = None
    noise_bandwidth_hz: Hertz | None = None


class Reply(Settings):
    """The host's answer to a request, or else an error."""

    protocol: int = PROTOCOL_VERSION
    error: str | None = None
    exit_status: Literal[1, 2] = 1
    sample_rate_hz: Hertz | None = None
    samples: int = 0
    longest_s: NonNegative = 0.0
    device: dict[str, JsonValue] = Field(default_factory=dict)
    readings: tuple[SentReading, ...] = ()
    tracked: SentToneReadings | None = None
    more: bool = False
    """Whether tracked readings are waiting that did not fit in this reply."""
    received_s: float = 0.0
    sent_s: float = 0.0
    """When the request came and when this reply left, by the host's clock."""


_Message = TypeVar("_Message", Request, Reply)


def parse(frames: list[bytes], kind: type[_Message], place: str) -> _Message:
    """Read a message, and raise if it is malformed or of another version."""
    try:
        given: Any = json.loads(b"".join(frames))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not JSON") from error
    if isinstance(given, dict) and given.get("protocol") != PROTOCOL_VERSION:
        raise VersionsDiffer(
            "the controller and the radio's host run different releases of pinchlab; upgrade both "
            "to the same one"
        )
    return validate(given, kind, place)
