"""The values that describe a radio link to the controller and to the mock alike."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

MAX_RATES = 1000

Access = Literal["dedicated", "shared"]
Step = tuple[Annotated[float, Field(ge=-200, le=200)], Annotated[float, Field(ge=0, le=1e15)]]
"""The least SNR in dB, and the bits a second from there on."""


def _as_pairs(given: Any) -> Any:
    """Read a rate table as {5: 6e6}, [[5, 6e6]] or [{snr_db: 5, rate_bps: 6e6}]."""
    if isinstance(given, dict):
        return list(given.items())
    if not isinstance(given, list):
        return given
    if any(isinstance(row, dict) and row.keys() != {"snr_db", "rate_bps"} for row in given):
        raise ValueError("a row has the keys snr_db and rate_bps")
    return [(row["snr_db"], row["rate_bps"]) if isinstance(row, dict) else row for row in given]


def _carrying(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Sort a rate table by SNR, and drop the steps that carry nothing."""
    if not (carrying := sorted(step for step in steps if step[1] >= 1)):
        raise ValueError("needs a rate of at least 1 bit a second")
    return tuple(carrying)


Rates = Annotated[
    tuple[Step, ...],
    Field(max_length=MAX_RATES),
    BeforeValidator(_as_pairs),
    AfterValidator(_carrying),
]
