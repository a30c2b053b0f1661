"""Which of a table's columns hold levels, and whose they are.

A column is a level only on evidence: the user's option, its heading, or else its values.
Every other column is left out with a reason, and a doubtful one is a question to the user.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._files import unguard_cell
from pinchlab._words import name_list
from pinchlab.calibration.files.cells import BLANKS, NAME_RULE, Column, is_name, is_number
from pinchlab.calibration.files.choices import Choices
from pinchlab.calibration.files.headings import Meaning, meaning_of, meanings_of
from pinchlab.calibration.files.keys import LEVELS, MAX_LEVEL_DB
from pinchlab.calibration.files.receivers import (
    LEAST_CHANGE_DB,
    is_counter,
    is_series,
    receivers_among,
)
from pinchlab.calibration.files.remedies import Advice, ReadError, Remedy, with_advice
from pinchlab.calibration.files.report import ReadLog, Reason
from pinchlab.calibration.files.table import MOST_SUGGESTIONS, Table
from pinchlab.calibration.files.table_file import column_for

LEAST_SNR_DB = -25.0
_NUMBER_LIKE = re.compile(r"[\s(<>=+\u2212-]*(?:[.,]?\d|inf\b)", re.IGNORECASE)
_MOST_SAMPLED = 200
_LEAST_POSITIONS = 3
_BARE = 4  # the rank of a heading that is only a name
# Columns left out for these reasons could be clients after all, so the user is warned.
_UNSURE: tuple[Reason, ...] = (
    "text",
    "constant",
    "counter",
    "other_unit",
    "other_level",
    "unknown",
)


@dataclass(frozen=True)
class Source:
    """A column of levels. `client` is empty if its heading names none."""

    column: Column
    meaning: Meaning
    client: str
    partner: tuple[Column, Meaning] | None = None
    """The column with its phase or its imaginary part."""


class LevelColumns:
    """Sorts the columns that no key has claimed into `sources` and those `left_out`.

    `x_m` holds each row's position, or is None if the rows are not a sweep along the guide.
    Without `bare_names`, a heading that is only a name is never a level.
    With `all_named`, the layout has shown that every name is a receiver's.
    """

    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        choices: Choices,
        log: ReadLog,
        x_m: Floats | None,
        bare_names: bool,
        all_named: bool = False,
    ) -> None:
        self.table, self.choices, self.log, self.x_m = table, choices, log, x_m
        self.bare_names, self.all_named = bare_names, all_named
        self.meanings = meanings_of([column for column in columns if not column.from_title])
        self.left_out: dict[Column, Reason] = {}
        self.kept = self._kept_by_user()
        given = [c for c in self.meanings if c.renamed and c.name in (*LEVELS, "real")]
        chosen = given or self._on_evidence()
        if len(given) > 1:
            for column in given:
                client = meaning_of(column.label).client or column.label
                self.meanings[column] = replace(self.meanings[column], client=client)
        in_order = sorted({*chosen, *self.kept}, key=lambda column: column.index)
        self.sources = self._one_for_each_client(in_order)
        for column in self.meanings:
            if column not in self.left_out:
                self.left_out[column] = self._against(column) or "other_level"
        for source in self.sources:
            self.left_out.pop(source.column)
            if source.partner:
                self.left_out.pop(source.partner[0], None)
        if not given:
            self._warn_of_unsure()

    def _kept_by_user(self) -> list[Column]:
        """The columns of --keep, each of which is a client's levels whatever its heading says."""
        kept = []
        for reference in self.choices.keep:
            column = column_for(self.table, reference)
            if column is not None and column in self.meanings:
                self.log.references_found.add(reference)
                meaning = self.meanings[column]
                if meaning.other or meaning.form in ("phase", "imaginary"):
                    meaning = replace(meaning_of("name"), client=column.label)
                self.meanings[column] = replace(meaning, client=meaning.client or column.label)
                kept.append(column)
        return kept

    def _on_evidence(self) -> list[Column]:
        columns = [column for column in self.meanings if not self._against(column)]
        self._check_parameters(columns)
        columns = self._without_settings(columns)
        offered = [column for column in columns if column not in self.kept]
        if not self.bare_names:
            self._leave_out([c for c in offered if self._rank(c) == _BARE], "unknown")
            offered = [column for column in offered if self._rank(column) < _BARE]
        if not offered:
            if not self.kept:
                raise self._no_level()
            return []
        best = min(map(self._rank, offered))
        self._leave_out([c for c in offered if self._rank(c) == _BARE > best], "unknown")
        offered = [column for column in offered if self._rank(column) == best]
        # A level that names no client is the table's only one.
        unnamed = [column for column in offered if not self.meanings[column].client]
        if unnamed and (best < _BARE or self._is_summary()):
            return unnamed
        self._check_one_transmitter(offered)
        self._check_names(offered)
        return offered

    def _against(self, column: Column) -> Reason | None:
        """Why the column's heading or cells rule it out, if they do."""
        meaning, cells = self.meanings[column], self.table.cells[column.index]
        if column in self.kept:
            return None
        if meaning.other:
            return meaning.other
        if meaning.parameter not in (None, *self.choices.wanted):
            is_reflection = meaning.parameter and meaning.parameter[1] == meaning.parameter[2]
            return "reflection" if is_reflection else "other_parameter"
        if meaning.form in ("phase", "imaginary"):
            return "phase"
        filled = (cell for cell in cells if cell.strip().lower() not in BLANKS)
        is_numeric = [bool(_NUMBER_LIKE.match(cell)) for cell in islice(filled, _MOST_SAMPLED)]
        if not is_numeric:
            return "empty"
        # A few bad cells among numbers do not rule a column out, so that they are refused.
        if not any(is_numeric) or (meaning.evidence == "none" and np.mean(is_numeric) < 0.5):
            return "text"
        if meaning.evidence == "none" and not self.table.has_numbers(column):
            return "text"  # such as dates
        return None if column.heading else "unknown"

    def _rank(self, column: Column) -> int:
        """How directly the heading names a received level. Only the lowest rank is read."""
        meaning = self.meanings[column]
        if meaning.parameter and self.choices.parameters:
            return -1
        if meaning.kind == "snr":
            return 0
        if meaning.parameter:
            return 1  # beside an S-parameter, a power is the source's
        if meaning.evidence == "none":
            return _BARE
        return 3 if meaning.form in ("loss", "linear") else 2

    def _check_parameters(self, columns: list[Column]) -> None:
        """Refuse a table of S-parameters that lacks a wanted one."""
        named = {meaning.parameter for meaning in self.meanings.values() if meaning.parameter}
        held = {self.meanings[column].parameter for column in columns}
        lacking = [name for name in self.choices.wanted if name not in held]
        has_other_level = any(self._rank(column) < _BARE for column in columns) or self.kept
        if named and lacking and (self.choices.parameters or not has_other_level):
            cause, advice = no_parameter(lacking[0], sorted(named - {*lacking}))
            raise self.table.error(cause, advice=advice)

    def _without_settings(self, columns: list[Column]) -> list[Column]:
        """Leave out counters, numbers too large for levels, and columns that never change."""
        names = [self.meanings[column].client for column in columns]
        if len(columns) < 2 or self.all_named or (all(names) and is_series(names)):
            return columns
        is_sweep = self.x_m is not None and len(np.unique(self.x_m)) >= _LEAST_POSITIONS
        reasons: dict[Column, Reason] = {}
        for column in columns:
            values, meaning = self._values(column), self.meanings[column]
            if values is None or column in self.kept or meaning.kind == "snr" or meaning.parameter:
                continue
            if meaning.evidence == "none" and is_counter(values):
                reasons[column] = "counter"
            elif meaning.evidence == "none" and np.nanmedian(np.abs(values)) > MAX_LEVEL_DB:
                reasons[column] = "other_unit"
            elif is_sweep and np.all(values == values[0]):
                reasons[column] = "constant"
        if len(reasons) == len(columns):
            return columns
        self.left_out |= reasons
        return [column for column in columns if column not in reasons]

    def _values(self, column: Column) -> Floats | None:
        """The column's numbers, or None if some cells are not plain numbers."""
        try:
            values = self.table.numbers(column)
        except ReadError:
            return None
        return None if np.isinf(values).any() else values

    def _is_summary(self) -> bool:
        """Whether a bare mean is the level: it is alone, or has statistics beside it."""
        others = [m for column, m in self.meanings.items() if column not in self.left_out]
        return len(others) == 1 or any(m.other == "statistic" for m in self.meanings.values())

    def _check_one_transmitter(self, columns: list[Column]) -> None:
        """Ask which to read of S(horn,feed) and S(feed,horn), since either may be the feed."""
        by_port = {
            meaning.from_port: Source(column, meaning, meaning.client)
            for column in columns
            if (meaning := self.meanings[column]).from_port and meaning.client
        }
        if len(by_port) > 1:
            first, second, *_ = by_port.values()
            raise second_level(self.table, first, second)

    def _check_names(self, columns: list[Column]) -> None:
        """Ask about each named column for which nothing shows that it is a receiver's."""
        together = [*columns, *self.kept]
        names = [self.meanings[column].client for column in together]
        if len(together) == 1 or self.all_named or (all(names) and is_series(names)):
            return
        doubtful = self._doubtful(columns)
        if not doubtful:
            return
        # If all are doubtful, leaving all out is no answer.
        spare = doubtful[1:] if len(doubtful) == len(together) else doubtful
        labels = name_list([column.label for column in doubtful])
        raise self.table.error(
            f"neither heading nor values show that a client's levels are in {labels}",
            doubtful[0],
            advice=[
                self.table.advise_option(Remedy.KEEP_COLUMN, "--keep", *doubtful),
                self.table.advise_option(Remedy.IGNORE_COLUMN, "--ignore", *spare),
            ],
        )

    def _doubtful(self, columns: list[Column]) -> list[Column]:
        """The columns that neither their heading nor their values show to be a receiver's."""
        if self.x_m is None:
            return [column for column in columns if self.meanings[column].evidence != "quantity"]
        # The rest hold a bound, as only a level does, or a misspelt number, which is refused later.
        numbers = {c: values for c in columns if (values := self._values(c)) is not None}
        # Nothing but a level in dB is so far below zero.
        low = {column for column, values in numbers.items() if np.nanmax(values) < LEAST_SNR_DB}
        unsure = {c: v for c, v in numbers.items() if self.meanings[c].evidence != "quantity"}
        receivers = receivers_among(self.x_m, unsure)

        def is_receiver(column: Column, values: Floats) -> bool:
            meaning = self.meanings[column]
            if low and np.nanmin(values) >= 0 and meaning.kind not in ("snr", "dbm"):
                return False  # such as an amplifier's gain, beside the powers that it follows
            if meaning.evidence == "quantity":
                return True
            if not meaning.client:
                return False
            is_in_db = meaning.evidence == "unit" or column in low
            changes = bool(np.nanmax(values) - np.nanmin(values) >= LEAST_CHANGE_DB)
            return (is_in_db and changes) or column in receivers

        return [column for column, values in numbers.items() if not is_receiver(column, values)]

    def _one_for_each_client(self, chosen: list[Column]) -> list[Source]:
        sources: dict[str, Source] = {}
        # One trace may be saved in several forms. The one in dB needs no conversion.
        for column in sorted(chosen, key=lambda column: self.meanings[column].form != "level"):
            meaning = self.meanings[column]
            name = self.choices.with_port(unguard_cell(meaning.client), meaning.parameter)
            if not is_name(name):
                raise self.table.error(NAME_RULE, column)
            if name not in sources:
                sources[name] = Source(column, meaning, name, self._partner(column))
            elif meaning.form == sources[name].meaning.form or not meaning.parameter:
                raise second_level(self.table, sources[name], Source(column, meaning, name))
        return list(sources.values())

    def _partner(self, column: Column) -> tuple[Column, Meaning] | None:
        own = self.meanings[column]
        form = "imaginary" if own.form == "real" else "phase"
        found = [(c, m) for c, m in self.meanings.items() if m.form == form]
        if given := [pair for pair in found if pair[0].renamed]:
            return given[0]
        found = [pair for pair in found if pair[1].client == own.client]
        # A phase that names no parameter belongs to the only one.
        named = {meaning.parameter for meaning in self.meanings.values()} - {None}
        allowed = (own.parameter, None) if len(named) == 1 else (own.parameter,)
        found = [pair for pair in found if pair[1].parameter in allowed]
        return found[0] if len(found) == 1 else None

    def _leave_out(self, columns: list[Column], reason: Reason) -> None:
        self.left_out |= dict.fromkeys(columns, reason)

    def _no_level(self) -> ReadError:
        numeric = [c for c in self.meanings if self.table.has_numbers(c) and not c.renamed]
        unknown = [column for column in numeric if self._against(column) in (None, "unknown")]
        advice = [
            self.table.advise_key(Remedy.CHOOSE_LEVEL, key, column)
            for column in (unknown or numeric)[:MOST_SUGGESTIONS]
            for key in [level_key(self.meanings[column])]
        ]
        if sum(is_number(column.heading) for column in numeric) > 1:
            advice = [Remedy.WRITE_POSITIONS.advice()]
        advice.append(Remedy.ADD_COLUMN.advice(key="snr_db, level_dbm or level_db"))
        headings = ", ".join(column.label for column in self.table.columns[:20])
        return self.table.error(f"no heading names a level, among: {headings}", advice=advice)

    def _warn_of_unsure(self) -> None:
        """Warn of columns of numbers that were left out where a column may be a client."""
        clients = {source.meaning.client for source in self.sources}
        unsure = [
            column
            for column, reason in self.left_out.items()
            if reason in _UNSURE and column.heading and self.table.has_numbers(column)
            if self.meanings[column].client not in clients
            if reason == "other_level" or clients != {""}
        ]
        if unsure and not self.table.client_columns:
            message = f"Left out {name_list([column.label for column in unsure])}"
            advice = self.table.advise_option(Remedy.KEEP_COLUMN, "--keep", unsure[0])
            self.log.notes.append(with_advice(message, advice) + ".")


