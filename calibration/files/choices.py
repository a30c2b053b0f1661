"""What the user says about how to read the files, by options or by keyword arguments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pinchlab._errors import InputError
from pinchlab.calibration.files.cells import NAME_RULE, is_name
from pinchlab.calibration.files.keys import USUAL_KEYS, is_key
from pinchlab.calibration.sweep import LevelKind

DEFAULT_PARAMETER = "S21"
TraceLevel = Literal["mean", "tone"]
OneOrMore = str | float | Sequence[str | float]


@dataclass(frozen=True)
class Choices:
    """The reading options. A column is referred to by its heading, or its number from 1."""

    columns: tuple[tuple[str, str], ...] = ()
    """Pairs of a key, such as x_mm, and the column to read as that key."""
    where: tuple[tuple[str, str], ...] = ()
    """Pairs of a column and a value that a row must have in it."""
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    level: LevelKind | None = None
    parameters: tuple[str, ...] = ()
    frequency_hz: float | None = None
    trace: TraceLevel | None = None
    receiver: str | None = None

    def __post_init__(self) -> None:
        for key, _ in self.columns:
            if not is_key(key):
                keys = ", ".join(USUAL_KEYS)
                raise InputError(f"--column {key}: unknown key; the keys are {keys}")
        if self.level not in (None, *get_args(LevelKind)):
            raise InputError(f"--level {self.level}: expected snr, dbm or relative")
        if self.trace not in (None, *get_args(TraceLevel)):
            raise InputError(f"--trace {self.trace}: expected mean or tone")
        if self.receiver is not None and not (self.receiver.strip() and is_name(self.receiver)):
            raise InputError(f"--receiver: {NAME_RULE}")

    @classmethod
    def of(
        cls,
        *,
        columns: Mapping[str, OneOrMore] | None = None,
        where: Mapping[str, OneOrMore] | None = None,
        ignore: OneOrMore = (),
        keep: OneOrMore = (),
        level: LevelKind | None = None,
        parameter: str | None = None,
        frequency_hz: float | None = None,
        trace: TraceLevel | None = None,
        receiver: str | None = None,
    ) -> "Choices":
        """Make the choices from mappings and lists, as a caller in Python writes them."""
        return cls(
            columns=_pairs(columns),
            where=_pairs(where),
            ignore=_texts(ignore),
            keep=_texts(keep),
            level=level,
            parameters=_parameters_in(parameter),
            frequency_hz=frequency_hz,
            trace=trace,
            receiver=receiver,
        )

    @property
    def wanted(self) -> tuple[str, ...]:
        """The S-parameters to read."""
        return self.parameters or (DEFAULT_PARAMETER,)

    def with_port(self, name: str, parameter: str | None) -> str:
        """A receiver's name. If several S-parameters are read, each is a receiver of its own."""
        return joined(name, parameter) if len(self.wanted) > 1 else name


NO_CHOICES = Choices()


def joined(*parts: str | None) -> str:
    """One client's name, from the parts of it that are known."""
    return "_".join(part for part in parts if part)


def _texts(given: OneOrMore) -> tuple[str, ...]:
    items = [given] if isinstance(given, str | int | float) else given
    return tuple(dict.fromkeys(str(item).strip() for item in items))


def _pairs(given: Mapping[str, OneOrMore] | None) -> tuple[tuple[str, str], ...]:
    items = (given or {}).items()
    return tuple((str(key).strip(), text) for key, values in items for text in _texts(values))


def _parameters_in(option: str | None) -> tuple[str, ...]:
    """The S-parameters in an option such as S21,S31."""
    names = [name.strip().upper() for name in option.split(",")] if option is not None else []
    if not all(re.fullmatch("S[1-9][1-9]", name) for name in names):
        raise InputError(f"--parameter {option}: expected S21, or a list such as S21,S31")
    return tuple(dict.fromkeys(names))
