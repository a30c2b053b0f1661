"""Numbers and headings as people write them in a table's cells."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

# Each of these says how many of a unit make one SI unit.
METRES = {"m": 1.0, "cm": 100.0, "mm": 1000.0}
SECONDS = {"s": 1.0, "ms": 1e3, "us": 1e6}
HERTZ = {"hz": 1.0, "khz": 1e-3, "mhz": 1e-6, "ghz": 1e-9}
BITS_A_SECOND = {"bps": 1.0, "kbps": 1e-3, "mbps": 1e-6, "gbps": 1e-9}
DECIBELS = {"db", "dbm", "dbfs"}
UNITS = {*METRES, *SECONDS, *HERTZ, *BITS_A_SECOND, *DECIBELS}
BLANKS = {"", "-", "--", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
NAME_RULE = "a name is at most 100 printable characters"

_SPELLED = {
    prefix + word: short + "m"
    for prefix, short in (("", ""), ("centi", "c"), ("milli", "m"))
    for word in ("metre", "metres", "meter", "meters")
} | {"sec": "s", "seconds": "s"}
_SIGNS = str.maketrans({"°": " deg", "º": " deg", "∠": "phase ", "\uff08": "(", "\uff09": ")"})
_STATUSES = {"": "ok", "ok": "ok", "nosignal": "no_signal", "clipped": "clipped"}
_NUMBER = re.compile(
    r"([-+]?(?:[.,]?\d(?:[\d.,]*\d)?\.?(?:e[-+]?\d+)?|inf(?:inity)?)) ?([a-z]*)", re.ASCII
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)\s(?=\d{3}(?!\d))")


class AmbiguousNumberError(ValueError):
    """A number such as 1,250 whose mark may be for decimals or for thousands."""


@dataclass(frozen=True)
class Column:
    """`name` and `unit` are the heading in plain form: "Position (mm)" is position, mm."""

    index: int
    heading: str
    name: str
    unit: str | None
    renamed: bool
    """Whether the user said which key it is."""
    number: int = 0
    """Its place in the file, from 1. It is 0 for a column that the file does not have as such."""
    from_title: bool = False
    """Whether it was made from the titles of the table's blocks."""

    @property
    def label(self) -> str:
        """What to call it in a message."""
        return self.heading or f"column {self.number}"

    @classmethod
    def of(cls, index: int, heading: str, key: str | None = None) -> "Column":
        """Split a heading into its name and unit. `key` is what the user says that it means."""
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", key or heading)
        spaced = re.sub(r"(?:b|(?i:bits?))(?:/|_per_)(?i:s)\b", "bps", spaced)
        words = re.findall(r"[^\W_]+", spelled_out(spaced).lower())
        unit = _SPELLED.get(words[-1], words[-1]) if len(words) > 1 else None
        if unit not in UNITS:
            return cls(index, heading.strip(), "_".join(words), None, bool(key))
        name = "_".join(words[:-1]).removesuffix("_in")
        return cls(index, heading.strip(), name, unit, bool(key))


def spelled_out(heading: str) -> str:
    """The heading with words for the signs that mean a phase, and with plain brackets."""
    # Tools that split camel case into words make "D B" of dB.
    return re.sub(
        r"(?<=\()D B(?=\))|^D B(?=\()", "dB", heading.translate(_SIGNS), flags=re.IGNORECASE
    )


def is_name(text: str) -> bool:
    return len(text) <= 100 and text.isprintable()


def is_number(cell: str) -> bool:
    match = _NUMBER.fullmatch(_plain(cell))
    return bool(match and (not match[2] or match[2] in UNITS))


def is_number_or_bound(cell: str) -> bool:
    """Whether the cell holds a number, or a bound such as <-67."""
    return is_number(cell.strip().lstrip("<>="))


def status_of(cell: str) -> str:
    """The status that the cell spells: ok, no_signal or clipped. It is empty for other text."""
    return _STATUSES.get(re.sub(r"[ _-]", "", cell.strip().lower()), "")


def is_reading(cell: str) -> bool:
    """Whether the cell holds a number, a bound, or a status that can stand without a level."""
    return is_number_or_bound(cell) or status_of(cell) in ("no_signal", "clipped")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    matches = (_NUMBER.fullmatch(_plain(cell)) for cell in cells)
    return {_own_mark(match[1]) for match in matches if match} - {""}


def parse_number(cell: str, unit: str | None, marks: set[str]) -> float:
    """The number in a cell, or NaN for a blank. `marks` settles 1,234 and 1.234."""
    text = _plain(cell)
    if text in BLANKS:
        return math.nan
    match = _NUMBER.fullmatch(text)
    if not match or match[2] not in ("", unit):
        in_unit = f" in {unit}" if match and unit else ""
        raise ValueError(f"expected a number{in_unit}, got {cell.strip()[:40]!r}")
    digits, mark = match[1], _own_mark(match[1])
    if not mark and digits.count(",") + digits.count(".") == 1:
        written = "," if "," in digits else "."
        if (marks or {"."}) != {written}:
            raise AmbiguousNumberError(f"{written!r} in {text} may mark decimals or thousands")
        mark = written
    mark = mark or ("," if "." in digits else ".")
    group = "," if mark == "." else "."
    whole, _, fraction = digits.partition(mark)
    if (group in whole and not _GROUPED[group].fullmatch(whole)) or {".", ","} & set(fraction):
        raise ValueError(f"expected a number, got {cell.strip()[:40]!r}")
    whole = whole.replace(group, "")
    return float(f"{whole}.{fraction}" if fraction else whole)


def _plain(cell: str) -> str:
    text = cell.strip().lower().replace("\u2212", "-")
    return _SPACE_IN_NUMBER.sub("", text).replace("\u00a0", " ")


def _own_mark(digits: str) -> str:
    """The decimal mark, if this number alone shows it. 1,234 and 1.234 do not."""
    last = max(".,", key=digits.rfind)
    return last if last in digits and not _GROUPED[last].fullmatch(digits) else ""
