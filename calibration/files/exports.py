"""Tables with a row for each frequency, as analysers export them."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab._words import name_list
from pinchlab.calibration.files.cells import HERTZ, METRES, Column
from pinchlab.calibration.files.headings import meanings_of
from pinchlab.calibration.files.levels import (
    Options,
    Source,
    find_sources,
    kind_of,
    levels_of,
    phases_of,
)
from pinchlab.calibration.files.sweeps import MAX_POSITION_M, POSITION
from pinchlab.calibration.files.table import CLIENT, Table
from pinchlab.calibration.files.trace import MAX_FREQUENCY_HZ, Trace

_FREQUENCY = re.compile(r"freq\d*|frequency|frequenz|stimulus")
# Read in any larger unit, such a number would be beyond every analyser.
_PLAINLY_HERTZ = 1e9


def is_frequency(column: Column) -> bool:
    return bool(_FREQUENCY.fullmatch(column.name)) or (column.name == "f" and column.unit in HERTZ)


def frequencies_of(table: Table, column: Column) -> Floats:
    if column.unit is None and np.any(table.numbers(column) >= _PLAINLY_HERTZ):
        column = replace(column, unit="hz")
    hertz = table.quantity(column, HERTZ, MAX_FREQUENCY_HZ)
    table.refuse(np.isnan(hertz), "the frequency is missing", column)
    return hertz.round(3)  # 62.5 / 1e-9 is not quite 62.5e9


def values_of(table: Table, source: Source, notes: list[str]) -> tuple[Floats, Floats | None]:
    """Levels in dB, with -inf for a zero, and phases."""
    level_db, bound = levels_of(table, source, notes)
    table.refuse(bound & ~np.isnan(level_db), "a trace cannot hold a bound", source.column)
    table.refuse(~bound & np.isnan(level_db), "the level is missing", source.column)
    return np.where(bound, -np.inf, level_db), phases_of(table, source)


def amplitudes(level_db: Floats, phase: Floats | None = None) -> NDArray[np.complex128]:
    return np.asarray(10 ** (level_db / 20) * np.exp(1j * (0 if phase is None else phase)))


def _sweeps_in(hertz: Floats, repeats: bool) -> list[NDArray[np.intp]]:
    """The rows of each pass over the frequencies, rising. Unwanted repeats stay, to be refused."""
    order = np.argsort(hertz, kind="stable")
    passes = np.arange(len(hertz)) - np.searchsorted(hertz[order], hertz[order])
    if passes.any() and not repeats:
        return [np.arange(len(hertz))]
    return [order[passes == number] for number in range(passes.max() + 1)]


def _axis_of(column: Column, axes: list[Column]) -> Column:
    """Where each trace has its own frequencies, they share its number or stand to its left."""
    numbered = [a for a in axes if a.name.removeprefix("freq") in re.findall(r"\d+$", column.name)]
    return (numbered or [axes[0], *(axis for axis in axes if axis.index < column.index)])[-1]


def names_parameter(table: Table) -> bool:
    return any(meaning.parameter for meaning in meanings_of(table.columns).values())


def read_export(table: Table, options: Options) -> list[Trace]:
    """A trace for each level column, and for each position and client if columns give them."""
    axes = [column for column in table.columns if is_frequency(column)]
    position, client = table.find(POSITION), table.find(CLIENT)
    others = [column for column in table.columns if column not in (*axes, position, client)]
    # Beside an S-parameter, a power is the source's.
    sources = find_sources(table, others, replace(options, parameters=options.wanted), bare=False)
    if not sources:
        headings = ", ".join(column.heading for column in others[:20])
        raise table.error(
            f"no heading says what was measured, among: {headings}. Pass --column "
            "level_db=HEADING; or if the columns are positions, give each its unit, as in 125mm"
        )
    _note_unread(others, sources, options.notes)
    read = [values_of(table, source, options.notes) for source in sources]
    kind = kind_of(
        table, sources, np.array([level_db for level_db, _ in read]), options, "relative"
    )
    traces, groups = [], stops_of(table)
    for source, (level_db, phase) in zip(sources, read, strict=True):
        hertz = frequencies_of(table, _axis_of(source.column, axes))
        values, place, known = amplitudes(level_db, phase), str(table.path), phase is not None
        for (x_m, name), group in groups.items():
            name = "_".join(filter(None, [name, source.client]))
            for sweep in _sweeps_in(hertz[group], repeats=bool(position)):
                rows = group[sweep]
                traces.append(Trace(place, hertz[rows], values[rows], known, kind, name, x_m))
    return traces


def _note_unread(others: list[Column], sources: list[Source], notes: list[str]) -> None:
    """Other receivers may have been meant. The rest of a two-port's matrix goes without saying."""
    read = {source.column for source in sources}
    usual = {"S11", "S12", "S22", *(source.meaning.parameter for source in sources)} - {None}
    unread = [
        column.heading
        for column, meaning in meanings_of(others).items()
        if meaning.marked and meaning.form in ("level", "loss", "magnitude", "linear", "real")
        if column not in read and meaning.parameter not in usual
    ]
    if unread:
        notes.append(f"These traces were not read: {name_list(unread)}.")


def stops_of(table: Table) -> dict[tuple[float | None, str], NDArray[np.intp]]:
    """The rows of each position and client."""
    position, client = table.find(POSITION), table.find(CLIENT)
    if not position and not client:
        return {(None, ""): np.arange(len(table.lines))}
    places: list[float | None] = [None] * len(table.lines)
    if position:
        x_m = table.quantity(position, METRES, MAX_POSITION_M)
        table.refuse(np.isnan(x_m), "the position is missing", position)
        places = list(x_m.tolist())
    names = table.names(client) if client else [""] * len(places)
    if client:
        table.refuse([not name for name in names], "the client is missing", client)
    groups: dict[tuple[float | None, str], list[int]] = {}
    for row, stop in enumerate(zip(places, names, strict=True)):
        groups.setdefault(stop, []).append(row)
    return {stop: np.array(rows) for stop, rows in groups.items()}
