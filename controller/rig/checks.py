"""What `pinchlab doctor` finds out about a rig, and about this installation. Nothing moves."""

import importlib.metadata
import importlib.util
import platform
from collections import Counter
from threading import Event

from serial.tools import list_ports

from pinchlab._errors import InputError, check_cancel
from pinchlab._findings import Finding
from pinchlab.controller.rig.opening import started
from pinchlab.controller.rig.room import room_of
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.checks import check_carriage
from pinchlab.drivers.radio.checks import check_radios
from pinchlab.drivers.uplink.checks import check_receiver

_NEEDED = {"torch": "training", "scipy": "fitting", "matplotlib": "reports"}
_OPTIONAL = ("zaber_motion", "sigmf", "SoapySDR", "distributed")


def check_rig(
    rig: RigSettings, cancel: Event | None = None, over_the_air: bool = False
) -> list[Finding]:
    findings = _check_links(rig)
    with started(rig) as live:
        if live.carriage:
            findings += check_carriage(live.carriage, live.waveguide.length_m)
        check_cancel(cancel)
        # A mock rig holds all of the mock's radios, whether or not its file names them.
        radios = dict(live.radios_in_use if rig.physics else live.radios)
        receiver = rig.receiver if over_the_air or rig.link.receiver else None
        if receiver and receiver not in live.radios_in_use:
            radios.pop(receiver, None)
        findings += check_radios(radios, live.tones)
        if receiver:
            findings += check_receiver(receiver, live.radios[receiver])
    check_cancel(cancel)
    return findings


def _check_links(rig: RigSettings) -> list[Finding]:
    links = Counter(client.link for client in rig.clients)
    summary = (
        f"{'a mock' if rig.mock else 'a real rig'} with a {rig.waveguide.length_m:g} m guide; "
        f"clients by link: {', '.join(f'{kind} {count}' for kind, count in links.items())}"
    )
    findings = [Finding("rig", "ok", summary)]
    try:
        room_of(rig)
    except InputError as error:
        remedy = "point `curve` at a calibration.json from `pinchlab calibrate` or from a run"
        findings.append(Finding("curves", "error", str(error), remedy))
    if rig.tones and not rig.carriage:
        message = "the rig has radio clients, but nothing to move the antenna"
        findings.append(Finding("carriage", "error", message, "add a `carriage:` section"))
    if rig.tones and not rig.waveguide.ripple_period_m:
        message = "with no ripple period, the carriage may park in a trough of the standing wave"
        remedy = "set waveguide.ripple_period_m to half a guided wavelength"
        findings.append(Finding("waveguide", "warning", message, remedy))
    return findings + [Finding("link", "warning", note) for note in rig.link_notes]


def check_installation() -> list[Finding]:
    version = importlib.metadata.version("pinchlab")
    findings = [Finding("pinchlab", "ok", f"{version} on Python {platform.python_version()}")]
    for module, use in _NEEDED.items():
        if importlib.util.find_spec(module):
            findings.append(Finding(module, "ok", importlib.metadata.version(module)))
        else:
            message = f"not installed, so there is no {use} on this host"
            findings.append(Finding(module, "warning", message, f"pip install {module}"))
    optional = [
        f"{module} {'found' if importlib.util.find_spec(module) else 'absent'}"
        for module in _OPTIONAL
    ]
    findings.append(Finding("optional", "ok", ", ".join(optional)))
    ports = [
        f"{port.device}: {port.description}"
        + (f"; write `port: usb:{port.serial_number}`" if port.serial_number else "")
        for port in sorted(list_ports.comports())
    ]
    return findings + [Finding("serial port", "ok", port) for port in ports or ["none is present"]]
