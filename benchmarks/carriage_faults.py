"""1,000 seeded moves, each with an injected fault, by the real drivers over the mocks' ports."""

import argparse
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar
from unittest.mock import patch

from pinchlab._errors import HardwareError, Interrupted
from pinchlab.drivers.carriage.carriage import Carriage, open_carriage
from pinchlab.drivers.carriage.grbl_codec import move_line
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.carriage.device import MockCarriage
from pinchlab.mocks.carriage.settings import CARRIAGE_FAULTS, MockCarriageSettings

T = TypeVar("T")

LENGTH_M = 1.0
TRUE_TOLERANCE_M = 1e-4
"""Half the mock's backlash, and a few steps."""
HANG_S = 30.0
FAILURES = ("false arrival", "left the limits", "hung", "moved while latched")

_RIGS = list(itertools.product(["grbl", "grblhal", "zaber"], ["pty", "socket"]))
_NARROWED = {"limits_m": (0.0, 0.9), "keep_out_m": [(0.7, 0.8)], "approach": "decreasing"}


def run_rig(seed: int, moves: int, reply_timeout_s: float = 0.4) -> Counter[tuple[str, str]]:
    """Counts of (fault, outcome). The firmware, its settings and the geometry follow the seed."""
    rng = random.Random(seed)
    firmware, transport = _RIGS[seed % len(_RIGS)]
    stored = {10: rng.randrange(4), 13: rng.randrange(2), 23: rng.randrange(2)}
    mock_settings = MockCarriageSettings.model_validate(
        {"firmware": firmware, "transport": transport, "time_scale": 30}
        | {"grbl_settings": stored, "work_offset_m": rng.uniform(-1, 1)}
    )
    narrowed = not mock_settings.homes_at_far_end and rng.random() < 0.7
    # With no checksum, only soft limits can bound a damaged G-code line: see stray_past_limit_m.
    kinds = [
        kind
        for kind in CARRIAGE_FAULTS
        if kind != "damaged_command" or firmware == "zaber" or not narrowed
    ]
    rng.shuffle(kinds)
    counts: Counter[tuple[str, str]] = Counter()
    cancel = threading.Event()
    with MockCarriage(mock_settings, LENGTH_M, seed) as mock:
        given = mock.driver_settings() | {"reply_timeout_s": reply_timeout_s}
        settings = CarriageSettings.model_validate(given | (_NARROWED if narrowed else {}))
        with _patiently(lambda: open_carriage(settings, LENGTH_M, cancel=cancel)) as carriage:
            _patiently(carriage.home)
            for kind in itertools.islice(itertools.cycle(kinds), moves):
                target_m = rng.uniform(*carriage.allowed[0])
                limit_m = 0.7 if narrowed else LENGTH_M
                for outcome in _faulty_move(mock, carriage, cancel, kind, target_m, limit_m):
                    counts[kind, outcome] += 1
    return counts


def _faulty_move(
    mock: MockCarriage,
    carriage: Carriage,
    cancel: threading.Event,
    kind: str,
    target_m: float,
    limit_m: float,
) -> list[str]:
    mock.take_visited_m()
    mock.inject(kind)
    watchdog = threading.Timer(HANG_S, cancel.set)
    watchdog.start()
    try:
        carriage.move_to(target_m)
        outcomes = ["arrived"]
        if abs(mock.true_position_m - target_m) > TRUE_TOLERANCE_M:
            open_loop = kind == "stall" and carriage.settings.driver == "grbl"
            outcomes = ["silent stall" if open_loop else "false arrival"]
    except (HardwareError, Interrupted):
        outcomes = ["hung" if cancel.is_set() else "reported"]
    watchdog.cancel()
    cancel.clear()
    while mock.moving:
        time.sleep(0.01)
    low_m, high_m = mock.take_visited_m()
    if low_m < -TRUE_TOLERANCE_M or high_m > limit_m + TRUE_TOLERANCE_M:
        outcomes.append("left the limits")
    mock.clear_faults()
    if "reported" in outcomes:
        moves = mock.moves
        with suppress(HardwareError):
            carriage.move_to(limit_m / 2)
        if mock.moves > moves:
            outcomes.append("moved while latched")
    if outcomes != ["arrived"]:
        _patiently(carriage.home)
    return outcomes


def _patiently(action: Callable[[], T]) -> T:
    """The short time-out that keeps this quick can itself expire on a busy host."""
    for _ in range(10):
        with suppress(HardwareError):
            return action()
        time.sleep(0.2)
    return action()


def stray_past_limit_m() -> float:
    """How far a valid but wrong target carries the carriage past a limit, in real time."""
    with MockCarriage(MockCarriageSettings(time_scale=1, start_m=0), LENGTH_M, 0) as mock:
        settings = CarriageSettings.model_validate(mock.driver_settings() | {"limits_m": (0, 0.05)})
        with open_carriage(settings, LENGTH_M) as carriage:
            carriage.home()
            wrong = patch(
                "pinchlab.drivers.carriage.grbl.move_line", lambda x, f: move_line(x + 900, f)
            )
            with wrong, suppress(HardwareError):
                carriage.move_to(0.05)
        return mock.take_visited_m()[1] - 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=50, help="each makes 20 moves")
    with ThreadPoolExecutor(6) as pool:
        counts = sum(
            pool.map(lambda seed: run_rig(seed, 20), range(parser.parse_args().rigs)),
            Counter[tuple[str, str]](),
        )
    columns = ("arrived", "reported", "silent stall", *FAILURES)
    totals = {name: sum(counts[kind, name] for kind in CARRIAGE_FAULTS) for name in columns}
    print(f"{'fault':<16}", *columns, sep="  ")
    for kind in CARRIAGE_FAULTS:
        print(f"{kind:<16}", *(f"{counts[kind, name]:>{len(name)}}" for name in columns), sep="  ")
    print(f"{'all':<16}", *(f"{totals[name]:>{len(name)}}" for name in columns), sep="  ")
    print(f"{'target':<16}", *(f"{'0' * (n in FAILURES):>{len(n)}}" for n in columns), sep="  ")
    print(
        "A valid but wrong G-code target, with limits narrower than the firmware's, at 0.1 m/s: "
        f"stopped {stray_past_limit_m() * 1000:.0f} mm past the limit"
    )
    raise SystemExit(any(totals[name] for name in FAILURES))


if __name__ == "__main__":
    main()
