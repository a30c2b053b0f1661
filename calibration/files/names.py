"""Positions and receivers in the names of files, such as hornA/x=0125mm_run2.s2p."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinchlab._words import name_list
from pinchlab.calibration.files.cells import (
    METRES,
    AmbiguousNumberError,
    decimal_marks,
    is_name,
    parse_number,
)
from pinchlab.calibration.files.keys import CLIENT
from pinchlab.calibration.files.remedies import ReadError, Remedy
from pinchlab.calibration.files.workbook import split_sheet

_START, _END = r"(?<![^\W_])", r"(?![^\W_])"
_LENGTH = re.compile(
    r"(?:(?<![^\W\d_])(?P<label>x[ _]?pos|position|pos|distance|dist|x|at|(?-i:[dz])(?=[=\d]))"
    r"[ _]?[=:]?[ _]?)?"
    r"(?P<minus>(?:(?<![^\W_])(?<![ -]-)[-\u2212]|(?<![a-z])(?:minus|neg)_?))?\+?"
    r"(?P<number>(?:(?<![^\W_])\.)?\d+(?:[.,p]\d+)*)[ _-]?"
    r"(?P<unit>mm|cm|m)(?:(?![^\W\d_])|(?-i:(?<=m)(?!Hz|W)(?=[A-Z])))",
    re.IGNORECASE,
)
_OTHER_LENGTH = re.compile(r"(?:[a-z]=|(?<![a-z])(?:gap|height|length|cable)[ _-]?)$", re.I)
_WHOLE_PART = re.compile(rf"(?:{_START}|(?<![a-z])(?:x|pos|d|z))\d{{1,4}}[ _-]$", re.IGNORECASE)
_FREQUENCY = re.compile(rf"(?:{_START}f(?:req)?=?)?\d+(?:[.,p]\d+)?[ _]?[kmgt]?hz", re.IGNORECASE)
_OCCASION = re.compile(
    r"(?<![\d.,])(?:20\d\d([-_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d|[0-3]\d([-.])[0-3]\d\2(?:20)\d\d)"
    r"(?:[T _-][0-2]\d([-_.:]?)[0-5]\d(?:\3[0-5]\d)?(?![\d.,p]|[ _-]?[cm]))?(?!\d)"
    rf"|{_START}(?:run|rep|repeat|take|trial|try)[ _-]?\d+(?![\d.,]|p\d|[ _-]?[cm]?m{_END})"
    rf"|\(\d+\)$|{_START}(?:copy|repeat|again){_END}",
    re.IGNORECASE,
)
_MINUS = re.compile(r"(?:^|(?<=[ /_=,-]))-(?=\d)")
_GAP, _SIGN = "\0", "\1"
# What stands before a number that counts files: no word at all, or a word for one measurement.
_BEFORE_A_COUNTER = re.compile(
    r"(?:^|[\W_]|(?<![a-z])(?:trace|meas|measurement|sweep|scan|file|data|step|stop|point|pos))$",
    re.IGNORECASE,
)
_BEFORE_A_RECEIVER = re.compile(
    rf"(?<![a-z])(?:{'|'.join(CLIENT)}|horn|port|ant|antenna|probe|sensor|ue|sta)[ _-]?$",
    re.IGNORECASE,
)
_INDEX = Remedy.WRITE_INDEX.advice()
_ONE_RECEIVER = Remedy.NAME_RECEIVER.advice("--receiver", "rx")
_MARK = Remedy.MARK_POSITION.advice()
_LEAST_COUNTED = 3
# So many files, each with its own number and its own position, are one sweep whatever the word.
_SURELY_COUNTED = 6


@dataclass(frozen=True)
class Place:
    """The antenna's position and the client, as the name of a file gives them."""

    x_m: float
    client: str


def length_in(text: str) -> re.Match[str] | None:
    """The one number with a unit of length in a heading."""
    found = list(_LENGTH.finditer(text)) if is_name(text) else []
    return found[0] if len(found) == 1 else None


def holds_length(path: Path) -> bool:
    """Whether the name of the file, or of a folder in `path`, holds a length with its unit."""
    return bool(_LENGTH.search(_name(path)))


