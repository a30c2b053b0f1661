"""Tables with a column for each position, or for each frequency."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from pinchlab.calibration.files.cells import HERTZ, METRES, Column, is_number
from pinchlab.calibration.files.exports import is_frequency
from pinchlab.calibration.files.headings import meaning_of
from pinchlab.calibration.files.keys import CLIENT, POSITION
from pinchlab.calibration.files.names import length_in, metres_of
from pinchlab.calibration.files.remedies import Advice, ReadError, Remedy
from pinchlab.calibration.files.table import Table

MAX_LEVELS = 2_000_000
_NO_POSITION = "expected a position with its unit, as in 125mm"
_FREQUENCY = re.compile(r"(?:f ?= ?)?(\d[\d.,]*(?:e\+?\d+)?) ?_?([kmg]?hz)", re.IGNORECASE)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rearranged(Table):
    """A table with its cells moved about, whose errors name their places in the file."""

    original: Table
    from_row: dict[int, Sequence[int | None]]
    from_column: dict[int, Sequence[int]]

    @property
    def positions_in_headings(self) -> bool:
        position = self.find(POSITION)
        return position is not None and not position.number

    def error(
        self,
        cause: str,
        column: Column | None = None,
        row: int | None = None,
        advice: Sequence[Advice | None] = (),
    ) -> ReadError:
        if column is None:
            return self.original.error(cause, advice=advice)
        at = self.original.columns[self.from_column[column.index][row or 0]]
        return self.original.error(cause, at, self.from_row[column.index][row or 0], advice)


def position_headings(columns: Sequence[Column]) -> list[Column]:
    """Headings such as 125mm, or plain numbers after a corner that gives their unit."""
    found = [column for column in columns if length_in(column.heading)]
    if len(found) < 2 and _corner_unit(columns[0]):
        found = [column for column in columns[1:] if is_number(column.heading)]
    return found if len(found) > 1 else []


def upright(table: Table) -> Table:
    """The same data with a row for each position, and frequency if there are any."""
    position = table.find(POSITION)
    if position and any(map(is_number, table.texts(position))):
        bands = [column for column in table.columns if _FREQUENCY.fullmatch(column.heading)]
        return _by_frequency(table, bands) if len(bands) > 1 else table
    if not (stops := position_headings(table.columns)):
        if sum(is_number(column.heading) for column in table.columns) > 2:
            advice = [Remedy.WRITE_POSITIONS.advice()]
            raise table.error("the headings are numbers with no unit", advice=advice)
        return table
    labels = _labels(table, stops)
    unit = _corner_unit(table.columns[0]) or ""
    lengths = []
    for stop in stops:
        if not (length := length_in(stop.heading) or length_in(stop.heading + unit)):
            raise table.error(_NO_POSITION, stop)
        lengths.append(length)
    places = [f"{table.path}, line {table.header_line}, column {stop.heading}" for stop in stops]
    x_m = list(map(repr, metres_of(lengths, places)))
    rests = [(n.string[: n.start()] + n.string[n.end() :]).strip(" _@") for n in lengths]
    corner = Column.of(0, re.split(r"\s*[\\/]\s*", table.columns[0].heading)[0])
    labels = [corner if column.index == 0 and is_frequency(corner) else column for column in labels]
    # The corner may say what the cells hold.
    if (
        stops[0].index
        and not is_frequency(corner)
        and (said := meaning_of(corner.heading)).evidence != "none"
    ):
        rests = [f"{rest} {corner.heading.replace(said.client, '', 1)}".strip() for rest in rests]
    if any(map(is_frequency, labels)) or len(set(rests)) > 1:
        return _stacked(table, labels, stops, Column.of(0, "x_m"), x_m, rests)
    return _turned(table, labels, stops, x_m, rests[0])


def _labels(table: Table, stops: list[Column]) -> list[Column]:
    """The columns that say what each row is."""
    taken = set(stops)
    labels = [c for c in table.columns if c not in taken and any(table.texts(c))]
    for label in labels:
        if label.from_title:
            continue
        stray = label.index > stops[0].index and not (is_frequency(label) or label.name in CLIENT)
        if (stray or is_number(label.heading)) and any(map(is_number, table.texts(label))):
            raise table.error(_NO_POSITION, label)
        placed = label.unit in METRES and label.name not in CLIENT and not _corner_unit(label)
        if placed and not table.find(CLIENT) and all(map(is_number, table.texts(label))):
            advice = [
                table.advise_key(Remedy.NAME_COLUMN, f"x_{label.unit}", label),
                Remedy.HEAD_CLIENTS.advice(),
            ]
            raise table.error("both the rows and the columns are positions", label, advice=advice)
    return labels


def _corner_unit(corner: Column) -> str | None:
    last = Column.of(0, re.split(r"[\\/]", corner.heading)[-1])
    return last.unit if last.name in POSITION and last.unit in METRES else None


def _by_frequency(table: Table, bands: list[Column]) -> Table:
    matches = [match for band in bands if (match := _FREQUENCY.fullmatch(band.heading))]
    hertz = [
        repr(float(table.numbers(band, [match[1]])[0]) / HERTZ[match[2].lower()])
        for band, match in zip(bands, matches, strict=True)
    ]
    labels = [column for column in table.columns if column not in bands]
    return _stacked(table, labels, bands, Column.of(0, "frequency_hz"), hertz, [""] * len(bands))


def _turned(
    table: Table, labels: list[Column], stops: list[Column], x_m: list[str], rest: str
) -> Table:
    """Swap rows and columns, so that each row's label is understood as any heading is."""
    rows = range(len(table.lines))
    label = table.find(CLIENT) or next((c for c in labels[::-1] if c.index < stops[0].index), None)
    if not label and len(rows) > 1:
        advice = [Remedy.ADD_COLUMN.advice(key="client")]
        raise table.error("no column says whose levels each row holds", advice=advice)
    names = table.names(label) if label else ["dB"]
    if label:
        table.refuse([not name for name in names], "the client is missing", label)
    if label and label.name in CLIENT:
        return _stacked(table, labels, stops, Column.of(0, "x_m"), x_m, [rest] * len(stops))
    headings = ["x_m", *(f"{name} {rest}".strip() for name in names)]
    cells = [x_m, *([table.cells[stop.index][row] for stop in stops] for row in rows)]
    from_row = {index: [row] * len(stops) for index, row in enumerate([None, *rows])}
    from_column = {index: [stop.index for stop in stops] for index in from_row}
    columns = [Column.of(index, heading) for index, heading in enumerate(headings)]
    return _rearranged(table, columns, cells, dict(from_row), dict(from_column))


