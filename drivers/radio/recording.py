"""Raw complex64 files and SigMF recordings, read a slice at a time."""

import json
import re
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from pinchlab._errors import InputError
from pinchlab._files import read_text
from pinchlab._settings import validate
from pinchlab.drivers.radio.protocol import Samples
from pinchlab.drivers.radio.settings import Hertz

MAX_METADATA_BYTES = 64 * 2**20

# Bytes in these formats can pass for complex64, and would give a figure that means nothing.
_OTHER_FORMATS = re.compile(
    r"\.(np[yz]|mat|wav|csv|txt|json|ya?ml|h5|gz|zip|c[siu](8|16|32)|sc(8|16)|[cf]{2}64|c128|f32)"
)


@dataclass(frozen=True)
class Recording:
    path: Path
    size_bytes: int
    start_byte: int = 0
    component: str = "<f4"
    """NumPy's name for the type of I and of Q."""
    zero: float = 0.0
    full_scale: float = 1.0
    sample_rate_hz: float | None = None

    def __len__(self) -> int:
        return self.size_bytes // self._sample_bytes

    def __getitem__(self, part: slice, /) -> Samples:
        start, stop, _ = part.indices(len(self))
        offset = self.start_byte + start * self._sample_bytes
        values = np.fromfile(self.path, self.component, 2 * (stop - start), offset=offset)
        if len(values) < 2 * (stop - start):
            raise InputError("the file ends early")
        with np.errstate(invalid="ignore"):  # Stray bytes hold NaNs that signal when converted.
            return (values.astype(np.float64) - self.zero).view(np.complex128)

    def excerpt(self, skip: int, count: int | None) -> "Recording":
        """`count` samples after the first `skip`, or else all the rest."""
        if count is None and self.size_bytes % self._sample_bytes:
            raise InputError(
                f"{self.size_bytes:,} bytes are not a whole number of {self._sample_bytes}-byte "
                "samples: the file is cut short, or of another format. If it is only cut short, "
                "say how many samples to read (--samples)"
            )
        if skip + (count or 0) > len(self):
            raise InputError(f"it holds {len(self):,} samples, not {skip + (count or 0):,}")
        return replace(
            self,
            start_byte=self.start_byte + skip * self._sample_bytes,
            size_bytes=(count or len(self) - skip) * self._sample_bytes,
        )

    @property
    def _sample_bytes(self) -> int:
        return 2 * np.dtype(self.component).itemsize


def open_raw(path: Path) -> Recording:
    if _OTHER_FORMATS.fullmatch(path.suffix.lower()):
        raise InputError(
            f"a {path.suffix} file is not raw complex64; convert it, or describe it with SigMF"
        )
    return Recording(path, _size_of(path))


def open_sigmf(path: Path) -> Recording:
    """Reads only the keys that bear on the samples: real recorders' files fail strict checks."""
    if path.suffix.lower() == ".sigmf":
        return _open_archive(path)
    meta_path = path.with_suffix(".sigmf-meta")
    metadata = _parse(read_text(meta_path, MAX_METADATA_BYTES), meta_path)
    data = path.with_name(metadata.top.dataset or path.with_suffix(".sigmf-data").name)
    return _described(Recording(data, _size_of(data)), metadata)


_Bytes = Annotated[int, Field(ge=0)]


class _Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Global(_Section):
    datatype: str = Field(alias="core:datatype")
    sample_rate: Hertz | None = Field(None, alias="core:sample_rate")
    channels: int = Field(1, alias="core:num_channels")
    dataset: str | None = Field(None, alias="core:dataset", pattern=r"^[^/\\\x00.][^/\\\x00]*$")
    trailing_bytes: _Bytes = Field(0, alias="core:trailing_bytes")
    sdrangel_bits: int | None = Field(None, alias="sdrangel:rx_bits", ge=8, le=32)


class _Capture(_Section):
    frequency: float | None = Field(None, alias="core:frequency")
    header_bytes: _Bytes = Field(0, alias="core:header_bytes")


class _Metadata(_Section):
    top: _Global = Field(alias="global")
    captures: list[_Capture] = []


def _parse(text: str | bytes, path: Path) -> _Metadata:
    try:
        given: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not JSON: {error}") from error
    return validate(given, _Metadata, path.name)


def _described(data: Recording, metadata: _Metadata) -> Recording:
    top, captures = metadata.top, metadata.captures or [_Capture()]
    match = re.fullmatch(r"c(?:([iu])8|(?:([iu])(16|32)|f(32|64))_([lb]e))", top.datatype.lower())
    if not match:
        raise InputError(f"core:datatype is {top.datatype!r:.60}; a complex type is needed")
    if top.channels != 1:
        raise InputError(f"core:num_channels is {top.channels}; only one channel can be read")
    if len({capture.frequency for capture in captures} - {None}) > 1:
        raise InputError("its captures differ in core:frequency, so the tone would move")
    if any(capture.header_bytes for capture in captures[1:]):
        raise InputError("core:header_bytes can be read only in the first capture")
    kind, bits = match[1] or match[2] or "f", int(match[3] or match[4] or 8)
    # SDRangel keeps 24-bit samples in 32-bit integers.
    scale = 1.0 if kind == "f" else 2.0 ** (min(top.sdrangel_bits or bits, bits) - 1)
    return replace(
        data,
        start_byte=data.start_byte + captures[0].header_bytes,
        size_bytes=max(data.size_bytes - captures[0].header_bytes - top.trailing_bytes, 0),
        component=f"{'>' if match[5] == 'be' else '<'}{kind}{bits // 8}",
        zero=scale - 0.5 if kind == "u" else 0.0,
        full_scale=scale,
        sample_rate_hz=top.sample_rate,
    )


def _open_archive(path: Path) -> Recording:
    _size_of(path)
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
    return _described(Recording(path, datas[0].size, datas[0].offset_data), metadata)


def _size_of(path: Path) -> int:
    if not path.is_file():
        raise InputError(f"{path.name} {'is not a file' if path.exists() else 'does not exist'}")
    return path.stat().st_size
