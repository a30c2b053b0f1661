"""The result of reading the clients at one position."""

from pydantic import Field

from pinchlab._settings import Settings


class Levels(Settings):
    """The measured clients' mean SNRs at one position, in the link's bandwidth.

    A silent client has its detection floor. One with no floor, or that clipped, is left out.
    """

    snr_db: dict[str, float]
    silent: frozenset[str] = frozenset()
    readings: int = 1
    """How many readings were averaged."""
    sd_db: dict[str, float] = Field(default_factory=dict)
    """Each client's scatter from one reading to the next. Empty if there was only one."""
    scatter_db: float = 0.0
    """The median of `sd_db`."""

    @property
    def heard(self) -> dict[str, float]:
        """The SNRs of the clients that were not silent."""
        return {name: snr_db for name, snr_db in self.snr_db.items() if name not in self.silent}
