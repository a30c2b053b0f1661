"""Tables as labs save them: one reader for sweeps, geometry and timings."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._files import read_text, unguard_cell

MAX_BYTES = 128 * 2**20
MAX_CELLS = 12_000_000
MAX_TITLE_LINES = 200

METRES = {"m": 1.0, "cm": 100.0, "mm": 1000.0}
SECONDS = {"s": 1.0, "ms": 1e3, "us": 1e6}
HERTZ = {"hz": 1.0, "khz": 1e-3, "mhz": 1e-6, "ghz": 1e-9}
"""Each of these says how many of a unit make one SI unit."""

CLIENT = ("client", "client_id", "client_name", "name", "node", "receiver", "rx", "device", "user")
_UNITS = {*METRES, *SECONDS, *HERTZ, "db", "dbm", "dbfs"}
_SPELLED = {
    prefix + word: short + "m"
    for prefix, short in (("", ""), ("centi", "c"), ("milli", "m"))
    for word in ("metre", "metres", "meter", "meters")
} | {"sec": "s", "seconds": "s"}
_BLANKS = {"", "-", "--", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SEPARATORS = ",;\t| "
_COMMENT = re.compile(r'[ \t]*(?:#|%|!|//)(?!N/A)|"# ')
_NUMBER = re.compile(r"([-+]?(?:(?:\d|[.,]\d)[\d.,]*(?:e[-+]?\d+)?|inf))\s*([a-z]*)", re.ASCII)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}


@dataclass(frozen=True)
class Column:
    """`name` and `unit` are the heading in plain form: "Position (mm)" is position, mm."""

    index: int
    heading: str
    name: str
    unit: str | None

    @classmethod
    def of(cls, index: int, heading: str, renames: Mapping[str, str]) -> "Column":
        heading = heading.strip()
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", heading)
        words = re.findall(r"[^\W_]+", renames.get(heading.lower(), spaced).lower())
        unit = _SPELLED.get(words[-1], words[-1]) if len(words) > 1 else None
        if unit not in _UNITS:
            return cls(index, heading, "_".join(words), None)
        return cls(index, heading, "_".join(words[:-1]).removesuffix("_in"), unit)


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    separator: str
    header_line: int
    columns: list[Column]
    lines: list[int] = field(default_factory=list)
    cells: list[Sequence[str]] = field(default_factory=list)

    def error(self, cause: str, column: Column | None = None, row: int | None = None) -> InputError:
        place = f"{self.path}, line {self.header_line if row is None else self.lines[row]}"
        if column:
            place += f", column {column.heading or column.index + 1}"
        return InputError(f"{place}: {cause}")

    def find(self, names: Collection[str]) -> Column | None:
        """The column with the first of these names that the table has."""
        for name in names:
            found = [column for column in self.columns if column.name == name]
            if len(found) > 1:
                raise self.error(f"repeats column {found[0].heading}; remove one", found[1])
            if found:
                return found[0]
        return None

    def require(self, names: Collection[str], usual: str) -> Column:
        if column := self.find(names):
            return column
        headings = ", ".join(column.heading for column in self.columns[:20])
        raise self.error(
            f"no column {usual} among: {headings}. Rename one, or pass --column {usual}=HEADING"
        )

    def refuse(self, wrong: object, cause: str, column: Column) -> None:
        """Raise for the first row that `wrong` marks."""
        if np.any(rows := np.asarray(wrong)):
            row = int(rows.argmax())
            cell = self.cells[column.index][row].strip()
            raise self.error(f"{cause} (got {cell[:40]!r})" if cell else cause, column, row)

    def texts(self, column: Column) -> list[str]:
        return [cell.strip() for cell in self.cells[column.index]]

    def names(self, column: Column) -> list[str]:
        """Clients' names, exactly as written: 007 stays 007."""
        texts = self.texts(column)
        names = {text: unguard_cell(text) for text in dict.fromkeys(texts)}
        for text, name in names.items():
            self.check_name(name, column, lambda text=text: texts.index(text))  # type: ignore[misc]
        return [names[text] for text in texts]

    def check_name(self, name: str, column: Column, row: Callable[[], int | None]) -> None:
        if len(name) > 100 or (name and not name.isprintable()):
            raise self.error("a name is at most 100 printable characters", column, row())

    def numbers(self, column: Column, cells: Sequence[str] | None = None) -> Floats:
        """The column's numbers, with NaN for blanks. `cells` replaces the column's own."""
        cells = self.cells[column.index] if cells is None else cells
        if self._decimal_mark != "," and not any("_" in cell for cell in cells):
            try:
                return np.array(list(map(float, cells)))
            except ValueError:
                pass
        return np.array([self._number(cell, column, row) for row, cell in enumerate(cells)])

    def quantity(self, column: Column, units: Mapping[str, float], limit: float) -> Floats:
        """The column in SI units, by the unit that its heading states."""
        if column.unit not in units:
            keys = [f"{column.name}_{unit}" for unit in units]
            raise self.error(
                f"the unit is ambiguous; state it in the heading ({', '.join(keys)}), "
                f"or pass --column '{keys[0]}={column.heading}'",
                column,
            )
        values = self.numbers(column) / units[column.unit]
        self.refuse(np.abs(values) > limit, f"beyond the limit of {limit:g} in SI units", column)
        return values

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the table's unambiguous numbers use, if they agree."""
        marks = set()
        for cells in self.cells:
            for cell in islice(cells, 0, None, len(cells) // 1000 + 1):
                if (match := _NUMBER.fullmatch(_plain(cell))) and (mark := _own_mark(match[1])):
                    marks.add(mark)
        return (
            marks.pop() if len(marks) == 1 else "," if self.separator == ";" and not marks else None
        )

    def _number(self, cell: str, column: Column, row: int) -> float:
        text = _plain(cell)
        if text in _BLANKS:
            return math.nan
        match = _NUMBER.fullmatch(text)
        if match and match[2] in ("", column.unit):
            digits = match[1]
            mark = _own_mark(digits) or self._decimal_mark
            if "," in digits and digits.count(",") == 1 and not mark:
                cause = f"the comma in {cell!r} may mark decimals or thousands; use a decimal point"
                raise self.error(cause, column, row)
            if mark == "," and digits.count(".") == 1 and "," not in digits:
                if self._commas_seen:
                    cause = f"the point in {cell!r} may mark thousands, since others use a comma"
                    raise self.error(cause, column, row)
                mark = "."
            mark = mark or ("," if digits.count(".") > 1 else ".")
            group = "," if mark == "." else "."
            whole, _, fraction = digits.partition(mark)
            if group not in whole or _GROUPED[group].fullmatch(whole):
                try:
                    return float(whole.replace(group, "") + "." * bool(fraction) + fraction)
                except ValueError:
                    pass
        unit = f" in {column.unit}" if column.unit and match and match[2] else ""
        raise self.error(f"expected a number{unit}, got {cell.strip()[:40]!r}", column, row)

    @cached_property
    def _commas_seen(self) -> bool:
        return any("," in cell and is_number(cell) for cells in self.cells for cell in cells)


def _plain(cell: str) -> str:
    return re.sub(r"(?<=\d)[\u00a0\u202f](?=\d{3})", "", cell.strip().lower()).replace(
        "\u2212", "-"
    )


def is_number(cell: str) -> bool:
    match = _NUMBER.fullmatch(_plain(cell))
    return bool(match and match[2] in ("", *_UNITS))


def _own_mark(digits: str) -> str | None:
    """The decimal mark, if this number alone shows it. 1,234 and 1.234 do not."""
    marks = re.findall("[.,]", digits)
    if not marks or _GROUPED[marks[-1]].fullmatch(digits):
        return None
    return str(marks[-1])


def read_table(
    path: Path, known: Collection[str], expected: str, renames: Mapping[str, str] | None = None
) -> Table:
    """Read the table whose header is the line with most `known` column names.

    `renames` maps a key such as x_mm to the heading that the file uses for it.
    """
    renames = {heading.strip().lower(): key for key, heading in (renames or {}).items()}
    lines = io.StringIO(read_text(path, MAX_BYTES), newline=None).readlines()
    number, separator, headings = _find_header(path, lines, known, expected, renames)
    kept_lines, rows = [], []
    for line, row in _rows(path, lines, number, separator):
        if row != headings:  # files that were joined repeat their header
            kept_lines.append(line)
            rows.append(row)
        if len(rows) * len(headings) > MAX_CELLS:
            raise InputError(f"{path}, line {line}: more than the limit of {MAX_CELLS:,} cells")
    if rows and {cell.strip(" ()[]").lower() for cell in rows[0]} <= {*_UNITS, *_BLANKS}:
        units = zip_longest(headings, rows.pop(0), fillvalue="")
        headings = [f"{h} {u}" if u.strip(" ()[]-") and h else h for h, u in units]
        del kept_lines[0]
    if not rows:
        raise InputError(f"{path}, line {number}: no rows follow the header")
    if all(len(row) == len(headings) + 1 and row[0] == str(n) for n, row in enumerate(rows, 1)):
        headings = ["", *headings]  # R leaves its row numbers without a heading
    columns = [Column.of(index, heading, renames) for index, heading in enumerate(headings)]
    table = Table(path, separator, number, columns, kept_lines)
    for index, row in enumerate(rows):
        if len(row) > len(columns) and "".join(row[len(columns) :]).strip():
            hint = "; decimal commas need semicolons between cells" if separator == "," else ""
            raise table.error(f"{len(row)} cells under {len(columns)} headings{hint}", row=index)
        if len(row) != len(columns):
            rows[index] = (row + [""] * len(columns))[: len(columns)]
    table.cells.extend(zip(*rows, strict=True))
    return table


def _split(lines: Iterator[str] | list[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(
    path: Path, lines: list[str], after: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    number = after

    def uncommented() -> Iterator[str]:
        nonlocal number
        for line in islice(lines, after, None):
            number += 1
            if not _COMMENT.match(line):
                yield line

    try:
        first = after + 1
        for row in _split(uncommented(), separator):
            if number == len(lines) > first and row and row[-1].count("\n") > 1:
                raise csv.Error("a quotation mark is never closed")
            if "".join(row).strip():
                yield number, row
            first = number + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {first}: {error}") from error


def _find_header(
    path: Path, lines: list[str], known: Collection[str], expected: str, renames: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """The header's line number, the separator and the headings."""
    top = [line[:100_000] for line in lines[: MAX_TITLE_LINES + 2]]
    filled = [number for number, line in enumerate(top) if re.search(r"\w", line)]
    best: tuple[tuple[bool, int, bool], int, str, list[str]] | None = None
    for at, number in enumerate(filled):
        comment = _COMMENT.match(top[number])
        text = top[number][comment.end() if comment else 0 :]
        below = [top[n] for n in filled[at + 1 : at + 30] if not _COMMENT.match(top[n])][:2]
        for separator in _SEPARATORS:
            headings = next(_split([text], separator), [])
            columns = (Column.of(0, heading, renames) for heading in headings)
            hits = len({column.name for column in columns}.intersection(known))
            if not hits or len(headings) < 2:
                continue
            rows = [next(_split([line], separator), []) for line in below]
            heads_data = any(len(row) > 1 and any(map(is_number, row)) for row in rows)
            # NumPy writes its header as a comment, after which the data come at once.
            if separator == " " and not heads_data:
                continue
            rank = (heads_data, hits, not comment)
            if best is None or rank > best[0] or (rank == best[0] and number + 1 > best[1]):
                best = rank, number + 1, separator, headings
    if best is None:
        first = f", line {filled[0] + 1}" if filled else ""
        raise InputError(
            f"{path}{first}: found no header with the columns {expected}. Add one, "
            "or name the file's own columns with --column KEY=HEADING"
        )
    return best[1:]