def metres_of(lengths: Sequence[re.Match[str]], places: Sequence[object]) -> list[float]:
    """The lengths in metres. They are read together, since one decimal comma explains another."""
    numbers = [length["number"].lower().replace("p", ".") for length in lengths]
    marks, values = decimal_marks(numbers), []
    for length, number, place in zip(lengths, numbers, places, strict=True):
        try:
            value = parse_number(number, None, marks) / METRES[length["unit"].lower()]
        except AmbiguousNumberError as error:
            raise ReadError(f"{place}: {error}", Remedy.WRITE_DECIMAL_POINTS.advice()) from error
        except ValueError as error:
            raise ReadError(f"{place}: {error}") from error
        values.append(-value if length["minus"] else value)
    return values


def places_of(paths: Sequence[Path], notes: list[str], receiver: str | None = None) -> list[Place]:
    """The position and the receiver in each file's name. `receiver` overrides the latter.

    Folders below the one that all the files share count as part of a name.
    """
    whole = [Path(os.path.abspath(path)) for path in paths]
    root = Path(os.path.commonpath([path.parent for path in whole]))
    names = [_name(path.relative_to(root)) for path in whole]
    occasions = [" ".join(match[0] for match in _OCCASION.finditer(name)) for name in names]
    names = [_OCCASION.sub(_GAP, name) for name in names]
    if len({tuple(_FREQUENCY.findall(name)) for name in names}) == 1:
        names = [_FREQUENCY.sub(_GAP, name) for name in names]
    lengths = _positions(paths, names)
    _check_unambiguous(paths, lengths)
    x_m = metres_of(lengths, paths)
    rests = [
        f"{length.string[: length.start()]}\n{length.string[length.end() :]}" for length in lengths
    ]
    _check_chosen(paths, lengths, rests, notes)
    if receiver:
        return [Place(x, receiver) for x in x_m]
    rests = _without_counters(rests, x_m)
    _check_numbered(paths, rests)
    clients = [_tidy(rest) or root.name or "client" for rest in rests]
    _check_receivers(paths, clients, x_m, notes)
    if len(set(occasions)) > 1:
        varying = sorted(set(occasions) - {""})
        notes.append(f"{name_list(varying)} in the files' names: taken as repeats, not receivers.")
    return list(map(Place, x_m, clients))


def _name(path: Path) -> str:
    file, sheet = split_sheet(path)
    return "/".join(filter(None, [file.with_suffix("").as_posix(), sheet]))


def _positions(paths: Sequence[Path], names: list[str]) -> list[re.Match[str]]:
    choices = []
    for path, name in zip(paths, names, strict=True):
        found = [
            length
            for length in _LENGTH.finditer(name)
            if length["label"] or not _OTHER_LENGTH.search(name[: length.start()])
        ]
        if not found:
            message = f"{path}: the name holds no position with a unit (m, cm or mm)"
            raise ReadError(message, Remedy.PUT_POSITION_IN_NAME.advice(), _INDEX)
        # A lone capital M may be megahertz.
        found = [length for length in found if length["unit"] != "M"] or found
        named = [length for length in found if re.match("x|p", length["label"] or "", re.I)]
        choices.append(named or found)
    if len(set(map(len, choices))) == 1:
        fields = list(zip(*choices, strict=True))
        varying = [field for field in fields if len({length[0] for length in field}) > 1]
        if len(varying or fields) == 1:
            return list((varying or fields)[0])
    path, found = max(zip(paths, choices, strict=True), key=lambda pair: len(pair[1]))
    lengths = name_list([length[0] for length in found])
    raise ReadError(f"{path}: {lengths} could each be the position", _MARK, _INDEX)


def _check_unambiguous(paths: Sequence[Path], lengths: list[re.Match[str]]) -> None:
    befores = [length.string[: length.start("number")] for length in lengths]
    wholes = [_WHOLE_PART.search(before) for before in befores]
    # In horn_2_125mm the 2 is a whole part only if all the numbers could be decimals.
    digits = {len(length["number"]) for length in lengths}
    decimals = max(digits) < 3 or (digits == {3} and len({w[0] for w in wholes if w}) > 1)
    dashed = {bool(re.search(r"[^\W_]-$", before)) for before in befores}
    for path, length, before, whole in zip(paths, lengths, befores, wholes, strict=True):
        number, unit = length["number"], length["unit"].lower()
        glued = before[-1:].isalpha() and not (length["label"] or length["minus"])
        if (
            (whole and number.isdigit() and (decimals or unit == "m"))
            or re.search(r"\de[-+]?$", before, re.IGNORECASE)
            or length.string[length.end() :][:1].isdigit()
            or (glued and unit != "m" and not (number.isdigit() and len(number) < 5))
            or (len(dashed) > 1 and re.search(r"(?<![a-z])(?:x|pos)-$", before, re.IGNORECASE))
        ):
            cause = f"what stands next to {number}{unit} may be part of it"
            raise ReadError(f"{path}: the position is ambiguous, since {cause}", _MARK, _INDEX)


