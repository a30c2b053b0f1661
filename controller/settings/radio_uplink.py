"""What `uplink: radio` asks of a rig."""

from collections.abc import Sequence

from pinchlab._errors import InputError
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.transmitters import shortage, transmitters_for_updates
from pinchlab.drivers.radio.settings import LIVE_KINDS
from pinchlab.mocks.presets import PRESETS, TONES_PER_RECEIVER


def check_radio_uplink(rig: RigSettings, local_clients: Sequence[str]) -> None:
    """Refuse a rig on which updates could not cross the modem."""
    if cause := _objection(rig, local_clients):
        raise InputError(f"uplink: radio {cause}")


def uplink_notes(rig: RigSettings) -> list[str]:
    """Return notes on the modem's bandwidth, and on the transmitters that a mock has supplied."""
    notes = []
    if rig.link.bandwidth_hz != rig.receiver_rate_hz:
        notes.append(
            f"The modem uses {rig.receiver_rate_hz:,.0f} Hz, its receiver's sample rate, but SNRs "
            "and Shannon's rate are quoted in link.bandwidth_hz, which is "
            f"{rig.link.bandwidth_hz:,.0f}."
        )
    if rig.mock and rig.transmitters is None and (needed := transmitters_for_updates(rig)) > 1:
        notes.append(
            f"A real rig would need {needed} transmitters for this run, one at each place where "
            "clients stand. Give rig.transmitters to hold the mock to the number that you have."
        )
    return notes


def _objection(rig: RigSettings, local_clients: Sequence[str]) -> str | None:
    """Say why the rig cannot carry a radio uplink. None if it can."""
    if rig.physics and PRESETS[rig.physics.preset].radios_at_clients:
        return f"needs a receiver at the feed, which the mock's preset {rig.physics.preset} lacks"
    if rig.physics and len(rig.physics.radios) > 1:
        return f"needs every pilot on one radio, and the mock's takes {TONES_PER_RECEIVER} clients"
    if rig.radios[rig.receiver].kind not in LIVE_KINDS:
        return (
            f"needs the samples of {rig.receiver} on this host: "
            "make its source a flowgraph, a SoapySDR device or a plug-in"
        )
    if not rig.link.shared:
        return "has the clients take turns on one band: set rig.link.access to shared"
    if rig.link.bandwidth_hz < rig.receiver_rate_hz:
        return (
            f"fills the band that {rig.receiver} samples: "
            f"set rig.link.bandwidth_hz to {rig.receiver_rate_hz:g}"
        )
    if local_clients and not rig.physics:
        return (
            f"would have {local_clients[0]} transmit, which only its own command line can ask for: "
            "set server.remote_clients to all, and start each with `pinchlab client --transmit`"
        )
    return shortage(rig, transmitters_for_updates(rig))
