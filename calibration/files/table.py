"""A table of text cells, with its columns as names, numbers and quantities."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._files import unguard_cell
from pinchlab.calibration.files.cells import (
    DECIBELS,
    METRES,
    NAME_RULE,
    AmbiguousNumberError,
    Column,
    decimal_marks,
    is_name,
    is_number_or_bound,
    parse_number,
)
from pinchlab.calibration.files.choices import joined
from pinchlab.calibration.files.keys import CLIENT, LEVELS, MAX_POSITION_M, key_of
from pinchlab.calibration.files.remedies import Advice, ReadError, Remedy
from pinchlab.calibration.files.report import (
    ColumnRead,
    Content,
    FilesRead,
    LeftOut,
    PositionSource,
    Reason,
)

MOST_SUGGESTIONS = 3
_SUMMARIES = ("total", "sum", "mean", "average")
_UNIT_SPELLINGS = {"hz": "Hz", "khz": "kHz", "mhz": "MHz", "ghz": "GHz"}


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` is by column, and `lines` holds each row's line in the file."""

    path: Path
    separator: str
    header_line: int
    columns: list[Column]
    lines: list[int]
    cells: list[Sequence[str]]
    has_options: bool
    """Whether the command that reads it has options such as --column."""
    name: str
    """The name for a client that the table does not name."""
    ignored: tuple[str, ...] = ()
    """The headings of the columns that the user asked to leave out."""
    where: tuple[tuple[str, str], ...] = ()
    """The headings and values by which the user chose the rows."""

    def error(
        self,
        cause: str,
        column: Column | None = None,
        row: int | None = None,
        advice: Sequence[Advice | None] = (),
    ) -> ReadError:
        """An error that names the file, the line and the column."""
        place = f"{self.path}, line {self.header_line if row is None else self.lines[row]}"
        if column:
            place += f", column {column.heading or column.number}"
        return ReadError(f"{place}: {cause}", *advice)

    def refuse(
        self, wrong: object, cause: str, column: Column, advice: Sequence[Advice | None] = ()
    ) -> None:
        """Raise an error for the first row that `wrong` marks."""
        if np.any(rows := np.asarray(wrong)):
            row = int(rows.argmax())
            cell = self.cells[column.index][row].strip()
            raise self.error(f"{cause} (got {cell[:40]!r})" if cell else cause, column, row, advice)

    def reference(self, column: Column) -> str | None:
        """How an option refers to the column, or None if no option can."""
        if not self.has_options or not (column.number or column.from_title):
            return None
        first = next(c for c in self.columns if c.heading.lower() == column.heading.lower())
        is_plain = column.heading and column.heading.isprintable() and "=" not in column.heading
        return column.heading if is_plain and first == column else str(column.number)

    def advise_key(self, remedy: Remedy, key: str, column: Column, **values: str) -> Advice | None:
        """Advice to read a column as `key`, if an option can say so."""
        if not (reference := self.reference(column)):
            return None
        label = column.heading if reference == column.heading else f"column {reference}"
        values |= {"heading": label, "key": key}
        return remedy.advice("--column", f"{key}={reference}", **values)

    def advise_option(self, remedy: Remedy, option: str, *columns: Column) -> Advice | None:
        """Advice to pass an option, such as --ignore, once for each of the columns."""
        options = []
        for column in columns:
            if not (reference := self.reference(column)):
                return None
            options += [option, reference]
        heading = columns[0].label if len(columns) == 1 else "each of them"
        return remedy.advice(*options, heading=heading)

    def find(self, names: Collection[str]) -> Column | None:
        """The column that the user gave one of these names, or else the first name's."""
        # A heading such as rx_dbm holds levels, and not the names of receivers.
        matches = [
            column
            for column in self.columns
            if column.name in names and not (column.name in CLIENT and column.unit in DECIBELS)
        ]
        if given := [column for column in matches if column.renamed]:
            return given[0]
        matches = [column for column in matches if not column.from_title] or matches
        for name in names:
            found = [column for column in matches if column.name == name]
            if len(found) > 1:
                advice = [Remedy.REMOVE_COLUMN.advice()]
                raise self.error(f"repeats column {found[0].heading}", found[1], advice=advice)
            if found:
                return found[0]
        return None

    def require(self, names: Collection[str], usual: str) -> Column:
        if column := self.find(names):
            return column
        raise self.lacks(usual)

    def lacks(self, key: str, *more: Advice) -> ReadError:
        """The error for a missing key, which suggests the columns that could hold it."""
        wants_numbers = key not in ("client", "file")
        spare = [
            column
            for column in self.columns
            if not (key_of(column.name) or column.name in LEVELS or column.renamed)
            if any(self.texts(column)) and (self.has_numbers(column) or not wants_numbers)
        ]
        if key in ("x_m", "u_m"):
            spare = [column for column in spare if column.unit in (None, *METRES)]
        advice = [
            self.advise_key(Remedy.NAME_COLUMN, _in_own_unit(key, column), column)
            for column in spare[:MOST_SUGGESTIONS]
        ]
        headings = ", ".join(column.label for column in self.columns[:20])
        advice += [*more, Remedy.ADD_COLUMN.advice(key=key)]
        return self.error(f"no column {key} among: {headings}", advice=advice)

    def texts(self, column: Column) -> list[str]:
        return [cell.strip() for cell in self.cells[column.index]]

    def has_numbers(self, column: Column) -> bool:
        return any(map(is_number_or_bound, self.cells[column.index]))

    def names(self, column: Column) -> list[str]:
        """Clients' names, exactly as written: 007 stays 007."""
        texts = self.texts(column)
        names = {text: unguard_cell(text) for text in dict.fromkeys(texts)}
        for text, name in names.items():
            if not is_name(name):
                raise self.error(f"{NAME_RULE} (got {name[:40]!r})", column, texts.index(text))
        if texts[-1].lower() in _SUMMARIES and texts.count(texts[-1]) == 1 < len(texts):
            cause = f"{texts[-1]} looks like a summary row"
            raise self.error(cause, column, -1, [Remedy.REMOVE_ROW.advice()])
        if column.from_title:
            names = {text: f"{column.heading}={name}" for text, name in names.items()}
        return [names[text] for text in texts]

    @cached_property
    def client_columns(self) -> list[Column]:
        """The columns that name each row's client. Only the user can give more than one."""
        given = [column for column in self.columns if column.renamed and column.name in CLIENT]
        found = self.find(CLIENT)
        return given or ([found] if found else [])

    def clients(self, needed: object = True) -> list[str]:
        """Each row's client, or "" without a column of clients. `needed` rows must have one."""
        if not self.client_columns:
            return [""] * len(self.lines)
        parts = [self.names(column) for column in self.client_columns]
        names = parts[0] if len(parts) == 1 else list(map(joined, *parts))
        missing = np.array([not name for name in names]) & np.asarray(needed)
        self.refuse(missing, "the client is missing", self.client_columns[0])
        return names

    def numbers(self, column: Column, cells: Sequence[str] | None = None) -> Floats:
        """The column's numbers, with NaN for blanks. `cells` replaces the column's own."""
        cells = self.cells[column.index] if cells is None else cells
        text = "".join(cells)
        if "_" not in text and not (self._has_commas and "," in self._marks):
            with suppress(ValueError):
                return np.array([float(cell or "nan") for cell in cells])
        semicolons = self.separator == ";" and "," in text
        marks = decimal_marks(_sample(cells)) or self._marks or {"," if semicolons else "."}
        if marks == {","} and "." not in text and "_" not in text:
            with suppress(ValueError):
                return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
        values: dict[str, float] = {}
        for row, cell in enumerate(cells):
            if cell not in values:
                try:
                    values[cell] = parse_number(cell, column.unit, marks)
                except AmbiguousNumberError as error:
                    advice = [Remedy.WRITE_DECIMAL_POINTS.advice()]
                    raise self.error(str(error), column, row, advice) from error
                except ValueError as error:
                    raise self.error(str(error), column, row) from error
        return np.array([values[cell] for cell in cells])

    def quantity(self, column: Column, units: Mapping[str, float], limit: float) -> Floats:
        """The column in SI units, by the unit that its heading states."""
        column = self.with_unit_of_cells(column, units)
        if column.unit is None or column.unit not in units:
            name = key_of(column.name) or column.name
            advice = [
                self.advise_key(
                    Remedy.STATE_UNIT,
                    f"{name}_{unit}",
                    column,
                    unit=_UNIT_SPELLINGS.get(unit, unit),
                )
                for unit in units
            ]
            advice.append(Remedy.WRITE_UNIT.advice(example=f"{name}_{next(iter(units))}"))
            raise self.error("the unit is ambiguous", column, advice=advice)
        values = self.numbers(column)
        scale = units[column.unit]
        self.refuse(np.abs(values) > limit * scale, f"over the limit of {limit * scale:g}", column)
        return values / scale

    def with_unit_of_cells(self, column: Column, units: Collection[str]) -> Column:
        """If the heading has no unit, take one that every cell ends in, as in `28.0 GHz`."""
        if column.unit is None:
            endings = {re.sub(r"^[^a-z]*", "", text.lower()) for text in self.texts(column)}
            if len(endings) == 1 and endings <= {*units}:
                return replace(column, unit=endings.pop())
        return column

    def metres(self, column: Column) -> Floats:
        return self.quantity(column, METRES, MAX_POSITION_M)

    def describe(
        self,
        content: Content,
        read: Mapping[Column, ColumnRead],
        reasons: Mapping[Column, Reason] | None = None,
        positions_from: PositionSource | None = None,
    ) -> FilesRead:
        """The facts of how the table was read. Every column that is not in `read` was left out."""
        left_out = [LeftOut(heading, "asked") for heading in self.ignored]
        for column in self.columns:
            reason = (reasons or {}).get(column, "unknown")
            is_padding = not column.heading and not any(self.texts(column))
            if column in read or is_padding or (column.from_title and reason == "unknown"):
                continue
            left_out.append(LeftOut(column.label, reason))
        used = tuple(read[column] for column in self.columns if column in read)
        return FilesRead(content, used, tuple(left_out), positions_from, self.where)

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in "".join(cells) for cells in self.cells)

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(_sample([*chain.from_iterable(map(_sample, self.cells))]))


def keys_read(*columns: Column | None) -> dict[Column, ColumnRead]:
    """The facts for columns that were read as the keys which their headings stand for."""
    return {
        column: ColumnRead(column.label, joined(key_of(column.name) or column.name, column.unit))
        for column in columns
        if column
    }


def _in_own_unit(key: str, column: Column) -> str:
    """The key with the unit that the column's heading states: x_m becomes x_mm for `Weg (mm)`."""
    usual = Column.of(0, key)
    if usual.unit == "db" and column.unit == "dbm":
        return "level_dbm"
    return f"{usual.name}_{column.unit}" if usual.unit and column.unit else key


def _sample(cells: Sequence[str]) -> Sequence[str]:
    return cells[:: len(cells) // 5000 + 1]
