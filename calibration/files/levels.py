"""Which of a table's columns hold levels, and the levels in them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab._files import unguard_cell
from pinchlab._words import name_list
from pinchlab.calibration.files.cells import Column, is_number
from pinchlab.calibration.files.headings import DEFAULT_PARAMETER, Form, Meaning, meanings_of
from pinchlab.calibration.files.table import NAME_RULE, Table, is_name
from pinchlab.calibration.sweep import LevelKind

MAX_LEVEL_DB = 1000.0
LEVELS = ("snr", "level", "power", "rx_power", "power_rx", "prx", "rssi", "s21", "path_loss")
_NOT_LEVELS = {"phase": "a phase", "imaginary": "an imaginary part", "other": "no received level"}
_NUMBER_LIKE = re.compile(r"[\s(+\u2212-]*\d")
_LEAST_SNR_DB = -25.0
_Partners = dict[tuple[Form, str, str | None], list[tuple[Column, Meaning]]]


@dataclass(frozen=True)
class Options:
    """What the user said about the levels. The readers add their warnings to `notes`."""

    level: LevelKind | None = None
    parameters: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.parameters or (DEFAULT_PARAMETER,)

    def receiver(self, name: str, parameter: str | None) -> str:
        """With several parameters, each is a receiver of its own."""
        return "_".join(filter(None, [name, parameter if len(self.wanted) > 1 else None]))


class Source(NamedTuple):
    """`partner` holds the phase or the imaginary part. `client` is empty if no heading names it."""

    column: Column
    meaning: Meaning
    client: str
    partner: tuple[Column, Meaning] | None = None


def find_sources(
    table: Table, others: Sequence[Column], options: Options, bare: bool
) -> list[Source]:
    """The levels among `others`. With `bare`, a heading may be a client's name and no more."""
    meanings = meanings_of(others)
    ported = {meaning.parameter for meaning in meanings.values()} - {None}
    named = table.find(LEVELS)
    if named and named in meanings:
        # A parameter that was asked for outranks a usual heading, and s21 may be a client.
        outranked = (options.parameters and ported) or (named.name == "s21" and not ported)
        if named.renamed or not outranked:
            return [_source(table, named, meanings[named], _partners(meanings), "")]
    usable = {
        column: meaning
        for column, meaning in meanings.items()
        if meaning.form not in _NOT_LEVELS
        and meaning.parameter in (None, *options.wanted)
        and (meaning.parameter or not (options.parameters and ported))
        and _has_numbers(table.cells[column.index], meaning.marked)
    }
    held = {meaning.parameter for meaning in usable.values()}
    chosen = [column for column, meaning in usable.items() if meaning.marked]
    lacking = [name for name in options.wanted if name not in held]
    if ported and lacking and (options.parameters or not chosen):
        raise table.error(no_parameter(lacking[0], sorted(map(str, ported - {*lacking}))))
    if ported and not lacking:
        chosen = [column for column in chosen if usable[column].form != "loss"] or chosen
    chosen = chosen or (list(usable) if bare else [])
    if not chosen:
        _refuse_other(table, meanings)
    return _one_a_client(table, chosen, meanings, options)


def _has_numbers(cells: Sequence[str], marked: bool) -> bool:
    """Under a heading that names a level, a misspelt number counts, so as to be refused."""
    return any(
        is_number(cell.lstrip(" <>=")) or (marked and _NUMBER_LIKE.match(cell)) for cell in cells
    )


def no_parameter(wanted: str, held: Sequence[str]) -> str:
    """Why a file cannot be read, and what to do about it."""
    if not held:
        return f"holds no level of {wanted}"
    cause = f"holds no level of {wanted}, only {name_list(held)}"
    if through := [name for name in held if name[1] != name[2]]:
        return f"{cause}; if that is the path to the receiver, pass --parameter {through[0]}"
    return f"{cause}: a reflection, not the path to a receiver. Save {wanted} too"


def _refuse_other(table: Table, meanings: dict[Column, Meaning]) -> None:
    for column, meaning in meanings.items():
        if meaning.form in _NOT_LEVELS:
            raise table.error(
                f"the heading names {_NOT_LEVELS[meaning.form]}, and no column holds a level. "
                "If one does, pass --column level_db=HEADING",
                column,
            )


def _one_a_client(
    table: Table, chosen: list[Column], meanings: dict[Column, Meaning], options: Options
) -> list[Source]:
    sources: dict[str, Source] = {}
    partners = _partners(meanings)
    # One trace may be saved in several forms. The one in dB needs no guess.
    for column in sorted(chosen, key=lambda column: meanings[column].form != "level"):
        meaning = meanings[column]
        name = options.receiver(unguard_cell(meaning.client), meaning.parameter)
        if not is_name(name):
            raise table.error(NAME_RULE, column)
        if name not in sources:
            sources[name] = _source(table, column, meaning, partners, name)
        elif meaning.form == sources[name].meaning.form or not meaning.parameter:
            raise table.error(
                f"a second column for {f'client {name}' if name else 'the same client'}; "
                "rename one, or choose one with --column level_db=HEADING",
                column,
            )
    by_loss = {source.meaning.form == "loss": source.column for source in sources.values()}
    if len(by_loss) > 1:
        raise table.error(f"a loss, unlike {by_loss[False].heading}; remove one", by_loss[True])
    return list(sources.values())


