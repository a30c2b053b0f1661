"""Reads files of samples, one slice at a time."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from pinchlab._errors import InputError
from pinchlab.drivers.radio.protocol import Samples
from pinchlab.drivers.radio.settings import MIN_SAMPLES

_MIN_SHARE_READ = 0.9
"""The share of the samples that must be used when short runs between gaps are left out."""
# Bytes in these formats can pass for complex64, and would give a figure that means nothing.
_OTHER_FORMATS = re.compile(
    r"\.(np[yz]|mat|wav|csv|txt|json|ya?ml|h5|c[siu](8|16|32)|sc(8|16)|[cf]{2}64|c128|f32)"
)
_PACKED = re.compile(r"\.(t?gz|t?xz|t?bz2|zip|zst|lz4|lzma|7z|rar|tar)")


@dataclass(frozen=True)
class Recording:
    """A run of samples in a file, which can be sliced like an array without being loaded."""

    path: Path
    size_bytes: int
    start_byte: int = 0
    component: str = "<f4"
    """NumPy's name for the type of I and of Q."""
    zero: float = 0.0
    """The stored value that means 0, which is not 0 in an unsigned format."""
    full_scale: float = 1.0
    sample_rate_hz: float | None = None
    gaps: tuple[int, ...] = ()
    """The index of each sample that comes just after lost samples, in order."""

    def __len__(self) -> int:
        return self.size_bytes // self.sample_bytes

    def __getitem__(self, part: slice, /) -> Samples:
        start, stop, _ = part.indices(len(self))
        offset = self.start_byte + start * self.sample_bytes
        values = np.fromfile(self.path, self.component, 2 * (stop - start), offset=offset)
        if len(values) < 2 * (stop - start):
            raise InputError("the file ends early")
        with np.errstate(invalid="ignore"):  # Stray bytes hold NaNs that signal when converted.
            return (values.astype(np.float64) - self.zero).view(np.complex128)

    def excerpt(self, skip: int, count: int | None) -> "Recording":
        """Return the `count` samples after the first `skip`, or all the rest if it is None."""
        if count is None and self.size_bytes % self.sample_bytes:
            raise InputError(
                f"{self.size_bytes:,} bytes are not a whole number of {self.sample_bytes}-byte "
                "samples: the file is cut short, or of another format. If it is only cut short, "
                "say how many samples to read (--samples)"
            )
        if skip + (count or 0) > len(self):
            raise InputError(f"it holds {len(self):,} samples, not {skip + (count or 0):,}")
        return replace(
            self,
            start_byte=self.start_byte + skip * self.sample_bytes,
            size_bytes=(count or len(self) - skip) * self.sample_bytes,
            gaps=tuple(gap - skip for gap in self.gaps),
        )

    def stretches(self) -> list[range]:
        """Return the unbroken runs of samples, less a few short ones that would blur the FFT."""
        inner = [gap for gap in self.gaps if 0 < gap < len(self)]
        if not inner:
            return [range(len(self))]
        runs = [range(*ends) for ends in pairwise([0, *inner, len(self)])]
        lengths = np.sort([len(run) for run in runs])[::-1]
        shortest = lengths[np.searchsorted(lengths.cumsum(), _MIN_SHARE_READ * len(self))]
        if shortest < MIN_SAMPLES:
            raise InputError(
                f"its gaps leave stretches of {shortest} samples, and a reading needs {MIN_SAMPLES}"
            )
        return [run for run in runs if len(run) >= shortest]

    @property
    def sample_bytes(self) -> int:
        return 2 * np.dtype(self.component).itemsize


def refuse_packed_files(path: Path) -> None:
    """Refuse a compressed file or a collection, whose samples cannot be read in place."""
    suffix, sigmf = path.suffix.lower(), ".sigmf" in path.name.lower()
    if suffix == ".sigmf-collection":
        raise InputError(
            "a SigMF collection lists recordings, and holds no samples; "
            "name the .sigmf-meta file of one of them"
        )
    if _PACKED.fullmatch(suffix) and sigmf:
        raise InputError(
            f"a SigMF recording packed as {suffix} cannot be read in place; "
            "unpack it, and name its .sigmf-meta file"
        )
    if _PACKED.fullmatch(suffix):
        raise InputError(f"a {suffix} file is not raw complex64; unpack it")


def open_raw(path: Path) -> Recording:
    """Open a file of little-endian complex64 samples."""
    refuse_packed_files(path)
    if _OTHER_FORMATS.fullmatch(path.suffix.lower()):
        raise InputError(
            f"a {path.suffix} file is not raw complex64; convert it, or describe it with SigMF"
        )
    return Recording(path, size_of(path))


def size_of(path: Path) -> int:
    """Return a file's size in bytes, or raise InputError if it is not a file."""
    if not path.is_file():
        raise InputError(f"{path.name} {'is not a file' if path.exists() else 'does not exist'}")
    return path.stat().st_size
