"""Touchstone files, through scikit-rf."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pinchlab._errors import InputError
from pinchlab._files import read_text
from pinchlab.calibration.files.choices import Choices
from pinchlab.calibration.files.level_columns import no_parameter
from pinchlab.calibration.files.remedies import ReadError, Remedy, with_advice
from pinchlab.calibration.files.report import ColumnRead, FilesRead, LeftOut, ReadLog
from pinchlab.calibration.files.trace import UNMEASURED, Trace
from pinchlab.calibration.sweep import LEVEL_KEYS

MAX_BYTES = 64 * 2**20
MAX_PORTS = 32
_SUFFIX = re.compile(r"\.(?:s(\d+)p|ts)", re.IGNORECASE)
_DATA_LINE = re.compile(r"^[ \t]*([^!#\[\s][^!\n]*)", re.MULTILINE)
_NOISE_COLUMNS = 5


def is_touchstone(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix))


def read_touchstone(path: Path, choices: Choices, log: ReadLog) -> list[Trace]:
    """A trace for each parameter wanted."""
    parsed = _parse(path, _text(path))
    ports, traces = range(min(parsed.rank, 9)), []
    every = {f"S{to + 1}{of + 1}": parsed.s[:, to, of] for of in ports for to in ports}
    kind = choices.level or "relative"
    for name in choices.wanted:
        if name not in every or _unmeasured(every[name]):
            held = [other for other, values in every.items() if not _unmeasured(values)]
            cause, advice = no_parameter(name, held)
            if name in every:
                cause = f"{name} is zero throughout, so the file {cause}"
            raise ReadError(f"{path}: {cause}", *advice)
        values = every[name].copy()
        if not values.imag.any() and np.all(values.real < -1):
            message = f"{path}: {name} looks like levels in dB, but the file says that it is linear"
            raise ReadError(message, Remedy.WRITE_OPTION_LINE.advice())
        traces.append(Trace(str(path), parsed.f, values, True, kind, choices.with_port("", name)))
    if parsed.rank > 2 and not choices.parameters:
        from_port_1 = ",".join(list(every)[1 : len(ports)])
        each = Remedy.CHOOSE_PARAMETER.advice("--parameter", from_port_1, parameter="each port")
        message = f"Of files with {parsed.rank} ports only S21 was read"
        log.notes.append(with_advice(message, each) + ".")
    log.files[path] = FilesRead(
        "traces",
        tuple(ColumnRead(name, LEVEL_KEYS[kind]) for name in choices.wanted),
        tuple(
            LeftOut(name, "reflection" if name[1] == name[2] else "other_parameter")
            for name in every
            if name not in choices.wanted
        ),
    )
    return traces


def _unmeasured(values: Any) -> bool:
    return bool(np.all(np.abs(values) <= UNMEASURED))


def _text(path: Path) -> str:
    text = io.StringIO(read_text(path, MAX_BYTES), newline=None).read()
    if not text:
        raise InputError(f"{path} is empty")
    if not re.search(r"^[ \t]*#", text, re.MULTILINE):
        message = f"{path}: not a Touchstone file, since no # line gives the units"
        raise ReadError(message, Remedy.WRITE_OPTION_LINE.advice())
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
        fault = _fault(path, text, parsed.rank, "its frequencies fall")
        raise ReadError(str(fault), Remedy.SAVE_ONE_SWEEP.advice())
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
