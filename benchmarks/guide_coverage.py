"""How often the guide's 95% intervals hold the truth, on synthetic guides."""

import argparse
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks._guides import TrueGuide
from pinchlab._errors import InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.guide.findings import measure_guide


class Arrangement(NamedTuple):
    horns: bool
    dither_m: float
    scans: int
    stops: int = 34
    noise_db: float = 0.05
    misplaced_m: float = 0.0
    band_hz: float = 0.0


SETUPS = {
    "probe, even, two scans": Arrangement(False, 0, 2),
    "probe, dithered, two scans": Arrangement(False, 0.02, 2),
    "probe, even": Arrangement(False, 0, 0),
    "probe, dithered": Arrangement(False, 0.02, 0),
    "horns, even, two scans": Arrangement(True, 0, 2),
    "horns, dithered, two scans": Arrangement(True, 0.02, 2),
    "horns, 19 even": Arrangement(True, 0, 0, 19),
    "horns, 19 dithered": Arrangement(True, 0.02, 0, 19),
    "VNA over 2 GHz, even, one scan": Arrangement(False, 0, 1, 19, band_hz=2e9),
    "probe, by hand": Arrangement(False, 0.02, 0, 19, 0.2, 0.001),
    "horns, by hand": Arrangement(True, 0.02, 0, 19, 0.2, 0.001),
}


def outcomes(seed: int, setup: Arrangement) -> dict[str, bool]:
    """For each value that was stated, whether its interval holds the truth; and what went wrong."""
    rng = np.random.default_rng(seed)
    truth = TrueGuide.drawn(rng)
    x_m = truth.stops(rng, setup.stops, setup.dither_m, setup.scans)
    horns = truth.horns(rng) if setup.horns else None
    sweep = truth.sweep(rng, x_m, horns, setup.noise_db, setup.misplaced_m)
    options: dict[str, Any] = {"geometry": {}} if horns else {}
    if setup.band_hz:
        hertz = truth.carrier_hz + setup.band_hz * np.linspace(-0.5, 0.5, 201)
        sweep, traces = truth.traces(rng, x_m, hertz)
        options = {"traces": traces, "band_hz": (hertz[0], hertz[-1])}
    try:
        found = measure_guide(sweep, truth.length_m, **options)[0]
    except InputError:
        return {"refused": True}
    stated = {
        "loss": (found.loss_db_per_m, found.loss_sd_db_per_m, truth.loss_db_per_m),
        "period": (found.ripple_period_m, found.ripple_period_sd_m, truth.period_m),
        "reflection": (found.reflection_db, found.reflection_sd_db, truth.reflection_db),
        "group index": (found.group_index, found.group_index_sd, truth.index),
    }
    faults = {"aliased": abs((found.ripple_period_m or truth.period_m) / truth.period_m - 1) > 0.1}
    if found.reflection_at_least_db:
        faults["bound"] = found.reflection_at_least_db < truth.reflection_db
    if horns:
        fit = fit_channel(sweep)
        stated["calibrate's loss"] = fit.loss_db_per_m, fit.loss_sd_db_per_m, truth.loss_db_per_m
        stated["calibrate's u"] = fit.clients["b"].u_m, fit.clients["b"].u_sd_m, horns["b"][0]
        faults["no_signal"] = len(fit.heard) < len(horns)
    return faults | {
        name: abs(value - true) <= 1.96 * sd
        for name, (value, sd, true) in stated.items()
        if value is not None and sd is not None
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guides", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--only", default="", help="the setups whose names hold this")
    options = parser.parse_args()
    for title, setup in SETUPS.items():
        if options.only in title:
            held, stated = Counter[str](), Counter[str]()
            for seed in range(options.first_seed, options.first_seed + options.guides):
                stated.update((each := outcomes(seed, setup)).keys())
                held.update(name for name in each if each[name])
            counts = (f"{name} {held[name]}/{stated[name]}" for name in sorted(stated))
            print(f"{title}: {', '.join(counts)}", flush=True)


if __name__ == "__main__":
    main()
