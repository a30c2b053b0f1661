"""Tables as labs save them: one reader for text and workbooks, whatever they hold."""

import io
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._files import read_text, unguard_cell
from pinchlab._words import name_list
from pinchlab.calibration.files import workbook
from pinchlab.calibration.files.cells import (
    BLANKS,
    DECIBELS,
    UNITS,
    Column,
    decimal_marks,
    parse_number,
)
from pinchlab.calibration.files.dialects import with_plain_header
from pinchlab.calibration.files.layout import Recogniser, columns_of, find_header, rows_after

MAX_BYTES = 128 * 2**20
CLIENT = ("client", "client_id", "client_name", "name", "node", "receiver", "rx", "device", "user")
NAME_RULE = "a name is at most 100 printable characters"

_SEPARATORS = ",;\t| "
_UNIT_CELLS = UNITS | BLANKS | {"deg", "degrees", "°", "rad", "lin", "mw"}
_SUMMARIES = ("total", "sum", "mean", "average")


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
    name: str
    """For a client that the table does not name."""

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
            if name in CLIENT:  # rx_dbm holds levels
                found = [column for column in found if column.unit not in DECIBELS]
            if len(found) > 1:
                raise self.error(f"repeats column {found[0].heading}; remove one", found[1])
            if found:
                return found[0]
        return None

    def require(self, names: Collection[str], usual: str) -> Column:
        if column := self.find(names):
            return column
        raise self.lacks(usual)

    def lacks(self, usual: str) -> InputError:
        headings = ", ".join(column.heading for column in self.columns[:20])
        other_way = f", or pass --column {usual}=HEADING" * self.renamable
        return self.error(f"no column {usual} among: {headings}. Rename one{other_way}")

    def texts(self, column: Column) -> list[str]:
        return [cell.strip() for cell in self.cells[column.index]]

    def names(self, column: Column) -> list[str]:
        """Clients' names, exactly as written: 007 stays 007."""
        texts = self.texts(column)
        names = {text: unguard_cell(text) for text in dict.fromkeys(texts)}
        for text, name in names.items():
            if not is_name(name):
                raise self.error(f"{NAME_RULE} (got {name[:40]!r})", column, texts.index(text))
        if texts[-1].lower() in _SUMMARIES and texts.count(texts[-1]) == 1 < len(texts):
            raise self.error(f"{texts[-1]} looks like a summary row; remove it", column, -1)
        return [names[text] for text in texts]

    def numbers(self, column: Column, cells: Sequence[str] | None = None) -> Floats:
        """The column's numbers, with NaN for blanks. `cells` replaces the column's own."""
        cells = self.cells[column.index] if cells is None else cells
        joined = "".join(cells)
        if "_" not in joined and not (self._has_commas and "," in self._marks):
            with suppress(ValueError):
                return np.array([float(cell or "nan") for cell in cells])
        semicolons = self.separator == ";" and "," in joined
        marks = decimal_marks(_sample(cells)) or self._marks or {"," if semicolons else "."}
        if marks == {","} and "." not in joined and "_" not in joined:
            with suppress(ValueError):
                return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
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
    def _has_commas(self) -> bool:
        return any("," in "".join(cells) for cells in self.cells)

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
    also: Recogniser | None = None,
) -> Table:
    """Read the table whose header has `known` column names.

    `renames` maps a key such as x_mm to the heading that the file uses for it.
    `also` picks out other headings that mark a header.
    """
    keys = {heading.strip().lower(): key for key, heading in (renames or {}).items()}
    file, sheet = workbook.split_sheet(path)
    pages, separators = _pages(file, sheet)
    headers = {
        place: header
        for place, lines in pages.items()
        if (header := find_header(lines, known, also, keys, separators))
    }
    if not headers:
        other_way = ", or name the file's own columns with --column KEY=HEADING" * renamable
        raise InputError(
            f"{path}{', line 1' if any(pages.values()) else ' is empty'}: found no header with "
            f"the columns {expected}. Add one{other_way}"
        )
    headers = {place: header for place, header in headers.items() if header.has_numbers} or headers
    if len(headers) > 1:
        choices = name_list([f"'{place}'" for place in headers])
        raise InputError(f"{path}: several sheets hold such a table; pass one or more of {choices}")
    ((path, (number, separator, headings, _)),) = headers.items()
    numbers, rows = rows_after(path, pages[path], number, separator, headings)
    if rows and {cell.strip(" ()[]").lower() for cell in rows[0]} <= _UNIT_CELLS:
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
    columns = columns_of(headings, keys)
    cells: list[Sequence[str]] = list(zip(*rows, strict=True))
    name = (sheet or file.stem).strip()[:100] or "client"
    return Table(path, separator, number, columns, numbers, cells, renamable, name)


def _pages(file: Path, sheet: str | None) -> tuple[dict[Path, list[str]], str]:
    """The lines of a text or of each sheet, and the separators that they may use."""
    if (suffix := file.suffix.lower()) in workbook.OTHER_SUFFIXES:
        raise InputError(f"{file}: a {suffix} workbook cannot be read; save it as .xlsx or CSV")
    if suffix in workbook.SUFFIXES:
        sheets = workbook.read_sheets(file, sheet)
        return {Path(f"{file}#{name}"): with_plain_header(sheets[name]) for name in sheets}, ","
    lines = io.StringIO(read_text(file, MAX_BYTES), newline=None).readlines()
    return {file: with_plain_header(lines)}, _SEPARATORS


def _with_unit(heading: str, cell: str) -> str:
    unit = cell.strip(" ()[]")
    adds = heading and unit.lower() not in {*BLANKS, Column.of(0, heading).unit}
    return f"{heading} ({unit})" if adds else heading
