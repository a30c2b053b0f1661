"""Any mix of measurement files and folders, as one sweep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.calibration.files import workbook
from pinchlab.calibration.files.cells import Column
from pinchlab.calibration.files.exports import is_frequency, names_parameter, read_export, stops_of
from pinchlab.calibration.files.grids import position_headings, upright
from pinchlab.calibration.files.headings import parameters_in
from pinchlab.calibration.files.index import FILE, is_index, read_index
from pinchlab.calibration.files.levels import Options
from pinchlab.calibration.files.names import Place, places_of
from pinchlab.calibration.files.sweeps import (
    BANDWIDTH,
    EXPECTED,
    KNOWN,
    MAX_POSITION_M,
    POSITION,
    lookalikes,
    sweep_in,
)
from pinchlab.calibration.files.table import CLIENT, NAME_RULE, Table, is_name, read_table
from pinchlab.calibration.files.touchstone import is_touchstone, read_touchstone
from pinchlab.calibration.files.trace import SAME_FREQUENCY, Trace, hertz_text
from pinchlab.calibration.sweep import LevelKind, Reading, Sweep
from pinchlab.calibration.traces import Traces

MAX_FILES = 20_000
MAX_POINTS = 10_000_000
_TABLES = (".csv", ".tsv", *workbook.SUFFIXES)
_PLAIN_TEXT = (".txt", ".dat")


@dataclass(frozen=True, eq=False)
class Measurements:
    sweep: Sweep
    traces: Traces | None
    """A row for each reading, if all came from traces on one grid of frequencies."""
    frequency_hz: float | None
    """The measured frequency that the traces' levels were taken at, if at one."""
    band_hz: tuple[float, float] | None
    """The first and last frequency of the traces, if there were any."""
    files: tuple[Path, ...]
    """Every file that was read."""

    def sweep_for(self, frequency_hz: float | None) -> Sweep:
        """The sweep, with a warning if a frequency was asked for and no file has any."""
        if frequency_hz is None or self.band_hz:
            return self.sweep
        note = "--frequency-hz changes nothing, since no file holds a trace."
        return replace(self.sweep, notes=(*self.sweep.notes, note))


def read_measurements(
    paths: Sequence[Path],
    *,
    columns: Mapping[str, str] | None = None,
    level: LevelKind | None = None,
    frequency_hz: float | None = None,
    parameter: str | None = None,
) -> Measurements:
    """Read sweeps, Touchstone files, analysers' exports, index tables, and folders of them.

    A trace's level is its mean power, or that at the point nearest `frequency_hz`.
    `parameter` is an S-parameter, or a list such as "S21,S31" for a receiver on each port.
    """
    options = Options(level, parameters_in(parameter))
    reader = _Reader(columns, options, frequency_hz)
    for path in paths:
        for file in _files_in(path, options.notes) if path.is_dir() else [path]:
            reader.add(file)
    traces = reader.placed_traces(named={*paths})
    if reflections := [name for name in options.parameters if name[1] == name[2]]:
        options.notes.append(f"{reflections[0]} is a reflection, not the path to a receiver.")
    taken_hz = _common_frequency(traces, frequency_hz, options.notes) if traces else None
    reduced = [
        Sweep.of((_reading(t, frequency_hz) for t in traces if t.kind == kind), kind)
        for kind in dict.fromkeys(trace.kind for trace in traces)
    ]
    sweep = Sweep.merge([*reader.sweeps, *reduced])
    options.notes.extend(lookalikes("The files", [trace.client for trace in traces]))
    return Measurements(
        replace(sweep, notes=tuple(dict.fromkeys(options.notes))),
        None if reader.sweeps else _on_one_grid(sweep, traces),
        taken_hz,
        (float(traces[0].frequency_hz[0]), float(traces[0].frequency_hz[-1])) if traces else None,
        tuple(reader.files),
    )


