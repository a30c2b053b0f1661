"""Tables with a row for each reading, or with a column for each client."""

from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.calibration.files.cells import HERTZ, METRES, SECONDS, Column, is_number, status_of
from pinchlab.calibration.files.choices import Choices, joined
from pinchlab.calibration.files.exports import is_frequency
from pinchlab.calibration.files.grids import Rearranged
from pinchlab.calibration.files.keys import BANDWIDTH, POSITION, STATUS, TIME
from pinchlab.calibration.files.level_columns import LevelColumns, second_level
from pinchlab.calibration.files.levels import ColumnLevels, kind_by_size, levels_of, stated_kind
from pinchlab.calibration.files.remedies import ReadError, Remedy, with_advice
from pinchlab.calibration.files.report import ReadLog
from pinchlab.calibration.files.splits import Labels, check_splits, rows_by_label
from pinchlab.calibration.files.table import Table, keys_read
from pinchlab.calibration.sweep import LevelKind, Sweep

# The most that one band's highest frequency may be, over its lowest.
_WIDEST_BAND = 1.1


def sweep_in(table: Table, choices: Choices, log: ReadLog) -> tuple[Sweep, list[Labels]]:
    """The readings in a table, and the unused columns that may yet prove to split them.

    A table with no column of positions holds repeated readings at one place. Its positions are
    left at 0, and its unnamed client at "", for the file's name or an index to fill in.
    """
    position, status, bandwidth = table.find(POSITION), table.find(STATUS), table.find(BANDWIDTH)
    time = next((c for c in table.columns if c.name in TIME and c.unit in SECONDS), None)
    x_m = table.metres(position) if position else np.zeros(len(table.lines))
    read = keys_read(position, status, bandwidth, time, *table.client_columns)
    channels = [column for column in table.columns if is_frequency(column)]
    others = [c for c in table.columns if c not in (*read, *channels) and c.name not in TIME]
    found = _level_columns(table, others, choices, log, x_m if position else None)
    levels = [levels_of(table, source, log.notes) for source in found.sources]

    # These arrays have a row for each of the table's, and a column for each column of levels.
    level_db = np.column_stack([each.level_db for each in levels])
    is_bound = np.column_stack([each.is_bound for each in levels])
    statuses = np.where(is_bound, "no_signal", _statuses(table, status)[:, None])
    kept = ~np.isnan(level_db) | (statuses != "ok")
    rows, which = np.nonzero(kept)
    if not len(rows):
        raise table.error("no row holds a level", found.sources[0].column)
    if blank := kept.size - len(rows):
        log.notes.append(f"{table.path}: {blank} blank levels were skipped.")
    if position:
        table.refuse(np.isnan(x_m) & kept.any(axis=1), "the position is missing", position)

    row_names, row_client = np.unique(table.clients(kept.any(axis=1)), return_inverse=True)
    unnamed = table.name if position else ""
    # Beside a column of clients, the only level's heading is no part of their names.
    headed = [source.client for source in found.sources]
    if table.client_columns and len(headed) == 1:
        headed = [""]
    names = np.array([[joined(row, head) or unnamed for head in headed] for row in row_names])
    log.notes.extend(lookalikes(table.path, names.ravel().tolist()))

    kind = _kind(table, levels, choices, log, is_placed=position is not None)
    for each in levels:
        read |= each.facts(kind)
    unused = [column for column in others if column not in read]
    factors = [c for c in unused if found.left_out.get(c) not in ("statistic", "other_level")]
    # A radio that hops within one band evens out its fades, so only other bands split the rows.
    factors += [column for column in channels if _spans_bands(table, column)]
    repeats = check_splits(table, factors, rows_by_label(row_client), x_m, levels)
    if not table.client_columns:
        _warn_of_names(table, [column for column in unused if column not in repeats], log)
    labels = []
    if not position:
        _check_one_place(table, [c for c in unused if c not in repeats], found)
        for column in factors:
            texts = table.texts(column)
            labels.append(Labels(table, column, [texts[row] for row in rows]))
    log.files[table.path] = table.describe(
        "sweep" if position else "readings",
        read,
        found.left_out | dict.fromkeys(repeats, "repeats"),
        "column" if position else None,
    )
    sweep = Sweep(
        x_m[rows],
        names[row_client[rows], which],
        level_db[kept],
        _bandwidths_hz(table, bandwidth)[rows],
        statuses[kept],
        table.quantity(time, SECONDS, 1e13)[rows] if time else np.full(len(rows), np.nan),
        kind,
    )
    return sweep, labels