def _without_counters(rests: list[str], x_m: list[float]) -> list[str]:
    """Drop the numbers that count files or tell the time.

    Such a number never recurs at another position, and is no part of a name, as the 1 of rx1 is.
    """
    parts = [re.split(r"(\d+(?:[-:.]\d\d(?!\d))*)", rest) for rest in rests]
    alike = defaultdict(list)
    for row, pieces in enumerate(parts):
        alike[tuple(pieces[::2])].append(row)
    for rows in alike.values():
        stops = len({x_m[row] for row in rows})
        if stops < _LEAST_COUNTED:
            continue
        for field in range(1, len(parts[rows[0]]), 2):
            before, digits = parts[rows[0]][field - 1 : field + 1]
            is_padded = len(digits) > 2 and digits.startswith("0")
            may_count = is_padded or stops >= _SURELY_COUNTED or _BEFORE_A_COUNTER.search(before)
            seen = {(parts[row][field], x_m[row]) for row in rows}
            never_recurs = len(seen) == len(dict(seen))
            if may_count and never_recurs and not _BEFORE_A_RECEIVER.search(before):
                for row in rows:
                    parts[row][field] = _GAP
    return ["".join(pieces) for pieces in parts]


def _check_numbered(paths: Sequence[Path], rests: list[str]) -> None:
    numbers = [re.search(r"\n[ _-]+(\d+)$", rest) for rest in rests]
    if len({number[1] if number else "" for number in numbers}) > 1:
        path, digits = next((p, n[1]) for p, n in zip(paths, numbers, strict=True) if n)
        message = f"{path}: the {digits} after the position may be a repeat or a receiver"
        raise ReadError(message, _ONE_RECEIVER, Remedy.MARK_NUMBER.advice(digits=digits), _INDEX)


def _tidy(rest: str) -> str:
    """A receiver's name from the rest of a file's. A minus is kept, to tell -30deg from 30deg."""
    pieces = re.split(rf"[{_GAP}\n/]", _MINUS.sub(_SIGN, rest))
    words = dict.fromkeys(filter(None, (piece.strip(" _-.,=@") for piece in pieces)))
    return "_".join(words).replace(_SIGN, "-")


def _check_chosen(
    paths: Sequence[Path], lengths: list[re.Match[str]], rests: list[str], notes: list[str]
) -> None:
    """In rx_pos_1m/125mm the label marks the receiver's position, and not the pinch's."""
    taken = list(dict.fromkeys(length[0] for length in lengths))
    others = dict.fromkeys(" ".join(n[0] for n in _LENGTH.finditer(rest)) for rest in rests)
    if len(varying := list(filter(None, others))) > 1:
        choice = f"the pinch at {name_list(taken)}, and the receivers at {name_list(varying)}"
        if len(taken) < _LEAST_COUNTED <= len(varying):
            raise ReadError(f"{paths[0]}: the names put {choice}", _MARK, _INDEX)
        notes.append(f"The files' names are taken to put {choice}.")
    if len(taken) > 1 and all(length["minus"] for length in lengths):
        notes.append("Every position in the files' names has a dash, which is taken as a minus.")


def _check_receivers(
    paths: Sequence[Path], clients: list[str], x_m: list[float], notes: list[str]
) -> None:
    stops = defaultdict(set)
    for client, x in zip(clients, x_m, strict=True):
        stops[client].add(x)
    lone = [client for client in stops if len(stops[client]) == 1]
    if len(set(x_m)) < _LEAST_COUNTED or not lone:
        return
    if len(lone) == len(stops):
        raise ReadError(
            f"{paths[0]}: less their positions, the names give the receivers {name_list(lone)}, "
            "each at one position",
            _ONE_RECEIVER,
            _INDEX,
        )
    notes.append(f"The files' names give receivers with only one position: {name_list(lone)}.")
