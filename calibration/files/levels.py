"""The levels in a column, in dB, whatever form they were saved in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.calibration.files.cells import Column
from pinchlab.calibration.files.choices import Choices
from pinchlab.calibration.files.keys import MAX_LEVEL_DB
from pinchlab.calibration.files.level_columns import LEAST_SNR_DB, Source
from pinchlab.calibration.files.remedies import Advice, Remedy, with_advice
from pinchlab.calibration.files.report import ColumnRead
from pinchlab.calibration.files.table import Table
from pinchlab.calibration.sweep import LEVEL_KEYS, LevelKind


@dataclass(frozen=True, eq=False)
class ColumnLevels:
    """One column's levels, with NaN for a blank."""

    source: Source
    level_db: Floats
    is_bound: NDArray[np.bool_]
    """Marks the cells written as <-20, or as -inf where no floor is known."""
    phase_rad: Floats | None
    is_complex: bool
    """Whether the levels came from real and imaginary parts."""

    def facts(self, kind: LevelKind) -> dict[Column, ColumnRead]:
        """What the column and its partner were read as."""
        source = self.source
        key = LEVEL_KEYS[kind]
        if self.is_complex:
            key = "real"
        elif source.meaning.form == "loss":
            key = "path_loss_db"
        read = {source.column: ColumnRead(source.column.label, key, source.client or None)}
        if source.partner and self.phase_rad is not None:
            partner, key = source.partner[0], "imaginary" if self.is_complex else "phase"
            read[partner] = ColumnRead(partner.label, key, source.client or None)
        return read


def levels_of(table: Table, source: Source, notes: list[str]) -> ColumnLevels:
    """Read a column of levels, and its phases if the table has them."""
    column, form = source.column, source.meaning.form
    cells, mark = table.texts(column), ">" if form == "loss" else "<"
    is_bound = np.zeros(len(cells), bool)
    if mark in "".join(cells):
        is_bound = np.array([cell.startswith(mark) for cell in cells])
        cells = [cell.lstrip(f"{mark}=") for cell in cells]
    level_db, phase_rad = table.numbers(column, cells), None
    if form == "real":
        level_db, phase_rad = _from_parts(table, source, level_db)
    else:
        phase_rad = _phases(table, source)
    if form == "loss":
        _check_sign(table, column, level_db, notes)
        level_db = -level_db
    elif form in ("magnitude", "linear"):
        level_db = _from_magnitudes(table, source, level_db)
    silent = np.isneginf(level_db)
    level_db[silent] = np.nan
    table.refuse(np.abs(level_db) > MAX_LEVEL_DB, "not a level in dB", column)
    is_complex = form == "real" and phase_rad is not None
    return ColumnLevels(source, level_db, is_bound | silent, phase_rad, is_complex)


def _from_parts(table: Table, source: Source, real: Floats) -> tuple[Floats, Floats | None]:
    """Levels and phases from a column headed "real".

    A VNA saves whatever it displays under that heading, with zeros for the imaginary part.
    """
    column = source.column
    as_db = table.advise_key(Remedy.READ_AS_DB, "level_db", column)
    if source.partner is None:
        cause = "a real part needs one column with its imaginary part"
        raise table.error(cause, column, advice=[as_db])
    imaginary = table.numbers(source.partner[0])
    if not column.renamed:
        known = real[~np.isnan(real)]
        is_displayed = not np.any(np.nan_to_num(imaginary))
        below_any_amplitude = bool(np.all(known < -1))
        if is_displayed and below_any_amplitude:
            return real, None
        if below_any_amplitude or (is_displayed and np.any((known < 0) | (known > 1))):
            as_parts = table.advise_key(Remedy.READ_AS_COMPLEX, "real", column)
            cause = "these may be levels in dB, though the heading says that they are real parts"
            raise table.error(cause, column, advice=[as_db, as_parts])
    with np.errstate(divide="ignore"):
        return 20 * np.log10(np.hypot(real, imaginary)), np.arctan2(imaginary, real)


def _phases(table: Table, source: Source) -> Floats | None:
    """The phases in radians, if the table holds them all in a known unit."""
    if source.partner is None:
        return None
    column, meaning = source.partner
    values = table.numbers(column)
    if not np.isfinite(values).all():
        return None
    if meaning.in_radians:
        return values
    # With no unit, small angles may be either.
    in_degrees = np.abs(values).max() > 2 * np.pi or "deg" in column.name
    return np.radians(values) if in_degrees else None


def _check_sign(table: Table, column: Column, loss_db: Floats, notes: list[str]) -> None:
    if np.sum(loss_db < 0) <= np.sum(loss_db > 0) or column.renamed:
        return
    as_db = table.advise_key(Remedy.READ_AS_DB, "level_db", column)
    if column.name != "path_loss":
        as_loss = table.advise_key(Remedy.READ_AS_LOSS, "path_loss_db", column)
        cause = "the losses are negative, so their sign is ambiguous"
        raise table.error(cause, column, advice=[as_db, as_loss])
    message = f"{table.path}: the losses are negative, and are taken as gains"
    notes.append(with_advice(message, as_db) + ".")


def _from_magnitudes(table: Table, source: Source, values: Floats) -> Floats:
    column, meaning = source.column, source.meaning
    if meaning.form == "magnitude" and np.any(values < 0):
        return values  # only a magnitude in dB can be negative
    if not meaning.parameter or any(word in column.heading for word in ("^2", "²", "ower")):
        # Only an S-parameter is sure to be an amplitude, and not a power.
        advice = [Remedy.WRITE_DB.advice()]
        raise table.error("levels must be in dB, not linear", column, advice=advice)
    if meaning.form == "magnitude":
        table.refuse(values > 1, "may be linear or in dB", column, [Remedy.WRITE_FORM.advice()])
    table.refuse(values < 0, "a linear magnitude cannot be negative", column)
    with np.errstate(divide="ignore"):
        return 20 * np.log10(values)


def stated_kind(table: Table, columns: list[ColumnLevels], choices: Choices) -> LevelKind | None:
    """The kind of level that the headings or the user state, if they do."""
    has_negatives = any(np.any(levels.level_db < 0) for levels in columns)
    kinds: dict[LevelKind, list[Column]] = {}
    for levels in columns:
        column, meaning = levels.source.column, levels.source.meaning
        has_no_unit = meaning.form in ("level", "loss") and not meaning.in_db
        if meaning.kind == "relative" and has_no_unit and not (choices.level or has_negatives):
            advice: list[Advice | None] = [
                Remedy.STATE_LEVEL.advice("--level", "relative"),
                Remedy.WRITE_DB.advice(),
            ]
            cause = "the unit is ambiguous, and these could be linear values"
            raise table.error(cause, column, advice=advice)
        if meaning.kind:
            kinds.setdefault(meaning.kind, []).append(column)
    if choices.level:
        for kind, stating in kinds.items():
            if kind not in ("relative", choices.level):
                raise table.error(f"the heading contradicts --level {choices.level}", stating[0])
        return choices.level
    if len(kinds) > 1:
        first, *others = kinds.values()
        rest = [column for group in others for column in group]
        advice = [table.advise_option(Remedy.IGNORE_COLUMN, "--ignore", *rest)]
        raise table.error(f"not the same kind of level as {first[0].label}", rest[0], advice=advice)
    return next(iter(kinds), None)


def kind_by_size(columns: list[ColumnLevels]) -> LevelKind:
    """The kind of levels that nothing states: SNRs, unless all are too low for that."""
    is_snr = any(np.any(levels.level_db > LEAST_SNR_DB) for levels in columns)
    return "snr" if is_snr else "relative"
