"""Tables as labs save them: one reader for sweeps, geometry and timings."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._files import read_text, unguard_cell
from pinchlab.calibration.files.cells import (
    BLANKS,
    UNITS,
    Column,
    decimal_marks,
    is_number,
    parse_number,
)

MAX_BYTES = 128 * 2**20
MAX_CELLS = 12_000_000
MAX_TITLE_LINES = 200
CLIENT = ("client", "client_id", "client_name", "name", "node", "receiver", "rx", "device", "user")
NAME_RULE = "a name is at most 100 printable characters"

_SEPARATORS = ",;\t| "
_COMMENT = re.compile(r'[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|!|//)|"# ')  # but not #DIV/0!
_SUMMARIES = ("total", "sum", "mean", "average")
_LONGEST_HEADER = 100_000


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` is by column, and `lines` holds each row's line in the file."""

    path: Path
    separator: str
    header_line: int
    columns: list[Column]
    lines: list[int]
    cells: list[Sequence[str]]
    renamable: bool
    """Whether the command that reads it has a --column option."""

    def error(self, cause: str, column: Column | None = None, row: int | None = None) -> InputError:
        place = f"{self.path}, line {self.header_line if row is None else self.lines[row]}"
        if column:
            place += f", column {column.heading or column.index + 1}"
        return InputError(f"{place}: {cause}")

    def refuse(self, wrong: object, cause: str, column: Column) -> None:
        """Raise for the first row that `wrong` marks."""
        if np.any(rows := np.asarray(wrong)):
            row = int(rows.argmax())
            cell = self.cells[column.index][row].strip()
            raise self.error(f"{cause} (got {cell[:40]!r})" if cell else cause, column, row)

    def find(self, names: Collection[str]) -> Column | None:
        """The column that the user gave one of these names, or else the first name's."""
        given = [column for column in self.columns if column.renamed and column.name in names]
        for name in names:
            found = [column for column in given or self.columns if column.name == name]
            if len(found) > 1:
                raise self.error(f"repeats column {found[0].heading}; remove one", found[1])
            if found:
                return found[0]
        return None

    def require(self, names: Collection[str], usual: str) -> Column:
        if column := self.find(names):
            return column
        headings = ", ".join(column.heading for column in self.columns[:20])
        other_way = f", or pass --column {usual}=HEADING" * self.renamable
        raise self.error(f"no column {usual} among: {headings}. Rename one{other_way}")

    def texts(self, column: Column) -> list[str]:
        return [cell.strip() for cell in self.cells[column.index]]

    def names(self, column: Column) -> list[str]:
        """Clients' names, exactly as written: 007 stays 007."""
        texts = self.texts(column)
        names = {text: unguard_cell(text) for text in dict.fromkeys(texts)}
        for text, name in names.items():
            if not is_name(name):
                raise self.error(NAME_RULE, column, texts.index(text))
        if texts[-1].lower() in _SUMMARIES and texts.count(texts[-1]) == 1 < len(texts):
            raise self.error(f"{texts[-1]} looks like a summary row; remove it", column, -1)
        return [names[text] for text in texts]

    def numbers(self, column: Column, cells: Sequence[str] | None = None) -> Floats:
        """The column's numbers, with NaN for blanks. `cells` replaces the column's own."""
        cells = self.cells[column.index] if cells is None else cells
        if "," not in self._marks and "_" not in "".join(cells):
            with suppress(ValueError):
                return np.array([float(cell or "nan") for cell in cells])
        semicolons = self.separator == ";" and "," in "".join(cells)
        marks = decimal_marks(_sample(cells)) or self._marks or {"," if semicolons else "."}
        values: dict[str, float] = {}
        for row, cell in enumerate(cells):
            if cell not in values:
                try:
                    values[cell] = parse_number(cell, column.unit, marks)
                except ValueError as error:
                    raise self.error(str(error), column, row) from error
        return np.array([values[cell] for cell in cells])

    def quantity(self, column: Column, units: Mapping[str, float], limit: float) -> Floats:
        """The column in SI units, by the unit that its heading states."""
        if column.unit is None or column.unit not in units:
            keys = [f"{column.name}_{unit}" for unit in units]
            other_way = f", or pass --column '{keys[0]}={column.heading}'" * self.renamable
            cause = f"the unit is ambiguous; state it in the heading ({', '.join(keys)})"
            raise self.error(cause + other_way, column)
        values = self.numbers(column)
        scale = units[column.unit]
        self.refuse(np.abs(values) > limit * scale, f"over the limit of {limit * scale:g}", column)
        return values / scale

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(_sample([*chain.from_iterable(map(_sample, self.cells))]))


def is_name(text: str) -> bool:
    return len(text) <= 100 and text.isprintable()


