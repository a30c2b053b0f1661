"""Counts the transmitters that a rig needs, so that no rehearsal uses more than the lab has."""

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pinchlab.controller.settings.rig import ClientSettings, RigSettings


def transmitters_for_pilots(rig: "RigSettings") -> int:
    """Return the most tones that one radio must hear at once, each from its own transmitter."""
    return max(Counter(radio for radio, _ in set(rig.tones.values())).values(), default=0)


def transmitters_for_updates(rig: "RigSettings") -> int:
    """Return the number of places from which clients send, each of which needs a transmitter."""
    return len({_place(client) for client in rig.clients})


def shortage(rig: "RigSettings", needed: int) -> str | None:
    """Say how the rig's `transmitters` fall short of a number, or return None if they do not."""
    if rig.transmitters is None or needed <= rig.transmitters:
        return None
    return (
        f"needs {needed} transmitters, one at each place where clients stand, but `transmitters` "
        f"is {rig.transmitters}. Clients can share one only if they have the same link, such as "
        "the same radio and tone_hz"
    )


def _place(client: "ClientSettings") -> str:
    """Return a text that is the same for clients with the same link."""
    curve_client = client.curve and (client.curve_client or client.name)
    return client.model_copy(update={"name": "", "curve_client": curve_client}).model_dump_json()