class _Reader:
    def __init__(
        self, columns: Mapping[str, str] | None, options: Options, frequency_hz: float | None
    ) -> None:
        self.columns, self.options, self.frequency_hz = columns, options, frequency_hz
        self.sweeps: list[Sweep] = []
        self.files: list[Path] = []
        self._traces: dict[Path, tuple[Path, list[Trace]]] = {}
        self._listed: dict[Path, Place] = {}
        self._named_after: dict[str, Path] = {}
        self._points = 0

    def add(self, path: Path) -> None:
        if (key := path.resolve()) in self._traces:
            return
        self.files.append(workbook.split_sheet(path)[0])
        if len(self.files) > MAX_FILES:
            raise InputError(f"{path}: more than the limit of {MAX_FILES:,} files")
        traces = read_touchstone(path, self.options) if is_touchstone(path) else self._table(path)
        if traces:
            self._traces[key] = (path, traces)
        self._points += sum(len(trace.values) for trace in traces)
        if self._points > MAX_POINTS:
            raise InputError(f"{path}: more than the limit of {MAX_POINTS:,} points in all")

    def _table(self, path: Path) -> list[Trace]:
        table = read_table(
            path, KNOWN, f"{EXPECTED}, or freq_hz and s21_db", self.columns, also=_other_headings
        )
        if is_index(table):
            self._index(table)
            return []
        as_saved, table = table, upright(table)
        if self._holds_traces(table, rearranged=table is not as_saved):
            traces = read_export(table, self.options)
            if any(trace.x_m is not None and not trace.client for trace in traces):
                self._note_namesake(table)
            return [
                t if t.x_m is None else replace(t, client=t.client or table.name) for t in traces
            ]
        self.sweeps.append(sweep := sweep_in(table, self.options))
        if sweep.clients == (table.name,):
            self._note_namesake(table)
        return []

    def _note_namesake(self, table: Table) -> None:
        """For a table whose client is named after it."""
        path, name = table.path, table.name
        if (first := self._named_after.setdefault(name, path)).resolve() != path.resolve():
            self.options.notes.append(f"{first} and {path} are taken as one client, {name}.")

    def _holds_traces(self, table: Table, rearranged: bool) -> bool:
        axis = next(filter(is_frequency, table.columns), None)
        if axis is None or rearranged or not table.find(POSITION):
            return axis is not None
        # A sweep may just note each reading's frequency, as that of a radio that hops.
        radio = table.find(["snr", "status", *BANDWIDTH])
        if self.frequency_hz is not None and not radio:
            return True
        hertz = np.array(table.texts(axis))
        if len(set(hertz)) == 1 or all(len(set(hertz[r])) == 1 for r in stops_of(table).values()):
            return False
        if names_parameter(table) and not radio:
            return True
        self.options.notes.append(f"{table.path}: each row is a reading, whatever its frequency.")
        return False

    def _index(self, table: Table) -> None:
        if not table.find(CLIENT):
            self._note_namesake(table)
        for file, place in read_index(table, self.options.notes).items():
            if (key := file.resolve()) == table.path.resolve() or key in self._listed:
                if self._listed.get(key) == place:
                    continue
                raise table.error(f"{file} is an index, or is given another place by one")
            self._listed[key] = place
            self.add(file)
            if key not in self._traces or self._traces[key][1][0].x_m is not None:
                raise table.error(f"{file} has positions of its own; pass it by itself")

    def placed_traces(self, named: set[Path]) -> list[Trace]:
        """Each at the place that it, an index or its file's name gives."""
        loose = {
            key: path
            for key, (path, traces) in self._traces.items()
            if key not in self._listed and traces[0].x_m is None
        }
        if self._listed and (unlisted := {k: p for k, p in loose.items() if p not in named}):
            left = name_list([path.name for path in unlisted.values()])
            self.options.notes.append(f"Left out, since the index does not list them: {left}.")
            for key in unlisted:
                del loose[key], self._traces[key]
        places = dict(self._listed)
        if loose:
            places |= zip(loose, places_of([*loose.values()], self.options.notes), strict=True)
        return [
            _placed(trace, places.get(key))
            for key, (_, traces) in self._traces.items()
            for trace in traces
        ]