def _partners(meanings: dict[Column, Meaning]) -> _Partners:
    """Phases and imaginary parts, by their form, client and parameter."""
    ported = {meaning.parameter for meaning in meanings.values()} - {None}
    # A phase that names no parameter belongs to the only one.
    only = ported.pop() if len(ported) == 1 else None
    partners: _Partners = {}
    for column, meaning in meanings.items():
        for parameter in {meaning.parameter, meaning.parameter or only}:
            key = (meaning.form, meaning.client, parameter)
            partners.setdefault(key, []).append((column, meaning))
    return partners


def _source(table: Table, column: Column, own: Meaning, partners: _Partners, client: str) -> Source:
    form: Form = "imaginary" if own.form == "real" else "phase"
    found = partners.get((form, own.client, own.parameter), [])
    if own.form == "real" and len(found) != 1:
        raise table.error("a real part needs one column with its imaginary part", column)
    return Source(column, own, client, found[0] if len(found) == 1 else None)


def levels_of(table: Table, source: Source, notes: list[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """Levels in dB, and which are bounds: written <-20, or as -inf when no floor is known."""
    column, form = source.column, source.meaning.form
    cells, mark = table.texts(column), ">" if form == "loss" else "<"
    below = np.zeros(len(cells), bool)
    if mark in "".join(cells):
        below = np.array([cell.startswith(mark) for cell in cells])
        cells = [cell.lstrip(f"{mark}=") for cell in cells]
    level_db = table.numbers(column, cells)
    if form == "loss":
        _check_sign(table, column, level_db, notes)
        level_db = -level_db
    elif form != "level":
        level_db = _in_db(table, source, level_db)
    silent = np.isneginf(level_db)
    level_db[silent] = np.nan
    table.refuse(np.abs(level_db) > MAX_LEVEL_DB, "not a level in dB", column)
    return level_db, below | silent


def phases_of(table: Table, source: Source) -> Floats | None:
    """In radians, if the table holds them all."""
    if source.partner is None:
        return None
    column, meaning = source.partner
    values = table.numbers(column)
    if meaning.form == "imaginary":
        return np.arctan2(values, table.numbers(source.column))
    if not np.isfinite(values).all():
        return None
    if meaning.in_radians:
        return values
    # With no unit, small angles may be either.
    in_degrees = np.abs(values).max() > 2 * np.pi or "deg" in column.name
    return np.radians(values) if in_degrees else None


def _check_sign(table: Table, column: Column, loss_db: Floats, notes: list[str]) -> None:
    if np.sum(loss_db < 0) <= np.sum(loss_db > 0):
        return
    fix = f"If they are levels, as S21 is, pass --column 'level_db={column.heading}'"
    if column.name != "path_loss":
        raise table.error(
            f"the losses are negative, so their sign is ambiguous. {fix}; if a larger number is "
            f"a weaker signal, pass --column 'path_loss_db={column.heading}'",
            column,
        )
    if not column.renamed:
        notes.append(f"{table.path}: the losses are negative, and are taken as gains. {fix}.")


def _in_db(table: Table, source: Source, values: Floats) -> Floats:
    column, meaning = source.column, source.meaning
    if meaning.form == "real" and source.partner:
        values = np.hypot(values, table.numbers(source.partner[0]))
    elif meaning.form == "magnitude" and np.any(values < 0):
        return values
    elif not meaning.parameter or any(word in column.heading for word in ("^2", "²", "ower")):
        # Only an S-parameter is sure to be an amplitude, and not a power.
        raise table.error("levels must be in dB, not linear", column)
    elif meaning.form == "magnitude":
        table.refuse(values > 1, "may be linear or in dB; put dB or lin in the heading", column)
    table.refuse(values < 0, "a linear magnitude cannot be negative", column)
    with np.errstate(divide="ignore"):
        return 20 * np.log10(values)


def kind_of(
    table: Table,
    sources: list[Source],
    level_db: Floats,
    options: Options,
    unstated: LevelKind | None = None,
) -> LevelKind:
    kinds, given = {}, options.level
    for column, meaning, *_ in sources:
        kind = meaning.kind
        unclear = kind == "relative" and meaning.form in ("level", "loss") and not meaning.in_db
        if unclear and not (given or np.any(level_db < 0)):
            raise table.error(
                "the unit is ambiguous, and these could be linear values; put dB or dBm in the "
                "heading, or pass --level",
                column,
            )
        kinds[kind] = column
    if given:
        if contrary := kinds.keys() & {"snr", "dbm"} - {given}:
            raise table.error(f"the heading contradicts --level {given}", kinds[contrary.pop()])
        return given
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise table.error(f"not the same kind of level as {first.heading}", second)
    if stated := next(iter(kinds)) or unstated:
        return stated
    low = not np.any(level_db > _LEAST_SNR_DB)
    taken = "relative dB, being too low for an SNR" if low else "SNR in dB"
    options.notes.append(f"{table.path}: the levels are taken as {taken}; --level says otherwise.")
    return "relative" if low else "snr"
