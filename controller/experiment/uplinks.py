"""What a transport needs to know of the links: how long an upload takes, and when that changes."""

from pinchlab._clock import Clock
from pinchlab.controller.measuring.plan_state import ExpectedLinks
from pinchlab.controller.rig.antenna import Antenna
from pinchlab.fl_runtime.air.mac import MacScheduler
from pinchlab.mocks.handle import MockHandle


class Uplinks:
    """The links as the model has them, with the antenna wherever it now is."""

    def __init__(self, antenna: Antenna) -> None:
        self._antenna = antenna
        self._expected: ExpectedLinks | None = None

    def expect(self, links: ExpectedLinks) -> None:
        self._expected = links

    def upload_s(self, client: str, bits: int) -> float:
        assert self._expected, "nothing is uploaded before the first reading"
        return self._expected.upload_s(client, bits, self._antenna.link_setting)

    def advance(self) -> float:
        """Catches up with the clock, and returns the time at which the links next change."""
        return self._antenna.advance()


class TrueUplinks(Uplinks):
    """A mock's true links, for the virtual clock, so that a plan is not graded by its own model."""

    def __init__(self, antenna: Antenna, mock: MockHandle, clock: Clock) -> None:
        super().__init__(antenna)
        self._mock, self._clock = mock, clock

    def upload_s(self, client: str, bits: int) -> float:
        on_paper_m = self._antenna.link_setting if self._antenna.away_on_paper else None
        return self._mock.upload_s(client, bits, on_paper_m)

    def advance(self) -> float:
        next_fault_s = self._mock.set_clock(self._clock.now_s())
        return min(next_fault_s, super().advance())


class RadioUplinks(Uplinks):
    """Links that cross the modem, whose band picks its schemes by the SNRs that it is told of."""

    def __init__(self, antenna: Antenna, band: MacScheduler) -> None:
        super().__init__(antenna)
        self._band = band
        self._last_told: tuple[ExpectedLinks, float, bool] | None = None

    def advance(self) -> float:
        next_change_s = super().advance()
        if self._expected:
            setting, moving = self._antenna.link_setting, self._antenna.moving_s > 0
            if self._last_told != (self._expected, setting, moving):
                self._last_told = self._expected, setting, moving
                self._band.set_forecasts(self._expected.snr_db_at(setting), setting, moving)
        return next_change_s
