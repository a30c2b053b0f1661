"""The room that a rig file describes, before its radios have been swept."""

from functools import cache, partial
from pathlib import Path

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.calibration.channel.model import CalibratedSource, Channel, GeometricSource
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.room import REPEATABILITY_M, Room
from pinchlab.controller.rig.level_scale import as_snrs
from pinchlab.controller.settings.rig import RigSettings


def load_snrs(rig: RigSettings, path: Path) -> Calibration:
    """Load a saved calibration, with its levels converted to SNRs."""
    saved = Calibration.load(path)
    try:
        return as_snrs(rig, saved)
    except InputError as error:
        raise InputError(f"{path} {error}") from None


def load_curves(rig: RigSettings) -> dict[Path, Calibration]:
    """Load the files that the clients name as their `curve`, unconverted, in the clients' order."""
    paths = dict.fromkeys(client.curve for client in rig.clients if client.curve)
    return {path: Calibration.load(path) for path in paths}


def room_of(rig: RigSettings) -> Room:
    """Build the room from a rig file. A client that is to be measured has no curve in it yet."""
    bandwidth_hz = rig.link.bandwidth_hz
    load = cache(partial(load_snrs, rig))
    sources: dict[str, GeometricSource | CalibratedSource | None] = dict.fromkeys(rig.names)
    for client in rig.clients:
        if client.link == "geometry":
            sources[client.name] = client.typed(rig.waveguide, rig.link, bandwidth_hz)
        elif client.curve:
            saved = CalibratedSource(load(client.curve), client.curve_client or client.name)
            sources[client.name] = saved
            if saved.client not in saved.calibration.clients:
                raise InputError(
                    f"{client.curve} has no client {saved.client!r}; set {client.name}'s "
                    f"curve_client to one of: {name_list(list(saved.calibration.clients))}"
                )
    channel = Channel(bandwidth_hz, sources)
    # A curve that cannot give an SNR says so now, before anything moves.
    channel.snr_db(0.0)
    repeatability_m = rig.carriage.repeatability_m if rig.carriage else REPEATABILITY_M
    link = rig.link.link(bandwidth_hz)
    return Room(rig.waveguide.length_m, rig.parking, channel, link, repeatability_m)