def _stacked(
    table: Table,
    labels: list[Column],
    stops: list[Column],
    axis: Column,
    values: list[str],
    rests: list[str],
) -> Table:
    """One block of rows for each of `values`, and a level column for each of `rests`."""
    blocks: dict[tuple[str, int], dict[str, Column]] = {}
    for stop, value, rest in zip(stops, values, rests, strict=True):
        repeat = 0
        while rest in blocks.setdefault((value, repeat), {}):
            repeat += 1
        blocks[value, repeat][rest] = stop
    kinds = list(dict.fromkeys(rests))
    for block in blocks.values():
        if lacking := [rest for rest in kinds if rest not in block]:
            cause = f"this position has no column for {lacking[0] or 'the level'}, as others do"
            raise table.error(cause, next(iter(block.values())))
    count = len(table.lines)
    if count * len(stops) > MAX_LEVELS:
        raise table.error(f"more than the limit of {MAX_LEVELS:,} cells for a table of this shape")
    sources = [[block[rest] for block in blocks.values()] for rest in kinds]
    sources = [sources[0], *([label] * len(blocks) for label in labels), *sources]
    cells: list[Sequence[str]] = [
        [cell for column in source for cell in table.cells[column.index]] for source in sources
    ]
    cells[0] = [value for value, _ in blocks for _ in range(count)]
    # An analyser's bare numbers may as well be magnitudes or losses.
    bare = "level" if any(map(is_frequency, [axis, *labels])) else "dB"
    columns = [axis, *labels, *(Column.of(0, rest or bare) for rest in kinds)]
    return _rearranged(
        table,
        [replace(column, index=index) for index, column in enumerate(columns)],
        cells,
        dict.fromkeys(range(len(columns)), [*range(count)] * len(blocks)),
        {
            n: np.repeat([c.index for c in source], count).tolist()
            for n, source in enumerate(sources)
        },
    )


def _rearranged(
    table: Table,
    columns: list[Column],
    cells: Sequence[Sequence[str]],
    from_row: dict[int, Sequence[int | None]],
    from_column: dict[int, Sequence[int]],
) -> Table:
    kept = {field.name: getattr(table, field.name) for field in fields(Table)}
    kept |= {"columns": columns, "cells": list(cells), "lines": [0] * len(cells[0])}
    return Rearranged(**kept, original=table, from_row=from_row, from_column=from_column)
