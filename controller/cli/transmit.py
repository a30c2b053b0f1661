"""`pinchlab radio tone` and `radio test`, and the options of whatever transmits."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pinchlab._errors import HardwareError, InputError
from pinchlab.controller.cli.output import (
    JsonFlag,
    SetOption,
    cancel_on_signals,
    print_json,
    stderr,
    stdout,
    table_of,
    warn,
)

if TYPE_CHECKING:
    from pinchlab.drivers.uplink.link_test import LinkResult
    from pinchlab.drivers.uplink.listener import Listener
    from pinchlab.drivers.uplink.settings import TransmitterSettings
    from pinchlab.drivers.uplink.transmitter import Transmitter

commands = typer.Typer()

_SINKS = "driver=NAME (SoapySDR), tcp://127.0.0.1:PORT (GNU Radio) or file.py:name (a plug-in)."
Transmit = Annotated[str | None, typer.Option(metavar="SINK", help=f"Transmit through {_SINKS}")]
Rate = Annotated[float | None, typer.Option(help="The same at both ends.")]
Carrier = Annotated[float | None, typer.Option(help="A frequency that you are allowed to send on.")]
Gain = Annotated[float | None, typer.Option(help="The transmitter's gain.")]
_CHECK_PILOT_S = 0.5


def take_section(changes: dict[str, Any], section: str) -> dict[str, Any]:
    """Removes the keys under `section` from what --set gave."""
    return {key: changes.pop(key) for key in list(changes) if key.split(".")[0] == section}


def transmitter_settings(changes: dict[str, Any], **options: Any) -> "TransmitterSettings | None":
    """None if no sink is named. It takes the keys under `transmit` out of `changes`."""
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
    from pinchlab.drivers.uplink.transmitter import Transmitter

    changes = parse_overrides(overrides or ())
    tuning = {"sample_rate_hz": sample_rate_hz, "carrier_hz": carrier_hz, "gain_db": gain_db}
    settings = transmitter_settings(changes, sink=sink, tone_hz=tone_hz, **tuning)
    _refuse_the_rest(changes, "transmit")
    assert settings
    cancel = cancel_on_signals()
    with closing(Transmitter(settings)) as transmitter:
        transmitter.pilot(True)
        stdout.print(f"Sending a tone at {tone_hz:,.0f} Hz (Ctrl-C stops it)")
        while not cancel.wait(_CHECK_PILOT_S):
            transmitter.pilot(True)


@commands.command()
def test(
    transmit: Transmit = None,
    receive: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Listen to this live source, as for snr.")
    ] = None,
    sample_rate_hz: Rate = None,
    carrier_hz: Carrier = None,
    gain_db: Gain = None,
    receive_gain_db: Annotated[float | None, typer.Option(help="SoapySDR only.")] = None,
    passes: Annotated[int, typer.Option(min=1, max=1000, help="Bursts in each scheme.")] = 2,
    wait_s: Annotated[
        float, typer.Option(min=0, max=86_400, help="With --receive alone: for the first burst.")
    ] = 60,
    overrides: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Send known packets in every scheme, and print the SNR, offset, loss and goodput.

    For radios on two hosts, give --receive on one, and then --transmit on the other.
    """
    from pinchlab._settings import parse_overrides, validate, with_changes
    from pinchlab.drivers.radio.settings import RadioSettings, kind_of
    from pinchlab.drivers.uplink.listener import open_listener
    from pinchlab.drivers.uplink.transmitter import Transmitter

    if not (transmit or receive):
        raise InputError("give --transmit SINK, --receive SOURCE, or both")
    changes, hearing = parse_overrides(overrides or ()), None
    tunes_receiver = bool(receive) and kind_of(receive or "") == "soapy"
    if receive:
        given = {"source": receive, "sample_rate_hz": sample_rate_hz, "gain_db": receive_gain_db}
        given["carrier_hz"] = carrier_hz if tunes_receiver else None
        keys = with_changes({"receive": given}, take_section(changes, "receive"))["receive"]
        hearing = validate(keys, RadioSettings, "command line: receive")
    only_receiver = tunes_receiver and kind_of(transmit or "tcp://") == "gnuradio"
    sending = transmitter_settings(
        changes,
        sink=transmit,
        sample_rate_hz=sample_rate_hz if transmit else None,
        carrier_hz=None if only_receiver else carrier_hz,
        gain_db=gain_db,
    )
    _refuse_the_rest(changes, "transmit. or receive")
    cancel = cancel_on_signals()
    with ExitStack() as stack:
        listener = stack.enter_context(open_listener(str(receive), hearing)) if hearing else None
        transmitter = stack.enter_context(closing(Transmitter(sending))) if sending else None
        result = _run(transmitter, listener, passes, wait_s, cancel)
    _show(result, as_json)


def _refuse_the_rest(changes: dict[str, Any], sections: str) -> None:
    if changes:
        raise InputError(f"--set {next(iter(changes))}: the keys here begin with {sections}.")


def _run(
    transmitter: "Transmitter | None",
    listener: "Listener | None",
    passes: int,
    wait_s: float,
    cancel: Event,
) -> "LinkResult | None":
    from pinchlab.drivers.uplink import link_test

    result, sent = None, list[Future[int]]()
    with ThreadPoolExecutor(1, "link-test") as thread:

        def begin() -> None:
            assert transmitter
            sent.append(thread.submit(link_test.send_passes, transmitter, passes, cancel))

        try:
            if listener is None:
                begin()
            elif transmitter:
                bursts = link_test.hear_while(listener, begin, lambda: sent[0].done())
                result = link_test.judge(bursts, listener.sample_rate_hz)
            else:
                listener.listen()
                stderr.print(f"Listening; start the transmitter within {wait_s:g} s")
                bursts = link_test.hear_until_quiet(listener, wait_s, cancel)
                result = link_test.judge(bursts, listener.sample_rate_hz)
            if sent and (underruns := sent[0].result()):
                warn(f"the transmitter ran out of samples {underruns} time(s): lower the rate")
        finally:
            cancel.set()
    for doubt in listener.doubts().values() if listener else ():
        warn(doubt)
    if listener and result is None:
        raise HardwareError(
            "no test packet arrived. Check that both ends have the same frequency and sample rate, "
            "and that `pinchlab radio tone` reads at least 0 dB with `pinchlab snr`"
        )
    return result


def _show(result: "LinkResult | None", as_json: bool) -> None:
    if result is None:
        print_json({"format_version": 1}) if as_json else stdout.print("Every burst was sent.")
        return
    best = result.best
    if as_json:
        chosen = {"scheme": best.scheme, "loss": best.lost / best.sent}
        print_json(
            {"format_version": 1, **chosen, "goodput_bps": best.goodput_bps, **asdict(result)}
        )
        return
    table = table_of("Scheme", numbers=("Needs (dB)", "Sent", "Lost", "Goodput (kbit/s)"))
    for row in result.schemes:
        counts = str(row.sent), f"{row.lost / row.sent:.0%}", f"{row.goodput_bps / 1e3:,.0f}"
        table.add_row(row.scheme, f"{row.working_snr_db:.1f}", *counts)
    stdout.print(table)
    stdout.print(f"SNR {result.snr_db:.1f} dB, carrier offset {result.offset_hz:+,.0f} Hz")
    stdout.print(
        f"Best: {best.scheme}, {best.goodput_bps / 1e3:,.0f} kbit/s "
        f"with {best.lost / best.sent:.0%} lost"
    )
