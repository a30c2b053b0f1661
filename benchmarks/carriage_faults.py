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
from dataclasses import dataclass, field
from typing import TypeVar

from pinchlab._errors import HardwareError, Interrupted
from pinchlab.drivers.carriage.carriage import Carriage, open_carriage
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.carriage.device import MockCarriage
from pinchlab.mocks.carriage.settings import CARRIAGE_FAULTS, MockCarriageSettings

T = TypeVar("T")

LENGTH_M = 1.0
TRUE_TOLERANCE_M = 1e-4
"""Half the mock's backlash, and a few steps."""
ALLOWED_STRAY_M = 0.002
"""For a damaged command. Any other fault must keep within the limits."""
HANG_S = 30.0
FAILURES = ("false arrival", "left the limits", "hung", "moved while latched")

_FIRMWARES = ["grbl", "grblhal", "zaber", "fluidnc"]
_RIGS = list(itertools.product(["pty", "socket"], _FIRMWARES))
_ACCELERATIONS_MM_PER_S2 = (10, 50, 500)


@dataclass
class Tally:
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By (fault, outcome)."""
    stray_m: float = 0.0
    """The farthest that the carriage ever was outside its limits."""
    exposed: int = 0
    """Damaged G-code on a rig with narrow limits and a low acceleration."""


def run_rig(seed: int, moves: int, reply_timeout_s: float = 0.4, time_scale: float = 30) -> Tally:
    """The firmware, its settings and the geometry follow the seed."""
    rng = random.Random(seed)
    transport, firmware = _RIGS[seed % len(_RIGS)]
    stored = {10: rng.randrange(4), 13: rng.randrange(2), 23: rng.randrange(2)}
    stored[120] = rng.choice(_ACCELERATIONS_MM_PER_S2)
    mock_settings = MockCarriageSettings.model_validate(
        {"firmware": firmware, "transport": transport, "time_scale": time_scale}
        | {"grbl_settings": stored, "work_offset_m": rng.uniform(-1, 1)}
    )
    narrowed = rng.random() < 0.8
    limits_m = (rng.uniform(0.1, 0.4), rng.uniform(0.6, 0.9)) if narrowed else (0.0, LENGTH_M)
    rig = {"limits_m": limits_m, "approach": rng.choice(["either", "increasing", "decreasing"])}
    kinds = [*CARRIAGE_FAULTS, "damaged_command", "damaged_command"]
    rng.shuffle(kinds)
    tally, cancel = Tally(), threading.Event()
    with MockCarriage(mock_settings, LENGTH_M, seed) as mock:
        given = mock.driver_settings() | rig | {"reply_timeout_s": reply_timeout_s}
        settings = CarriageSettings.model_validate(given)
        with _patiently(lambda: open_carriage(settings, LENGTH_M, cancel=cancel)) as carriage:
            _patiently(lambda: _enter_limits(carriage))
            for kind in itertools.islice(itertools.cycle(kinds), moves):
                target_m = _next_target_m(carriage, rng)
                outcomes, stray_m = _faulty_move(mock, carriage, cancel, kind, target_m)
                tally.counts.update((kind, outcome) for outcome in outcomes)
                tally.stray_m = max(tally.stray_m, stray_m)
                is_damaged = kind == "damaged_command" and firmware != "zaber"
                if is_damaged and narrowed and stored[120] <= 50:
                    tally.exposed += 1
    return tally


def _enter_limits(carriage: Carriage) -> None:
    """Home may lie outside the limits."""
    carriage.home()
    carriage.move_to(LENGTH_M / 2)


def _next_target_m(carriage: Carriage, rng: random.Random) -> float:
    """Half of the moves go to the very limit, where any excess shows."""
    low_m, high_m = carriage.allowed[0]
    far_end_m = low_m if carriage.position_m > LENGTH_M / 2 else high_m
    return rng.choice([far_end_m, rng.uniform(low_m, high_m)])


def _faulty_move(
    mock: MockCarriage, carriage: Carriage, cancel: threading.Event, kind: str, target_m: float
) -> tuple[list[str], float]:
    """The outcomes, and how far the carriage went outside its limits."""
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
    stray_m = max(
        0.0, carriage.settings.limits_m[0] - low_m, high_m - carriage.settings.limits_m[1]
    )
    if stray_m > (ALLOWED_STRAY_M if kind == "damaged_command" else TRUE_TOLERANCE_M):
        outcomes.append("left the limits")
    mock.clear_faults()
    if "reported" in outcomes:
        moves = mock.moves
        with suppress(HardwareError):
            carriage.move_to(LENGTH_M / 2 + 0.05)
        if mock.moves > moves:
            outcomes.append("moved while latched")
    if outcomes != ["arrived"]:
        _patiently(lambda: _enter_limits(carriage))
    return outcomes, stray_m


def _patiently(action: Callable[[], T]) -> T:
    """The short time-out that keeps this quick can itself expire on a busy host."""
    for _ in range(10):
        with suppress(HardwareError):
            return action()
        time.sleep(0.2)
    return action()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=50, help="each makes 20 moves")
    with ThreadPoolExecutor(6) as pool:
        tallies = list(pool.map(lambda seed: run_rig(seed, 20), range(parser.parse_args().rigs)))
    counts = sum((tally.counts for tally in tallies), Counter[tuple[str, str]]())
    columns = ("arrived", "reported", "silent stall", *FAILURES)
    totals = {name: sum(counts[kind, name] for kind in CARRIAGE_FAULTS) for name in columns}
    print(f"{'fault':<16}", *columns, sep="  ")
    for kind in CARRIAGE_FAULTS:
        print(f"{kind:<16}", *(f"{counts[kind, name]:>{len(name)}}" for name in columns), sep="  ")
    print(f"{'all':<16}", *(f"{totals[name]:>{len(name)}}" for name in columns), sep="  ")
    targets = [("0" if name in FAILURES else "").rjust(len(name)) for name in columns]
    print(f"{'target':<16}", *targets, sep="  ")
    exposed, stray_m = sum(t.exposed for t in tallies), max(t.stray_m for t in tallies)
    print(f"Damaged G-code moves with narrow limits and $120 of 50 or less: {exposed}")
    print(
        f"Farthest outside the limits: {stray_m * 1000:.2f} mm (target {ALLOWED_STRAY_M * 1000:g})"
    )
    raise SystemExit(any(totals[name] for name in FAILURES))


if __name__ == "__main__":
    main()
