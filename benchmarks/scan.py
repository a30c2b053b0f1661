"""How well a scan over the wire times its readings, and what tracking the tones costs.

python -m benchmarks.scan

The mock's true lag is taken off, so the errors hold all that the drivers add.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pinchlab._settings import validate
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.rig.scan import Scan
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.settings import RadioSettings
from pinchlab.drivers.radio.tracking import StreamReader
from tests.controller.rig.positions import positions_m

LAG_S = 0.1
SHIFTS_S = np.linspace(-0.005, 0.005, 201)


def errors_s(rig: Rig, scan: Scan) -> list[float]:
    """The extra lag that best explains each part of the move."""
    assert rig.mock
    x_m, snr_db = positions_m(scan, "feed", LAG_S), scan.radios["feed"].snr_db
    moving = np.flatnonzero((x_m > scan.path_m.min() + 0.005) & (x_m < scan.path_m.max() - 0.005))
    errors = []
    for rows in np.array_split(moving, min(1 + len(moving) // 50, 5)):
        rows = rows[:: 1 + len(rows) // 50]
        shifted_m = np.array([positions_m(scan, "feed", LAG_S + s)[rows] for s in SHIFTS_S])
        true_db = rig.mock.snr_db(shifted_m.ravel()).reshape(*shifted_m.shape, -1)
        misfit_db = np.abs(true_db - snr_db[rows]).mean(axis=(1, 2))
        errors.append(float(SHIFTS_S[misfit_db.argmin()]))
    return errors


@contextmanager
def busy_thread(share: float) -> Iterator[None]:
    """Keeps Python's interpreter busy for a share of every half second."""
    done = threading.Event()

    def work() -> None:
        while not done.wait(0.5 * (1 - share)):
            until_s = time.monotonic() + 0.5 * share
            while time.monotonic() < until_s:
                pass

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def time_scans(rig: Rig, name: str, distance_m: float, busy_share: float) -> None:
    errors, widest_m, began_s = [], 0.0, time.monotonic()
    for to_m in (1 + distance_m, 1.0):
        with busy_thread(busy_share):
            scan = Scan.join(list(rig.scan(to_m, 0.1, 0.001, LAG_S)))
        errors += errors_s(rig, scan)
        widest_m = max(widest_m, np.abs(np.diff(positions_m(scan, "feed", LAG_S))).max())
    print(
        f"{name}, busy {busy_share:.0%}: {1e3 * min(errors):+.2f} to {1e3 * max(errors):+.2f} ms, "
        f"widest gap {1e3 * widest_m:.1f} mm, {(time.monotonic() - began_s) / 2:.1f} s a scan"
    )


def tracking_cost() -> None:
    rng, tones_hz = np.random.default_rng(0), [(k + 0.25) * 60e3 for k in range(-6, 6)]
    samples = rng.normal(scale=1e-3, size=2_000_000).astype(np.float32).view(np.complex64)
    for tone_hz in tones_hz:
        samples += 0.01 * np.exp(2j * np.pi * tone_hz / 1e6 * np.arange(len(samples)))
    settings = RadioSettings(source="tcp://127.0.0.1:1", sample_rate_hz=1e6, discard=0)
    reader, began_s = StreamReader(settings, 1e6, tones_hz, 0.001), time.process_time()
    for number, piece in enumerate(np.split(samples, 250)):
        reader.add(piece, 0.004 * number)
    tracked_s = time.process_time()
    for piece in np.array_split(samples[: 61 * 16_384], 61):
        estimate_snr(piece, 1e6, tones_hz)
    print(
        f"One second of 12 tones at 1 MS/s: {1e3 * (tracked_s - began_s):.0f} ms to track in 1,000 "
        f"readings, {1e3 * (time.process_time() - tracked_s):.0f} ms to estimate in 61"
    )


def main() -> None:
    tracking_cost()
    physics: dict[str, object] = {"preset": "lab", "radio_lag_s": LAG_S, "scatter_db": 0}
    physics["carriage"] = {"backlash_m": 0}
    with open_rig(validate({"mock": True, "physics": physics}, RigSettings, "rig")) as rig:
        assert rig.mock
        rig.home()
        for real, name, distances_m in [
            (False, "1 m/s", (2, 0.05)),
            (True, "0.1 m/s", (0.2, 0.05)),
        ]:
            rig.move_to(1.0)
            rig.mock.keep_real_time(real)
            for distance_m in distances_m:
                for busy_share in (0, 0.4, 1):
                    time_scans(rig, f"{distance_m:g} m at {name}", distance_m, busy_share)


if __name__ == "__main__":
    main()
