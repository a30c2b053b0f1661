"""Touchstone files, through scikit-rf."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pinchlab._errors import InputError
from pinchlab.calibration.files.levels import Options, no_parameter
from pinchlab.calibration.files.trace import UNMEASURED, Trace

MAX_BYTES = 64 * 2**20
MAX_PORTS = 32
_SUFFIX = re.compile(r"\.(?:s(\d+)p|ts)", re.IGNORECASE)
_DATA_LINE = re.compile(r"^[ \t]*([^!#\[\s][^!\n]*)", re.MULTILINE)
_NOISE_COLUMNS = 5


def is_touchstone(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix))


def read_touchstone(path: Path, options: Options) -> list[Trace]:
    """A trace for each parameter wanted."""
    parsed = _parse(path, _text(path))
    ports, traces = range(min(parsed.rank, 9)), []
    every = {f"S{to + 1}{of + 1}": parsed.s[:, to, of] for of in ports for to in ports}
    for name in options.wanted:
        if name not in every or _unmeasured(every[name]):
            held = [other for other, values in every.items() if not _unmeasured(values)]
            zero = f"{name} is zero throughout, so the file " * (name in every)
            raise InputError(f"{path}: {zero}{no_parameter(name, held)}")
        kind, client = options.level or "relative", options.receiver("", name)
        traces.append(Trace(str(path), parsed.f, every[name].copy(), True, kind, client))
    if parsed.rank > 2 and not options.parameters:
        options.notes.append(
            f"Of files with {parsed.rank} ports only S21 was read. For a receiver on each port, "
            f"pass --parameter {','.join(list(every)[1 : len(ports)])}."
        )
    return traces


def _unmeasured(values: Any) -> bool:
    return bool(np.all(np.abs(values) <= UNMEASURED))


def _text(path: Path) -> str:
    try:
        # The numbers are ASCII, and comments come in any encoding.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    if "\0" in text:
        raise InputError(f"{path}: not a Touchstone file, which is plain text; save it as UTF-8")
    if not re.search(r"^[ \t]*#", text, re.MULTILINE):
        cause = "has no line such as '# GHz S DB R 50' to give the units" if text else "is empty"
        raise InputError(f"{path}: not a Touchstone file: it {cause}")
    return text


def _parse(path: Path, text: str) -> Any:
    # Not skrf.Network, which would first try to unpickle the file, and so run code from it.
    from skrf.io.touchstone import Touchstone

    stated = re.findall(r"\[(?i:number of ports)\]\s*(\d{1,9})", text) or re.findall(
        r"\d+", path.suffix
    )
    if not stated or not all(1 <= int(ports) <= MAX_PORTS for ports in stated):
        raise InputError(f"{path}: the file must state its number of ports, from 1 to {MAX_PORTS}")
    stream = io.StringIO(text)
    stream.name = path.name
    try:
        with warnings.catch_warnings(action="ignore"):  # overflows are refused as values
            parsed = Touchstone(stream)
    except (ValueError, LookupError, TypeError) as error:
        raise _fault(path, text, int(stated[0]), str(error).strip()) from error
    points = len(parsed.f)
    if not points:
        raise InputError(f"{path}: holds no frequencies")
    if parsed.frequency_nb not in (None, points):
        raise InputError(f"{path}: states {parsed.frequency_nb} frequencies, but holds {points}")
    noise = 0 if parsed.noise is None else len(parsed.noise)
    if noise and parsed.noise.shape[1] != _NOISE_COLUMNS:
        raise _fault(path, text, parsed.rank, "its frequencies fall; save one sweep a file")
    if parsed.rank == 2 and parsed.s_flat.shape[1] == 3:
        # Given a triangle in the order 21_12, scikit-rf leaves these two uninitialised.
        parsed.s[:, 0, 1] = parsed.s[:, 1, 0] = parsed.s_flat[:, 1]
    if parsed.version == "1.0":
        # scikit-rf joins lines until it has enough numbers, whatever they were meant to be.
        lines = _DATA_LINE.findall(text)
        starts = len(lines) if len(lines) == points else sum(len(n.split()) % 2 for n in lines)
        if starts != points + noise or parsed.s_flat.shape[1] != parsed.rank**2:
            raise _fault(path, text, parsed.rank, f"its lines do not fit {parsed.rank} ports")
    return parsed


def _fault(path: Path, text: str, ports: int, otherwise: str) -> InputError:
    """scikit-rf's errors name no line, so look for the one at fault."""
    for match in _DATA_LINE.finditer(text):
        cells, cause = match[1].split(), None
        try:
            list(map(float, cells))
        except ValueError:
            cause = f"expected numbers with decimal points between spaces, got {match[1][:60]!r}"
        expected = 1 + 2 * ports**2
        if not cause and ports <= 2 and len(cells) not in (expected, _NOISE_COLUMNS):
            cause = (
                f"{len(cells)} numbers, where a {ports}-port file has {expected}; "
                "it is cut short, or has the wrong suffix"
            )
        if cause:
            return InputError(f"{path}, line {text.count(chr(10), 0, match.start()) + 1}: {cause}")
    if "reshape" in otherwise or "broadcast" in otherwise:
        otherwise = (
            f"its numbers do not fit {ports} ports; it is cut short, or has the wrong suffix"
        )
    return InputError(f"{path}: not a valid Touchstone file: {otherwise.removeprefix('ERROR: ')}")
