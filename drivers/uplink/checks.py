"""The checks that `pinchlab doctor` makes of the uplink's receiver. Nothing is transmitted."""

import time

import numpy as np

from pinchlab._errors import HardwareError, InputError
from pinchlab._findings import Finding
from pinchlab.drivers.modem.receive import Demodulator
from pinchlab.drivers.modem.schemes import LADDER
from pinchlab.drivers.modem.transmit import BURST_POWER, modulate
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.drivers.uplink.receiver import UplinkReceiver, open_uplink_receiver

_SUBJECT = "radio uplink"
_LISTENING_S = 1.0
_RATE_TOLERANCE = 1.3
_COMFORTABLE_LOAD = 0.8


def check_receiver(name: str, settings: RadioSettings) -> list[Finding]:
    """Report whether the radio streams at its rate, and whether this host can decode it."""
    try:
        with open_uplink_receiver(f"radio {name} ({settings.source})", settings) as receiver:
            return [*_check_stream(name, receiver), _check_decoder(receiver.sample_rate_hz)]
    except (HardwareError, InputError) as error:
        return [
            Finding(_SUBJECT, "error", str(error), "mend the radio or its entry under `radios`")
        ]


def _check_stream(name: str, receiver: UplinkReceiver) -> list[Finding]:
    receiver.listen()
    began, received_before = time.monotonic(), receiver.received
    measured_hz = 0.0

    def is_over() -> bool:
        nonlocal measured_hz
        took_s = time.monotonic() - began + 1e-9
        measured_hz = (receiver.received - received_before) / took_s
        return took_s >= _LISTENING_S

    bursts = list(receiver.hear(lambda: None, is_over))
    findings = [
        Finding(_SUBJECT, "warning", each.finding, each.remedy) for each in receiver.take_warnings()
    ]
    if not 1 / _RATE_TOLERANCE < measured_hz / receiver.sample_rate_hz < _RATE_TOLERANCE:
        message = (
            f"{name} gave {measured_hz:,.0f} samples a second, not {receiver.sample_rate_hz:,.0f}"
        )
        findings.append(Finding(_SUBJECT, "warning", message, "check its sample_rate_hz"))
    if bursts:
        message = f"{name} hears bursts, so another run or a link test is using the band"
        findings.append(Finding(_SUBJECT, "warning", message, "stop it, or change frequency"))
    summary = (
        f"{name} will receive the updates, and its stream flows. Clients' pilots are on only in "
        "a run, or with `pinchlab radio tone`; `pinchlab radio test` tries a transmitter"
    )
    return [Finding(_SUBJECT, "ok", summary), *findings]


def _check_decoder(sample_rate_hz: float) -> Finding:
    """Time the decoder on a few schemes, each at its working SNR, where it is slowest."""
    rng, loads = np.random.default_rng(0), []
    for scheme in LADDER[:: len(LADDER) // 3]:
        packets = [rng.bytes(scheme.packet_bytes) for _ in range(scheme.most_packets)]
        burst = modulate(packets, scheme)
        noise = rng.standard_normal(2 * len(burst), np.float32).view(np.complex64)
        received = burst + noise * np.float32(np.sqrt(BURST_POWER / 10 ** (scheme.snr_db / 10) / 2))
        began, demodulator = time.thread_time(), Demodulator()
        demodulator.feed(received)
        demodulator.flush()
        loads.append((time.thread_time() - began) * sample_rate_hz / len(burst))
    message = (
        f"decoding {sample_rate_hz:,.0f} samples a second takes up to {max(loads):.0%} of a core"
    )
    if max(loads) <= _COMFORTABLE_LOAD:
        return Finding(_SUBJECT, "ok", message)
    slower = f"{message}, so uploads may wait for this host"
    return Finding(_SUBJECT, "warning", slower, "lower the sample rate")
