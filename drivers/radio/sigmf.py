"""Opens SigMF recordings.

Only the keys that affect the samples are read, because real files often fail strict checks.
"""

import json
import re
import tarfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from pinchlab._errors import InputError
from pinchlab._files import read_text
from pinchlab._settings import validate
from pinchlab.drivers.radio.recording import Recording, refuse_packed_files, size_of
from pinchlab.drivers.radio.settings import Hertz

MAX_METADATA_BYTES = 64 * 2**20

_KNOWN_EXTENSIONS = ("core", "sdrangel")

_Count = Annotated[int, Field(ge=0, lt=2**64)]


class _Section(BaseModel):
    """A part of the metadata. Keys that are not listed are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Extension(_Section):
    """An entry of `core:extensions`."""

    name: str
    optional: bool = True


class _Global(_Section):
    """The metadata's `global` object."""

    datatype: str = Field(alias="core:datatype")
    sample_rate: Hertz | None = Field(None, alias="core:sample_rate")
    channels: int = Field(1, alias="core:num_channels")
    dataset: str | None = Field(None, alias="core:dataset", pattern=r"^[^/\\\x00.][^/\\\x00]*$")
    trailing_bytes: _Count = Field(0, alias="core:trailing_bytes")
    offset: _Count = Field(0, alias="core:offset")
    extensions: list[_Extension] | None = Field(None, alias="core:extensions")
    sdrangel_bits: int | None = Field(None, alias="sdrangel:rx_bits", ge=8, le=32)

    @field_validator("extensions", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        """Accept the form before SigMF 1.0, which maps a name to a version or "optional"."""
        if not isinstance(given, dict):
            return given
        return [{"name": name, "optional": need == "optional"} for name, need in given.items()]


class _Capture(_Section):
    """An entry of `captures`, which describes the samples from `start` on."""

    start: _Count = Field(0, alias="core:sample_start")
    global_index: _Count | None = Field(None, alias="core:global_index")
    datetime: Any = Field(None, alias="core:datetime")
    frequency: float | None = Field(None, alias="core:frequency")
    header_bytes: _Count = Field(0, alias="core:header_bytes")
    sdrangel_rate: float | None = Field(None, alias="sdrangel:sample_rate")

    @property
    def unrecorded(self) -> int:
        """How many of the receiver's samples before this capture are not in the file."""
        return 0 if self.global_index is None else self.global_index - self.start

    def follows(self, earlier: "_Capture") -> bool:
        """Return whether this capture continues the earlier one without a gap."""
        # Recorders that count no samples mark a pause or an overflow with a new time.
        restamped = self.global_index is None and self.datetime not in (None, earlier.datetime)
        return self.unrecorded == earlier.unrecorded and not restamped


class _Metadata(_Section):
    """A whole .sigmf-meta file."""

    top: _Global = Field(alias="global")
    captures: list[_Capture] = []


def open_sigmf(path: Path) -> Recording:
    """Open a recording, given its metadata file, its data file or a .sigmf archive."""
    refuse_packed_files(path)
    if path.suffix.lower() == ".sigmf":
        return _open_archive(path)
    meta_path = path.with_suffix(".sigmf-meta")
    metadata = _parse(read_text(meta_path, MAX_METADATA_BYTES), meta_path)
    data = path.with_name(metadata.top.dataset or path.with_suffix(".sigmf-data").name)
    return _with_metadata(Recording(data, size_of(data)), metadata)


def _open_archive(path: Path) -> Recording:
    size_of(path)
    try:
        with tarfile.open(path, "r:") as archive:
            metas, datas = (
                [item for item in archive if item.isreg() and item.name.endswith(suffix)]
                for suffix in (".sigmf-meta", ".sigmf-data")
            )
            if len(metas) != 1 or len(datas) != 1:
                raise InputError("the archive must hold exactly one recording")
            file = archive.extractfile(metas[0])
            assert file
            metadata = _parse(file.read(MAX_METADATA_BYTES), Path(metas[0].name))
    except tarfile.TarError as error:
        raise InputError(f"not a whole, uncompressed SigMF archive ({error})") from error
    return _with_metadata(Recording(path, datas[0].size, datas[0].offset_data), metadata)


def _parse(text: str | bytes, path: Path) -> _Metadata:
    try:
        given: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not JSON: {error}") from error
    return validate(given, _Metadata, path.name)


def _with_metadata(data: Recording, metadata: _Metadata) -> Recording:
    """Apply the metadata's sample format, rate, start and gaps to the raw data."""
    top, captures = metadata.top, metadata.captures or [_Capture()]
    _check_readable(top, captures)
    data = _with_datatype(data, top)
    first = captures[0]
    # Indices count from core:offset, unless the writer plainly counted from the file's start.
    undescribed = first.start - top.offset if first.start >= top.offset else first.start
    skipped_bytes = first.header_bytes + undescribed * data.sample_bytes
    size_bytes = max(data.size_bytes - skipped_bytes - top.trailing_bytes, 0)
    if undescribed and not size_bytes:
        raise InputError(f"captures.0.core:sample_start is {first.start:,}, past the last sample")
    return replace(
        data,
        start_byte=data.start_byte + skipped_bytes,
        size_bytes=size_bytes,
        sample_rate_hz=top.sample_rate,
        gaps=tuple(
            later.start - first.start
            for earlier, later in pairwise(captures)
            if not later.follows(earlier)
        ),
    )


def _check_readable(top: _Global, captures: list[_Capture]) -> None:
    for extension in top.extensions or ():
        if not extension.optional and extension.name not in _KNOWN_EXTENSIONS:
            raise InputError(
                f"core:extensions requires {extension.name!r:.60}, which pinchlab does not know; "
                "if it does not change what the samples mean, mark it as optional"
            )
    if top.channels != 1:
        raise InputError(f"core:num_channels is {top.channels}; only one channel can be read")
    if len({capture.frequency for capture in captures} - {None}) > 1:
        raise InputError("its captures differ in core:frequency, so the tone would move")
    if len({capture.sdrangel_rate for capture in captures} - {None}) > 1:
        raise InputError("its captures differ in sdrangel:sample_rate, so the tone would move")
    for number, (earlier, later) in enumerate(pairwise(captures), 1):
        if later.header_bytes:
            raise InputError("core:header_bytes can be read only in the first capture")
        if "start" not in later.model_fields_set and not later.follows(earlier):
            raise InputError(f"captures.{number} follows a gap, but has no core:sample_start")
        if later.start < earlier.start:
            raise InputError(
                f"captures.{number}.core:sample_start is {later.start:,}, after one of "
                f"{earlier.start:,}; captures must be in order"
            )


def _with_datatype(data: Recording, top: _Global) -> Recording:
    # One byte has no order, so an 8-bit type may state one or not.
    match = re.fullmatch(
        r"c([iu]8(?=$|_)|(?:[iu]16|[iuf]32|f64)(?=_))(?:_([lb])e)?", top.datatype.lower()
    )
    if not match:
        raise InputError(
            f"core:datatype is {top.datatype!r:.60}; a complex type is needed, such as cf32_le"
        )
    kind, bits = match[1][0], int(match[1][1:])
    # SDRangel keeps 24-bit samples in 32-bit integers.
    scale = 1.0 if kind == "f" else 2.0 ** (min(top.sdrangel_bits or bits, bits) - 1)
    return replace(
        data,
        component=f"{'>' if match[2] == 'b' else '<'}{kind}{bits // 8}",
        zero=scale - 0.5 if kind == "u" else 0.0,
        full_scale=scale,
    )
