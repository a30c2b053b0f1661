"""The SNR estimator against the Cramér-Rao bound and GNU Radio's estimators.

python -m benchmarks.estimator [accuracy] [impairments] [false_alarms] [speed]
"""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.drivers.radio.bank import RadioBank
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.protocol import Samples
from pinchlab.drivers.radio.settings import RadioSettings

RATE_HZ = 1e6
TONE_HZ = 100e3
NOISE_POWER = 1e-6
SAMPLES = 4096
SNRS_DB = (-10, -5, 0, 10, 20, 30, 40)
TRIALS = 1000
PEER_TRIALS = 200

# GNU Radio's estimators are blind, and made for PSK, so they get BPSK with no frequency offset.
PEERS = ("SIMPLE", "SKEW", "M2M4", "SVR")
PEER_PROGRAM = f"""
import numpy as np
from gnuradio import blocks, digital, gr
rng = np.random.default_rng(0)
for snr_db in {SNRS_DB}:
    for _ in range({PEER_TRIALS}):
        noise = rng.normal(scale=(10 ** (-snr_db / 10) / 2) ** 0.5, size=({SAMPLES}, 2)) @ [1, 1j]
        source = blocks.vector_source_c((rng.choice([-1, 1], {SAMPLES}) + noise).tolist())
        graph = gr.top_block()
        kinds = [getattr(digital, "SNR_EST_" + name) for name in {PEERS}]
        probes = [digital.probe_mpsk_snr_est_c(kind, 10**9, 0.001) for kind in kinds]
        for probe in probes:
            graph.connect(source, probe)
        graph.run()
        print(*(probe.snr() - snr_db for probe in probes))
"""


def noise(rng: np.random.Generator, count: int = SAMPLES) -> Samples:
    return rng.normal(scale=np.sqrt(NOISE_POWER / 2), size=2 * count).view(np.complex128)


def tone(rng: np.random.Generator, snr_db: float, hz: float, count: int = SAMPLES) -> Samples:
    turns = hz / RATE_HZ * np.arange(count) + rng.random()
    return np.sqrt(NOISE_POWER * 10 ** (snr_db / 10)) * np.exp(2j * np.pi * turns)


def errors_db(snr_db: float, trials: int, receive: Callable[[Samples], Samples]) -> Floats:
    """A miss counts too: its error is that of the floor it reports."""
    rng = np.random.default_rng(round(snr_db) + 100)
    offsets_hz = rng.uniform(-0.02, 0.02, trials) * RATE_HZ
    captures = (receive(tone(rng, snr_db, TONE_HZ + hz)).astype(np.complex64) for hz in offsets_hz)
    return np.array([estimate_snr(x, RATE_HZ, [TONE_HZ])[0].snr_db for x in captures]) - snr_db


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def peer_cells() -> list[list[str]]:
    try:
        printed = subprocess.check_output(["/usr/bin/python3", "-c", PEER_PROGRAM], text=True)
    except (OSError, subprocess.CalledProcessError):
        return [["no GNU Radio"] * len(PEERS)] * len(SNRS_DB)

    def cell(errors: Floats) -> str:
        finite = errors[np.isfinite(errors)]
        failed = f" ({1 - len(finite) / len(errors):.0%} NaN)" if len(finite) < len(errors) else ""
        return f"{rms(finite):.2f}{failed}" if len(finite) else "all NaN"

    errors = np.loadtxt(io.StringIO(printed)).reshape(len(SNRS_DB), PEER_TRIALS, len(PEERS))
    return [[cell(column) for column in block.T] for block in errors]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def accuracy() -> None:
    rng = np.random.default_rng(0)
    heading("SNR, dB", "Bound, dB", "Bias", "RMSE", "RMSE / bound (target 1.25)", *PEERS)
    for snr_db, peers in zip(SNRS_DB, peer_cells(), strict=True):
        bound = 10 / np.log(10) * np.sqrt((1 + 2 / 10 ** (snr_db / 10)) / SAMPLES)
        errors = errors_db(snr_db, TRIALS, lambda x: x + noise(rng))
        ours = f"{errors.mean():+.3f}", f"{rms(errors):.3f}", f"{rms(errors) / bound:.2f}"
        row(snr_db, f"{bound:.3f}", *ours, *peers)


def impairments() -> None:
    rng = np.random.default_rng(0)
    response = (1 + (np.fft.fftfreq(SAMPLES) / 0.4) ** 40) ** -0.5

    def walking(linewidth_hz: float) -> Callable[[Samples], Samples]:
        step = np.sqrt(2 * np.pi * linewidth_hz / RATE_HZ)
        return lambda x: x * np.exp(1j * np.cumsum(rng.normal(0, step, SAMPLES))) + noise(rng)

    cases: dict[str, Callable[[Samples], Samples]] = {
        "none": lambda x: x + noise(rng),
        "DC spike 10 dB over the tone": lambda x: x + 0.1 + noise(rng),
        "IQ image at -25 dB": lambda x: x + 0.056 * x.conj() + noise(rng),
        "filter that passes 80% of the band": lambda x: x + np.fft.ifft(noise_bins() * response),
        "another tone, 20 dB stronger, 50 kHz away": lambda x: (
            x + tone(rng, 50, 150e3) + noise(rng)
        ),
        **{f"phase noise, linewidth {hz} Hz": walking(hz) for hz in (1, 10, 100, 1000)},
    }

    def noise_bins() -> Samples:
        return np.fft.fft(noise(rng))

    heading("Impairment, at 30 dB", "Bias, dB", "RMSE, dB")
    for name, receive in cases.items():
        errors = errors_db(30, 200, receive)
        row(name, f"{errors.mean():+.2f}", f"{rms(errors):.2f}")


def comb(tones: int) -> list[float]:
    return [(index - tones // 2 + 0.25) * 0.8 * RATE_HZ / tones for index in range(tones)]


def false_alarms() -> None:
    rng = np.random.default_rng(0)
    heading("Tones in a capture of noise", "Designed rate", "Readings", "False alarms", "Rate")
    for tones_hz, design, captures in [([TONE_HZ], 1e-2, 3000), (comb(100), 1e-5, 10_000)]:
        alarms = sum(
            reading.status == "ok"
            for _ in range(captures)
            for reading in estimate_snr(noise(rng), RATE_HZ, tones_hz, false_alarm=design)
        )
        readings = captures * len(tones_hz)
        row(len(tones_hz), f"{design:.0e}", f"{readings:,}", alarms, f"{alarms / readings:.1e}")


def speed() -> None:
    rng = np.random.default_rng(0)
    heading("Work", "Processor time")
    for tones in (1, 10, 100):
        samples = noise(rng, 16_384) + sum(tone(rng, 15, hz, 16_384) for hz in comb(tones))
        start = time.process_time()
        for _ in range(50):
            estimate_snr(samples, RATE_HZ, comb(tones))
        row(f"16,384 samples, tones: {tones}", f"{(time.process_time() - start) * 20:.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.cf32")
        second = (tone(rng, 15, TONE_HZ, 10**6) + noise(rng, 10**6)).astype(np.complex64)
        with path.open("wb") as file:
            for _ in range(25):
                second.tofile(file)
        radios = {"file": RadioSettings(source=str(path), sample_rate_hz=RATE_HZ)}
        start = time.process_time()
        with RadioBank(radios, {"client": ("file", TONE_HZ)}) as bank:
            bank.read()
        row("a recording of 25 million samples", f"{time.process_time() - start:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, impairments, false_alarms, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
