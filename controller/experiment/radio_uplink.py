"""Joins the rig's receiver and the travelling antenna to the server's band."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.room import Room
from pinchlab.calibration.snr import convert_snr_db
from pinchlab.controller.experiment.antenna import Antenna
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.modem.schemes import LADDER
from pinchlab.fl_runtime.air.choice import MARGIN_DB
from pinchlab.fl_runtime.air.mac import MacScheduler
from pinchlab.fl_runtime.transport import TellTime

_ASSUMED_EFFICIENCY = 0.8


@contextmanager
def open_band(rig: Rig) -> Iterator[MacScheduler]:
    """While it is open, every reading of the rig first has the band cleared and the pilots on."""
    settings = rig.settings
    receiver = settings.receiver
    tones_hz = {name: hz for name, (radio, hz) in settings.tones.items() if radio == receiver}
    with rig.open_listener(receiver) as listener:
        # A dead receiver is found before anything moves.
        listener.listen()
        listener.stop_listening()
        band = MacScheduler(listener, tones_hz, _link_db(settings))
        rig.before_reading = band.clear_for_reading
        try:
            yield band
        finally:
            rig.before_reading = None


def keeping_informed(band: MacScheduler, antenna: Antenna) -> TellTime:
    told: tuple[object, ...] = ()

    def tick(now_s: float) -> float:
        nonlocal told
        change_s = antenna.tick(now_s)
        parked_db, place_m, moving = now = antenna.outlook
        if now != told:
            told = now
            band.set_forecasts(antenna.snr_db if parked_db else {}, place_m, moving)
        return change_s

    return tick


def ladder_law(rig: RigSettings) -> LatencyFit:
    """What to expect of the modem until its uploads have been timed."""
    shift_db, rate_hz = MARGIN_DB + _link_db(rig), rig.receiver_rate_hz
    rates = tuple((s.snr_db + shift_db, s.bits_per_sample * rate_hz) for s in LADDER)
    return LatencyFit(rates=rates, efficiency=_ASSUMED_EFFICIENCY)


def within_range(room: Room, rig: RigSettings) -> Room:
    """So that a plan keeps clients where the modem can hear them."""
    return replace(room, link=replace(room.link, least_snr_db=LADDER[0].snr_db + _link_db(rig)))


def _link_db(rig: RigSettings) -> float:
    return float(convert_snr_db(0.0, rig.receiver_rate_hz, rig.link.bandwidth_hz))
