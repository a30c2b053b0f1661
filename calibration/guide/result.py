"""The result of `pinchlab guide`."""

from typing import Literal

from pinchlab._settings import JsonDocument, NonNegative, Positive


class Guide(JsonDocument):
    """A guide's measured properties. One that the data cannot give is None, and `notes` says why.

    A value plus or minus 1.96 times its sd is a 95% interval.
    """

    length_m: Positive
    receivers: Literal["riding", "fixed"]
    positions: int
    carrier_hz: Positive | None = None
    loss_db_per_m: float | None = None
    loss_sd_db_per_m: NonNegative | None = None
    loss_at_most_db_per_m: NonNegative | None = None
    loss_band_hz: tuple[float, float] | None = None
    """The band over which the loss is a mean, if it is one."""
    ripple_period_m: Positive | None = None
    ripple_period_sd_m: NonNegative | None = None
    ripple_depth_db: NonNegative | None = None
    """From crest to trough, at the last stop."""
    ripple_depth_sd_db: NonNegative | None = None
    ripple_depth_at_m: float | None = None
    reflection_db: float | None = None
    """How far the echo is below the wave that reaches the far end."""
    reflection_sd_db: NonNegative | None = None
    reflection_at_least_db: NonNegative | None = None
    effective_index: Positive | None = None
    effective_index_sd: NonNegative | None = None
    group_index: Positive | None = None
    group_index_sd: NonNegative | None = None
    scatter_db: NonNegative | None = None
    notes: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