def _other_headings(columns: Sequence[Column]) -> list[Column]:
    """What marks the header of a table that is no plain sweep."""
    return [c for c in columns if is_frequency(c) or c.name in FILE] + position_headings(columns)


def _files_in(folder: Path, notes: list[str]) -> list[Path]:
    """The Touchstone files in and below a folder, or else its tables."""
    files = list(_visible_files(folder))
    tables, texts = ([f for f in files if f.suffix.lower() in s] for s in (_TABLES, _PLAIN_TEXT))
    chosen = list(filter(is_touchstone, files)) or tables or texts
    if not chosen:
        raise InputError(f"{folder}: the folder holds no Touchstone files and no tables")
    if tables and chosen is not tables:
        left = name_list([table.name for table in tables])
        notes.append(
            f"{folder}: read the Touchstone files, and not {left}. Name a table to use it."
        )
    return chosen


def _visible_files(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    for path in entries:
        if path.name.startswith((".", "~$", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in (folder.resolve(), *(p.resolve() for p in folder.parents)):
            yield from _visible_files(path)


def _placed(trace: Trace, place: Place | None) -> Trace:
    if place is None:
        return trace
    client = "_".join(filter(None, [place.client, trace.client]))
    if not is_name(client):
        raise InputError(f"{trace.source}: for the receiver, {NAME_RULE}")
    if abs(place.x_m) > MAX_POSITION_M:
        raise InputError(f"{trace.source}: the position is over the limit of {MAX_POSITION_M:g} m")
    return replace(trace, client=client, x_m=place.x_m)


def _reading(trace: Trace, frequency_hz: float | None) -> Reading:
    assert trace.x_m is not None
    return Reading(trace.x_m, trace.client, trace.level_db(frequency_hz))


def _same(hertz: np.typing.ArrayLike, other: np.typing.ArrayLike) -> bool:
    return np.shape(hertz) == np.shape(other) and np.allclose(hertz, other, SAME_FREQUENCY, 0)


def _common_frequency(
    traces: list[Trace], asked_hz: float | None, notes: list[str]
) -> float | None:
    """Levels compare only if they are of one band, or of one frequency."""
    first = traces[0]
    if asked_hz is None:
        for trace in traces:
            if not _same(trace.frequency_hz[[0, -1]], first.frequency_hz[[0, -1]]):
                raise InputError(
                    f"{trace.source} covers {trace.band}, but {first.source} covers {first.band}, "
                    "so their mean levels do not compare. Check that neither is cut short, or "
                    "pass a --frequency-hz that both hold"
                )
        low, high = first.frequency_hz[[0, -1]]
        if high > 2 * low:
            notes.append(
                f"The levels are means over {first.band}, more than an octave. "
                "--frequency-hz takes them at one frequency."
            )
        return float(low) if low == high else None
    taken = sorted({float(trace.frequency_hz[trace.nearest(asked_hz)]) for trace in traces})
    if not _same(taken, [asked_hz] * len(taken)):
        points = name_list([*dict.fromkeys(map(hertz_text, taken))])
        notes.append(f"The levels are at {points}, the nearest measured to {hertz_text(asked_hz)}.")
    return taken[0] if _same(taken[0], taken[-1]) else asked_hz


def _on_one_grid(sweep: Sweep, traces: list[Trace]) -> Traces | None:
    if not traces or not all(_same(t.frequency_hz, traces[0].frequency_hz) for t in traces):
        return None
    has_phase = all(trace.has_phase for trace in traces)
    values = np.array([trace.values for trace in traces])
    transmission = values if has_phase else np.abs(values).astype(np.complex128)
    return Traces(sweep.x_m, sweep.client, traces[0].frequency_hz, transmission, has_phase)
