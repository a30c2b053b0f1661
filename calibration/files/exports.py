"""Tables with a row for each frequency, as analysers export them."""

import re
from dataclasses import replace

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._words import name_list
from pinchlab.calibration.files.cells import HERTZ, Column
from pinchlab.calibration.files.choices import Choices, joined
from pinchlab.calibration.files.keys import FREQUENCY, POSITION
from pinchlab.calibration.files.level_columns import LevelColumns
from pinchlab.calibration.files.levels import ColumnLevels, levels_of, stated_kind
from pinchlab.calibration.files.remedies import Remedy, with_advice
from pinchlab.calibration.files.report import ColumnRead, ReadLog, Reason
from pinchlab.calibration.files.splits import Rows, check_splits
from pinchlab.calibration.files.table import Table, keys_read
from pinchlab.calibration.files.trace import MAX_FREQUENCY_HZ, Trace

# Read in any larger unit, such a number would be beyond every analyser.
_PLAINLY_HERTZ = 1e9


def is_frequency(column: Column) -> bool:
    if column.name == "f":
        return column.unit in HERTZ
    return column.name in FREQUENCY or bool(re.fullmatch(r"freq\d+", column.name))


def read_export(table: Table, choices: Choices, log: ReadLog) -> list[Trace]:
    """A trace for each column of levels, and for each position and client if columns give them."""
    axes = [column for column in table.columns if is_frequency(column)]
    axes = [column for column in axes if column.renamed] or axes
    position = table.find(POSITION)
    read = keys_read(position, *table.client_columns)
    others = [column for column in table.columns if column not in (*axes, *read)]
    # An export's parameter is never a matter of preference, so S21 counts as asked for.
    asked = replace(choices, parameters=choices.wanted)
    found = LevelColumns(table, others, asked, log, x_m=None, bare_names=False)
    _warn_of_other_ports(found, choices, log)
    columns = [_whole_levels(table, levels_of(table, each, log.notes)) for each in found.sources]
    kind = stated_kind(table, columns, choices) or "relative"
    for levels in columns:
        read |= levels.facts(kind)

    stops, traces, repeats = stops_of(table), [], []
    for levels in columns:
        source = levels.source
        axis = _axis_of(source.column, axes)
        read[axis], hertz = _frequencies(table, axis)
        factors = [
            column
            for column in others
            if column not in read and found.left_out.get(column) not in ("reflection", "phase")
        ]
        if len(np.unique(hertz)) * len(stops) < len(hertz) or len(stops) > 1:
            repeats += check_splits(table, factors, [*stops.values()], hertz, [levels])
        level_db = np.where(levels.is_bound, -np.inf, levels.level_db)
        values = (10 ** (level_db / 20)).astype(np.complex128)
        if levels.phase_rad is not None:
            values *= np.exp(1j * levels.phase_rad)
        has_phase = levels.phase_rad is not None
        is_transmission = bool(source.meaning.parameter) or source.meaning.form in ("loss", "real")
        may_repeat = bool(position or repeats or table.ignored)
        for (x_m, client), stop in stops.items():
            for sweep in _sweeps_in(hertz[stop], may_repeat):
                rows = stop[sweep]
                traces.append(
                    Trace(
                        str(table.path),
                        hertz[rows],
                        values[rows],
                        has_phase,
                        kind,
                        joined(client, source.client),
                        x_m,
                        from_vna=is_transmission or has_phase,
                    )
                )
    reasons: dict[Column, Reason] = found.left_out | dict.fromkeys(repeats, "repeats")
    log.files[table.path] = table.describe("traces", read, reasons, "column" if position else None)
    return traces


def stops_of(table: Table) -> dict[tuple[float | None, str], Rows]:
    """The rows of each position and client. The position is None if no column gives it."""
    position = table.find(POSITION)
    if not position and not table.client_columns:
        return {(None, ""): np.arange(len(table.lines))}
    places: list[float | None] = [None] * len(table.lines)
    if position:
        x_m = table.metres(position)
        table.refuse(np.isnan(x_m), "the position is missing", position)
        places = list(x_m.tolist())
    groups: dict[tuple[float | None, str], list[int]] = {}
    for row, stop in enumerate(zip(places, table.clients(), strict=True)):
        groups.setdefault(stop, []).append(row)
    return {stop: np.array(rows) for stop, rows in groups.items()}


def _frequencies(table: Table, column: Column) -> tuple[ColumnRead, Floats]:
    """What the column was read as, and its frequencies in Hz."""
    column = table.with_unit_of_cells(replace(column, name="frequency"), HERTZ)
    if column.unit is None and np.any(table.numbers(column) >= _PLAINLY_HERTZ):
        column = replace(column, unit="hz")
    hertz = table.quantity(column, HERTZ, MAX_FREQUENCY_HZ)
    table.refuse(np.isnan(hertz), "the frequency is missing", column)
    return keys_read(column)[column], hertz.round(3)  # 62.5 / 1e-9 is not quite 62.5e9


def _whole_levels(table: Table, levels: ColumnLevels) -> ColumnLevels:
    """Refuse a trace with a blank or a bound."""
    is_blank, column = np.isnan(levels.level_db), levels.source.column
    table.refuse(levels.is_bound & ~is_blank, "a trace cannot hold a bound", column)
    table.refuse(~levels.is_bound & is_blank, "the level is missing", column)
    return levels


def _sweeps_in(hertz: Floats, may_repeat: bool) -> list[Rows]:
    """The rows of each pass over the frequencies, rising. Unwanted repeats stay, to be refused."""
    order = np.argsort(hertz, kind="stable")
    passes = np.arange(len(hertz)) - np.searchsorted(hertz[order], hertz[order])
    if passes.any() and not may_repeat:
        return [np.arange(len(hertz))]
    return [order[passes == number] for number in range(passes.max() + 1)]


def _axis_of(column: Column, axes: list[Column]) -> Column:
    """A trace's column of frequencies: the one with its number, or else the nearest to its left."""
    number = re.search(r"\d+$", column.name)
    numbered = [axis for axis in axes if number and axis.name == f"freq{number[0]}"]
    to_the_left = [axis for axis in axes if axis.index < column.index]
    return (numbered or to_the_left or axes[:1])[-1]


def _warn_of_other_ports(found: LevelColumns, choices: Choices, log: ReadLog) -> None:
    """Warn of unread paths from port 1, since they may be other receivers."""
    unread = [
        parameter
        for column, reason in found.left_out.items()
        if reason == "other_parameter" and (parameter := found.meanings[column].parameter)
        if parameter.endswith("1")
    ]
    if unread and not choices.parameters:
        every = ",".join(dict.fromkeys([*choices.wanted, *unread]))
        advice = Remedy.CHOOSE_PARAMETER.advice("--parameter", every, parameter="each")
        message = f"These traces were not read: {name_list([*dict.fromkeys(unread)])}"
        log.notes.append(with_advice(message, advice) + ".")