def _level_columns(
    table: Table, others: list[Column], choices: Choices, log: ReadLog, x_m: Floats | None
) -> LevelColumns:
    # A table that has its own column of clients has one level, which its heading must name.
    is_long = any(not (c.renamed or c.from_title) for c in table.client_columns)
    all_named = isinstance(table, Rearranged)
    found = LevelColumns(table, others, choices, log, x_m, not is_long, all_named)
    sources = found.sources
    if is_long and len(sources) > 1 and not sources[0].column.renamed and not found.kept:
        raise second_level(table, sources[0], sources[1])
    if len(sources) > 2 and all(is_number(source.client) for source in sources):
        first, last = sources[0].client, sources[-1].client
        message = f"{table.path}: the headings {first} to {last} are taken as clients"
        log.notes.append(with_advice(message, Remedy.WRITE_POSITIONS.advice()) + ".")
    return found


def _kind(
    table: Table, levels: list[ColumnLevels], choices: Choices, log: ReadLog, is_placed: bool
) -> LevelKind:
    if kind := stated_kind(table, levels, choices):
        return kind
    kind = kind_by_size(levels)
    taken = "SNR in dB" if kind == "snr" else "relative dB, being too low for an SNR"
    # A folder of readings has a file for each position, and needs only one warning.
    place = table.path if is_placed else table.path.parent
    log.notes.append(f"{place}: the levels are taken as {taken}; --level says otherwise.")
    return kind


def _spans_bands(table: Table, column: Column) -> bool:
    """Whether the frequencies in a column lie too far apart for one band."""
    try:
        frequencies = table.numbers(table.with_unit_of_cells(column, HERTZ))
    except ReadError:
        return True  # its cells are labels, and are judged as those of any other column
    known = frequencies[frequencies > 0]
    return len(known) > 0 and bool(known.max() > _WIDEST_BAND * known.min())


def _warn_of_names(table: Table, unused: list[Column], log: ReadLog) -> None:
    """Warn of a column that labels every row with one of a few words, as clients' names would."""
    for column in unused:
        labels = set(table.texts(column))
        if (
            1 < len(labels) <= len(table.lines) / 2
            and all(labels)
            and not table.has_numbers(column)
        ):
            message = f"Rows with different values of {column.label} are pooled"
            advice = table.advise_key(Remedy.NAME_COLUMN, "client", column)
            log.notes.append(with_advice(message, advice) + ".")


def _check_one_place(table: Table, unused: list[Column], found: LevelColumns) -> None:
    """Ask about a column that changes from row to row, and so may be the position."""
    for column in unused:
        reason, texts = found.left_out.get(column), table.texts(column)
        could_be = reason in ("unknown", "counter") or column.unit in METRES
        if not could_be or len(set(texts)) == 1 or not all(map(is_number, texts)):
            continue
        if texts[0] in ("0", "1") and texts[-1] == str(int(texts[0]) + len(texts) - 1):
            continue  # it numbers the rows
        raise table.error(
            "the table has no column of positions, unless it is this one",
            column,
            advice=[
                table.advise_key(Remedy.NAME_COLUMN, f"x_{column.unit or 'm'}", column),
                table.advise_option(Remedy.IGNORE_COLUMN, "--ignore", column),
            ],
        )


def _bandwidths_hz(table: Table, column: Column | None) -> Floats:
    if column is None:
        return np.full(len(table.lines), np.nan)
    hertz = table.quantity(column, HERTZ, 1e13)
    table.refuse(hertz <= 0, "a bandwidth must be positive", column)
    return hertz


def _statuses(table: Table, column: Column | None) -> NDArray[np.str_]:
    if column is None:
        return np.full(len(table.lines), "ok")
    texts = table.texts(column)
    meanings = {text: status_of(text) for text in set(texts)}
    statuses = np.array([meanings[text] for text in texts])
    advice = [table.advise_option(Remedy.IGNORE_COLUMN, "--ignore", column)]
    table.refuse(statuses == "", "expected ok, no_signal or clipped", column, advice)
    return statuses


def lookalikes(place: Path | str, names: list[str]) -> list[str]:
    """A warning for each name that differs from an earlier one only in case or in Unicode form."""
    first: dict[str, str] = {}
    return [
        f"{place}: {twin} and {name} are taken as two clients."
        for name in dict.fromkeys(names)
        if (twin := first.setdefault(normalize("NFKC", name).casefold(), name)) != name
    ]