def _sample(cells: Sequence[str]) -> Sequence[str]:
    return cells[:: len(cells) // 5000 + 1]


def read_table(
    path: Path,
    known: Collection[str],
    expected: str,
    renames: Mapping[str, str] | None = None,
    renamable: bool = True,
) -> Table:
    """Read the table whose header has `known` column names.

    `renames` maps a key such as x_mm to the heading that the file uses for it.
    """
    keys = {heading.strip().lower(): key for key, heading in (renames or {}).items()}
    lines = io.StringIO(read_text(path, MAX_BYTES), newline=None).readlines()
    header = _find_header(lines, known, keys)
    if header is None:
        other_way = ", or name the file's own columns with --column KEY=HEADING" * renamable
        raise InputError(
            f"{path}{', line 1' if lines else ' is empty'}: found no header with the columns "
            f"{expected}. Add one{other_way}"
        )
    number, separator, headings = header
    numbers, rows = _rows(path, lines, number, separator, headings)
    if rows and {cell.strip(" ()[]").lower() for cell in rows[0]} <= UNITS | BLANKS:
        units = zip_longest(headings, rows.pop(0), fillvalue="")
        headings = [_with_unit(heading, unit) for heading, unit in units]
        del numbers[0]
    if not rows:
        raise InputError(f"{path}, line {number}: no rows follow the header")
    if all(len(row) == len(headings) + 1 and row[0] == str(n) for n, row in enumerate(rows, 1)):
        headings = ["", *headings]  # R leaves its row numbers without a heading
    width = len(headings)
    for line, row in zip(numbers, rows, strict=True):
        if len(row) != width:
            if "".join(row[width:]).strip():
                hint = "; decimal commas need semicolons between cells" if separator == "," else ""
                raise InputError(f"{path}, line {line}: {len(row)} cells, {width} headings{hint}")
            row[:] = (row + [""] * width)[:width]
    columns = _columns(headings, keys)
    return Table(
        path, separator, number, columns, numbers, list(zip(*rows, strict=True)), renamable
    )


def _with_unit(heading: str, cell: str) -> str:
    unit = cell.strip(" ()[]")
    adds = heading and unit.lower() in UNITS and unit.lower() != Column.of(0, heading).unit
    return f"{heading} ({unit})" if adds else heading


def _columns(headings: list[str], keys: Mapping[str, str]) -> list[Column]:
    return [Column.of(i, text, keys.get(text.strip().lower())) for i, text in enumerate(headings)]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(
    path: Path, lines: list[str], after: int, separator: str, headings: list[str]
) -> tuple[list[int], list[list[str]]]:
    number = done = after

    def uncommented() -> Iterator[str]:
        nonlocal number
        for line in chain(islice(lines, after, None), ["\n", "\n"]):
            number += 1
            if not _COMMENT.match(line):
                yield line

    numbers, rows = [], []
    try:
        for row in _split(uncommented(), separator):
            if row and number > len(lines):
                raise csv.Error("a quotation mark is never closed")
            # Files that were joined repeat their header.
            if row != headings and "".join(row).strip():
                numbers.append(number)
                rows.append(row)
            if len(rows) * len(headings) > MAX_CELLS:
                raise csv.Error(f"more than the limit of {MAX_CELLS:,} cells")
            done = number
    except csv.Error as error:
        raise InputError(f"{path}, line {done + 1}: {error}") from error
    return numbers, rows


def _find_header(
    lines: list[str], known: Collection[str], keys: Mapping[str, str]
) -> tuple[int, str, list[str]] | None:
    """The line, separator and headings of the last line with a known name before the numbers."""
    top = [line[:_LONGEST_HEADER] for line in lines[: MAX_TITLE_LINES + 30]]
    filled = [number for number, line in enumerate(top) if re.search(r"\w", line)]
    best, best_rank, data_from = None, (False, False, 0, 0), MAX_TITLE_LINES + 1
    for at, number in enumerate(filled):
        if number >= data_from:
            break
        # NumPy writes its header as a comment.
        comment = _COMMENT.match(top[number])
        below = [n for n in filled[at + 1 :] if not _COMMENT.match(top[n])][:2]
        for separator in _SEPARATORS:
            headings = next(_split([top[number][comment.end() if comment else 0 :]], separator), [])
            hits = [column.index for column in _columns(headings, keys) if column.name in known]
            if not hits or len(headings) < 2:
                continue
            rows = {n: next(_split([top[n]], separator)) for n in below}
            data = [
                n for n in below if any(is_number(rows[n][i]) for i in hits if i < len(rows[n]))
            ]
            rank = (bool(data), not comment, number if data else 0, len(hits))
            if rank > best_rank and (data or not (comment or separator == " ")):
                best, best_rank = (number + 1, separator, headings), rank
                # Under a title, the first row may be a header with a client named 001.
                data_from = data[-1 if len(hits) == 1 else 0] if data else data_from
    return best
