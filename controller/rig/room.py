"""The room that a rig file describes, before its radios have been swept."""

from functools import cache

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.calibration.channel.model import Channel, Saved, Typed
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.room import Room
from pinchlab.controller.settings.rig import RigSettings


def room_of(rig: RigSettings) -> Room:
    bandwidth_hz, load = rig.link.bandwidth_hz, cache(Calibration.load)
    sources: dict[str, Typed | Saved | None] = dict.fromkeys(rig.names)
    for client in rig.clients:
        if client.link == "geometry":
            sources[client.name] = client.typed(rig.waveguide, rig.link, bandwidth_hz)
        elif client.curve:
            saved = sources[client.name] = Saved(
                load(client.curve), client.curve_client or client.name
            )
            if saved.client not in saved.calibration.clients:
                raise InputError(
                    f"{client.curve} has no client {saved.client!r}; set {client.name}'s "
                    f"curve_client to one of: {name_list(list(saved.calibration.clients))}"
                )
    channel = Channel(bandwidth_hz, sources)
    # A calibration that cannot give an SNR says so now, before anything moves.
    channel.snr_db(0.0)
    return Room(rig.waveguide.length_m, rig.parking, channel, rig.link.link(bandwidth_hz))
