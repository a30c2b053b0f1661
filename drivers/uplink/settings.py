"""The settings of a transmitter.

They come only from the user of its own host, never from a server or a rig file.
"""

from typing import Annotated, Self

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from pinchlab._plugins import built_in_or_import_path
from pinchlab._settings import Settings
from pinchlab._sockets import is_loopback, split_address
from pinchlab.drivers.radio.converter import Converter
from pinchlab.drivers.radio.settings import Hertz, Kind, Timeout, kind_of, soapy_arguments

_KINDS_BY_KEY: dict[str, tuple[Kind, ...]] = {
    "carrier_hz": ("soapy", "plugin"),
    "gain_db": ("soapy", "plugin"),
    "device_rate_hz": ("soapy",),
    "filter_hz": ("soapy",),
    "channel": ("soapy",),
    "antenna": ("soapy",),
    "pad_samples": ("gnuradio",),
    "options": ("plugin",),
}
_KIND_NAMES = {
    "soapy": "a SoapySDR device",
    "plugin": "a plug-in",
    "gnuradio": "a flowgraph, which sets its own frequency and gain",
}


class TransmitterSettings(Settings):
    """The device to transmit through, its tuning, and the client's pilot tone."""

    sink: str = Field(min_length=1, max_length=4096)
    sample_rate_hz: Annotated[float, Field(ge=1e4, le=1e8)]
    carrier_hz: Hertz | None = None
    gain_db: float | None = None
    tone_hz: float | None = None
    timeout_s: Timeout = 5.0
    device_rate_hz: Hertz | None = None
    converter: Converter | None = None
    filter_hz: Hertz | None = None
    channel: Annotated[int, Field(ge=0, le=255)] | None = None
    antenna: str | None = None
    pad_samples: Annotated[int, Field(ge=0, le=2**22)] | None = None
    options: dict[str, JsonValue] | None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.sink)

    @field_validator("sink")
    @classmethod
    def _check_sink(cls, sink: str, info: ValidationInfo) -> str:
        kind = kind_of(sink)
        if kind == "plugin":
            return str(built_in_or_import_path().func(sink, info))  # type: ignore[call-arg]
        if kind == "gnuradio":
            if not is_loopback(sink) or split_address(sink)[1] in ("*", "0"):
                raise ValueError("a flowgraph must be on this host: give tcp://127.0.0.1:PORT")
        elif kind != "soapy" or not soapy_arguments(sink).get("driver"):
            raise ValueError(
                f"{sink!r} is not one of: driver=NAME (SoapySDR), tcp://127.0.0.1:PORT "
                "(GNU Radio), file.py:name (a plug-in)"
            )
        return sink

    @model_validator(mode="after")
    def _check_keys_suit_sink(self) -> Self:
        for key, kinds in _KINDS_BY_KEY.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise ValueError(f"{key} does not apply to {_KIND_NAMES[self.kind]}")
        if self.kind != "gnuradio" and None in (self.carrier_hz, self.gain_db):
            raise ValueError(
                "nothing is transmitted without carrier_hz and gain_db: "
                "give a frequency and a gain at which you are allowed to send"
            )
        if self.converter:
            self.converter.check_carrier(self.carrier_hz)
        if self.tone_hz is not None and abs(self.tone_hz) >= self.sample_rate_hz / 2:
            raise ValueError("tone_hz counts from the carrier, within half the sample rate")
        return self