def level_key(meaning: Meaning) -> str:
    """The key for --column that reads a column as the level which its heading states."""
    if meaning.form == "loss" and not meaning.other:
        return "path_loss_db"
    return {"snr": "snr_db", "dbm": "level_dbm"}.get(meaning.kind or "", "level_db")


def second_level(table: Table, first: Source, second: Source) -> ReadError:
    """The question for two columns that could each be the same client's level."""
    if first.client and first.client == second.client:
        advice = [table.advise_option(Remedy.IGNORE_COLUMN, "--ignore", second.column)]
    else:
        advice = [
            table.advise_key(Remedy.CHOOSE_LEVEL, level_key(source.meaning), source.column)
            for source in (first, second)
        ]
    return table.error(f"a second level beside {first.column.label}", second.column, advice=advice)


def no_parameter(wanted: str, held: Sequence[str]) -> tuple[str, list[Advice]]:
    """The cause and the remedy for a file that holds other S-parameters than the one wanted."""
    cause, save = f"holds no level of {wanted}", Remedy.SAVE_TRANSMISSION.advice(parameter=wanted)
    if through := [name for name in held if name[1] != name[2]]:
        advice = Remedy.CHOOSE_PARAMETER.advice("--parameter", through[0], parameter=through[0])
        return f"{cause}, only {name_list(held)}", [advice]
    if held:
        cause += f", only {name_list(held)}: a reflection, not the path to a receiver"
    return cause, [save]
