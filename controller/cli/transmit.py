"""The command `pinchlab radio tone`, and the options of every command that transmits."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pinchlab._errors import InputError
from pinchlab.controller.cli.output import SetOption, stderr, stdout
from pinchlab.controller.cli.signals import cancel_on_signals

if TYPE_CHECKING:
    from pinchlab.drivers.uplink.settings import TransmitterSettings
    from pinchlab.drivers.uplink.transmitter import UplinkTransmitter

commands = typer.Typer()

_SINKS = "driver=NAME (SoapySDR), tcp://127.0.0.1:PORT (GNU Radio) or file.py:name (a plug-in)."
Transmit = Annotated[str | None, typer.Option(metavar="SINK", help=f"Transmit through {_SINKS}")]
Rate = Annotated[float | None, typer.Option(help="The same at both ends.")]
Carrier = Annotated[float | None, typer.Option(help="A frequency that you are allowed to send on.")]
Gain = Annotated[float | None, typer.Option(help="The transmitter's gain; a Pluto's top is 89.")]
_CHECK_PILOT_S = 0.5
_THREAD_TURN_S = 0.0005


def take_section(changes: dict[str, Any], section: str) -> dict[str, Any]:
    """Remove the keys under `section` from the --set changes, and return them."""
    return {key: changes.pop(key) for key in list(changes) if key.split(".")[0] == section}


def transmitter_settings(changes: dict[str, Any], **options: Any) -> "TransmitterSettings | None":
    """Return a transmitter's settings from a command's options, or None if no sink is named.

    It removes the keys under `transmit` from `changes`.
    """
    from pinchlab._settings import validate, with_changes
    from pinchlab.drivers.uplink.settings import TransmitterSettings

    given = {key: value for key, value in options.items() if value is not None}
    own = take_section(changes, "transmit")
    if "sink" not in given:
        if named := [*(f"--{key.replace('_', '-')}" for key in given), *own]:
            raise InputError(f"{named[0]} is for a transmitter, and needs --transmit")
        return None
    keys = with_changes({"transmit": given}, own)["transmit"]
    return validate(keys, TransmitterSettings, "command line: transmit")


def open_transmitter(settings: "TransmitterSettings") -> "UplinkTransmitter":
    """Open a transmitter, and say what its gain and rate come to."""
    from pinchlab.drivers.uplink.transmitter import UplinkTransmitter

    transmitter = UplinkTransmitter(settings)
    if settings.kind == "soapy":
        stderr.print(transmitter.summary)
        # By default another thread may hold Python for 5 ms, which can empty a Pluto's queue.
        sys.setswitchinterval(_THREAD_TURN_S)
    return transmitter


def refuse_the_rest(changes: dict[str, Any], sections: str) -> None:
    """Raise if any --set key is left that no section has taken."""
    if changes:
        raise InputError(f"--set {next(iter(changes))}: the keys here begin with {sections}.")


@commands.command()
def tone(
    sink: Annotated[str, typer.Argument(metavar="SINK", help=_SINKS)],
    tone_hz: Annotated[float, typer.Option(help="Counted from the carrier.")],
    sample_rate_hz: Rate = None,
    carrier_hz: Carrier = None,
    gain_db: Gain = None,
    overrides: SetOption = None,
) -> None:
    """Send a client's pilot tone until stopped, for a sweep or a check outside a run."""
    from pinchlab._settings import parse_overrides

    changes = parse_overrides(overrides or ())
    settings = transmitter_settings(
        changes,
        sink=sink,
        tone_hz=tone_hz,
        sample_rate_hz=sample_rate_hz,
        carrier_hz=carrier_hz,
        gain_db=gain_db,
    )
    refuse_the_rest(changes, "transmit")
    assert settings
    cancel = cancel_on_signals()
    with closing(open_transmitter(settings)) as transmitter:
        transmitter.pilot(True)
        stdout.print(f"Sending a tone at {tone_hz:,.0f} Hz (Ctrl-C stops it)")
        while not cancel.wait(_CHECK_PILOT_S):
            transmitter.pilot(True)
        # Only a tone that has ended says whether it had gaps.
        transmitter.pilot(False)
