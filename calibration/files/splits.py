"""Columns that divide one client's rows into different measurements, such as a polarisation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab._words import name_list
from pinchlab.calibration.files.blocks import BLOCK
from pinchlab.calibration.files.cells import METRES, Column, is_number
from pinchlab.calibration.files.headings import meaning_of
from pinchlab.calibration.files.keys import POSITION
from pinchlab.calibration.files.levels import ColumnLevels
from pinchlab.calibration.files.receivers import mean_curve
from pinchlab.calibration.files.remedies import ReadError, Remedy
from pinchlab.calibration.files.table import Table
from pinchlab.calibration.sweep import Sweep

Rows = NDArray[np.intp]
_LEAST_DIFFERENCE_DB = 0.7
_PLAIN_DIFFERENCE_DB = 3.0
_LEAST_SHARE_OF_ROWS = 0.8
_MOST_QUANTITIES = 32


@dataclass(frozen=True, eq=False)
class Labels:
    """An unused column of one position's readings, with its cell for each reading."""

    table: Table
    column: Column
    texts: list[str]


def check_splits(
    table: Table,
    unused: Sequence[Column],
    groups: Sequence[Rows],
    axis: Floats,
    levels: Sequence[ColumnLevels],
) -> list[Column]:
    """Ask about any unused column whose values go with different curves.

    `groups` holds the rows that would be pooled into each curve, and `axis` each row's position
    or frequency. Returns the columns that only tell repeats of the same curve apart.
    """
    repeats = []
    for column in unused:
        texts = table.texts(column)
        values = list(dict.fromkeys(texts))
        _check_quantities(table, column, values, levels[0])
        if not 1 < len(values) <= len(texts) / 2:
            continue
        differences = _differences_by_label(texts, groups, axis, [each.level_db for each in levels])
        if _differ(differences, values) or _is_stepped_power(table, column, groups):
            cause = f"the levels differ between the rows of {_listed(values)}"
            if column.from_title:
                lines = name_list([str(table.lines[texts.index(value)]) for value in values])
                blocks = f"the blocks {_listed(values)}, which start at lines {lines}"
                cause = f"the levels differ between {blocks}"
            raise _question(table, column, values, cause)
        if differences:
            repeats.append(column)
    return repeats


def check_splits_across_files(files: Sequence[tuple[Sweep, Sequence[Labels]]]) -> None:
    """Ask about any unused column that splits the readings of files which hold one position each.

    One such file cannot tell a lasting difference from noise, but all of them together can.
    """
    by_heading: dict[str, list[tuple[Sweep, Labels]]] = defaultdict(list)
    for sweep, unused in files:
        for labels in unused:
            by_heading[labels.column.label.lower()].append((sweep, labels))
    for found in by_heading.values():
        texts = [text for _, labels in found for text in labels.texts]
        values = list(dict.fromkeys(texts))
        if not 1 < len(values) <= len(texts) / 2:
            continue
        sweep = Sweep.merge([sweep for sweep, _ in found])
        groups = rows_by_label(sweep.client)
        if _differ(_differences_by_label(texts, groups, sweep.x_m, [sweep.snr_db]), values):
            first = found[0][1]
            cause = f"the levels differ between the rows of {_listed(values)}"
            # --where is refused by a file that has no row with its value.
            shared = set(values).intersection(*(labels.texts for _, labels in found))
            raise _question(first.table, first.column, [v for v in values if v in shared], cause)


