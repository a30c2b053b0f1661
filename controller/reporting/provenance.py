"""What in a run was real and what was not, as badges and as sentences."""

from collections import defaultdict
from typing import NamedTuple

from pinchlab.controller.records.manifest import Manifest
from pinchlab.controller.reporting.words import name_list

_UPLINKS = {
    "native": "Uploads crossed the radio link itself and were only timed.",
    "paced": "Upload times are emulated: updates crossed the LAN, held to the rate that the SNR "
    "allows. They do not test the model of the link's rate.",
    "virtual": "Times are emulated: they come from a virtual clock, and no update crossed a link.",
}
_MOCK_NATIVE = "Uploads crossed real sockets, through a relay held to the mock link's rate."
_LINKS = {"curve": "a saved curve", "geometry": "typed geometry"}


class Badge(NamedTuple):
    text: str
    kind: str = ""


def badges(manifest: Manifest) -> list[Badge]:
    radios = sum(link == "radio" for link in manifest.links.values())
    clients = len(manifest.links)
    mock, native = manifest.rig == "mock", manifest.uplink == "native"
    return [
        Badge(manifest.settings["strategy"]["name"]),
        Badge(f"{manifest.rig} rig", "emulated" if mock else ""),
        Badge("native uplink") if native else Badge(f"{manifest.uplink} uplink", "emulated"),
        Badge(f"{clients} clients")
        if radios == clients
        else Badge(f"{radios} of {clients} clients on a radio", "emulated"),
    ]


def emulation(manifest: Manifest) -> list[str]:
    mock = manifest.rig == "mock"
    sentences = [
        "The rig was a mock: its carriage, radios and channel were software. "
        "Nothing here was measured on hardware."
        if mock
        else "The rig file declares a real rig.",
        _MOCK_NATIVE if mock and manifest.uplink == "native" else _UPLINKS[manifest.uplink],
    ]
    by_link = defaultdict(list)
    for name, link in manifest.links.items():
        by_link[link].append(name)
    others = [
        f"Not a live radio: the link of {name_list(by_link[link])} came from {source}."
        for link, source in _LINKS.items()
        if link in by_link
    ]
    radio = "a mock radio" if mock else "a live radio"
    return sentences + (others or [f"Every client's SNR was read from {radio}."])