def rows_by_label(labels: NDArray[np.generic]) -> list[Rows]:
    """The row numbers that share each distinct label."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def _listed(values: list[str]) -> str:
    return name_list([value or "blank" for value in values])


def _differences_by_label(
    texts: list[str], groups: Sequence[Rows], axis: Floats, levels_db: Sequence[Floats]
) -> list[Floats]:
    """The differences in level between rows of one group that have different `texts`."""
    values, labels = np.unique(texts, return_inverse=True)
    differences = []
    for rows in groups:
        passes = _passes(rows, labels, axis)
        for level_db in levels_db:
            differences += _differences(passes, axis, level_db)
    if differences or any(map(is_number, values)):
        return differences
    # Receivers named in the column may each have been read along a part of the guide.
    return _differences_at_shared_stops(groups, labels, axis, levels_db[0])


def _passes(rows: Rows, labels: Rows, axis: Floats) -> list[Rows]:
    """The rows of each label that makes a pass of its own, through every third of the axis.

    A column that merely follows the level, such as a radio's MCS, makes no such passes.
    """
    stops, rank = np.unique(axis[rows], return_inverse=True)
    parts = min(3, len(stops))
    part = rank * parts // len(stops)
    passes = [rows[own] for own in rows_by_label(labels[rows]) if len(set(part[own])) == parts]
    passes = [own for own in passes if len(own) > 1]
    return passes if sum(map(len, passes)) >= _LEAST_SHARE_OF_ROWS * len(rows) else []


def _differences(passes: list[Rows], axis: Floats, level_db: Floats) -> list[Floats]:
    """Each later pass's levels less the first's, where both were measured."""
    curves = [mean_curve(axis[rows], level_db[rows]) for rows in passes]
    curves = [curve for curve in curves if len(curve[0])]
    differences = []
    for x, curve_db in curves[1:]:
        difference = curve_db - np.interp(x, *curves[0], left=np.nan, right=np.nan)
        if np.isfinite(difference).any():
            differences.append(difference[np.isfinite(difference)])
    return differences


def _differences_at_shared_stops(
    groups: Sequence[Rows], labels: Rows, axis: Floats, level_db: Floats
) -> list[Floats]:
    """The difference between two labels' mean levels, at each stop that has more than one."""
    differences = []
    for rows in groups:
        heard = rows[np.isfinite(level_db[rows])]
        for at_stop in rows_by_label(axis[heard]):
            stop = heard[at_stop]
            means_db = [
                level_db[stop[own]].mean() for own in rows_by_label(labels[stop]) if len(own)
            ]
            if len(means_db) > 1:
                differences.append(np.array([means_db[1] - means_db[0]]))
    return differences


def _differ(differences: list[Floats], values: list[str]) -> bool:
    """Whether the passes differ by more than repeats of one measurement would."""
    if not differences:
        return False
    mean_square = np.mean(np.concatenate(differences) ** 2)
    # Noise changes from one stop to the next, and a real difference carries over.
    products = np.concatenate([each[1:] * each[:-1] for each in differences])
    lasting = products.mean() if len(products) else 0.0
    if lasting >= max(_LEAST_DIFFERENCE_DB**2, mean_square / 2):
        return True
    counts = [[str(n) for n in range(first, first + len(values))] for first in (0, 1)]
    return values not in counts and bool(mean_square > _PLAIN_DIFFERENCE_DB**2)


def _is_stepped_power(table: Table, column: Column, groups: Sequence[Rows]) -> bool:
    """Whether the column is a transmit power that changes within one client's rows."""
    if meaning_of(column.heading).other != "transmit_power" or not table.has_numbers(column):
        return False
    power_db = table.numbers(column)
    return any(np.ptp(power_db[rows]) > _LEAST_DIFFERENCE_DB for rows in groups)


def _check_quantities(
    table: Table, column: Column, values: list[str], levels: ColumnLevels
) -> None:
    """Refuse a column whose cells say that some rows hold a phase, a loss or another port."""
    level, named = levels.source.meaning, [value for value in values if value]
    if not 0 < len(named) <= _MOST_QUANTITIES or level.kind == "snr" or table.has_numbers(column):
        return
    meanings = [meaning_of(value) for value in named]
    if any(meaning.evidence == "none" for meaning in meanings):
        return
    if len({(meaning.form, meaning.parameter) for meaning in meanings}) > 1:
        raise _question(table, column, named, f"the rows mix {name_list(named)}")
    said = meanings[0]
    is_reflection = said.parameter and said.parameter[1] == said.parameter[2]
    other_form = said.form in ("loss", "phase") and said.form != level.form
    if not said.client and ((is_reflection and not level.parameter) or other_form):
        advice = [table.advise_option(Remedy.IGNORE_COLUMN, "--ignore", column)]
        cause = f"the rows hold {named[0]}, but {levels.source.column.label} does not say so"
        raise table.error(cause, column, advice=advice)


def _question(table: Table, column: Column, values: list[str], cause: str) -> ReadError:
    """The question for a column that splits the rows. `values` are those that may be chosen."""
    reference = table.reference(column)
    if reference is None:
        return table.error(cause, column)
    separate = []
    for client in (*table.client_columns, column):
        separate += ["--column", f"client={table.reference(client)}"]
    value = next((value for value in values if value), None)
    advice = [
        Remedy.SEPARATE_ROWS.advice(*separate),
        Remedy.CHOOSE_ROWS.advice("--where", f"{reference}={value}", value=value)
        if value
        else None,
        table.advise_option(Remedy.POOL_ROWS, "--ignore", column),
    ]
    could_be_length = column.unit in METRES or (column.from_title and column.name != BLOCK)
    if could_be_length and table.has_numbers(column) and not table.find(POSITION):
        key = f"x_{column.unit or 'mm'}"
        advice.insert(0, table.advise_key(Remedy.NAME_COLUMN, key, column))
    return table.error(cause, column, advice=advice)
