"""Do the fit's 95% intervals hold a mock rig's truth, and how much do deep dips cost it?"""

import argparse
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.snr import convert_snr_db
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.mocks.physics import World

SCENARIOS: dict[str, dict[str, float]] = {
    "default mock": {},
    "0.5 dB scatter, reflection 20 dB down": {"scatter_db": 0.5, "reflection_db": 20},
}
DIP_DB, DIP_SHARE = 15.0, 0.1


def swept(seed: int, stops: int, **physics: float) -> tuple[World, Sweep]:
    """A simulated rig's readings at evenly spaced stops, each dithered by up to 2 cm."""
    settings = RigSettings.model_validate({"mock": True, "physics": {"seed": seed, **physics}})
    rng = np.random.default_rng(seed)
    readings = []
    with open_rig(settings, simulated=True) as rig:
        rig.home()
        first, last = rig.allowed[0][0], rig.allowed[-1][1]
        for target in np.linspace(first + 0.02, last - 0.02, stops):
            x_m = rig.move_to(float(target + rng.uniform(-0.02, 0.02)))
            for name, got in rig.read_snr().items():
                readings.append(Reading(x_m, name, got.snr_db, got.noise_bandwidth_hz, got.status))
    assert settings.physics
    return World(settings.physics), Sweep.of(readings)


@dataclass
class Coverage:
    errors: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    sds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    verdicts: Counter[str] = field(default_factory=Counter)

    def add(self, world: World, fit: Calibration) -> None:
        """A value that the fit does not give counts as a miss."""
        to_link_db = convert_snr_db(0.0, fit.noise_bandwidth_hz or 0.0, world.bandwidth_hz)
        self._note("loss", fit.loss_db_per_m, world.loss_db_per_m, fit.loss_sd_db_per_m)
        for column, name in enumerate(world.names):
            client = fit.clients[name]
            self.verdicts[client.verdict] += 1
            self._note("u", client.u_m, world.u_m[column], client.u_sd_m)
            self._note("r", client.r_m, world.r_m[column], client.r_sd_m)
            gain_db = world.snr_at_1m_db[column] - to_link_db
            self._note("gain", client.snr_at_1m_db, gain_db, client.gain_sd_db)
        x_m = np.linspace(0, world.length_m, 21)
        off_db = fit.snr_db(x_m, world.names, world.bandwidth_hz) - world.snr_db(x_m, ripple=False)
        self.errors["curve"] += np.abs(off_db).ravel().tolist()
        self.sds["curve"] += fit.snr_sd_db(x_m, world.names).ravel().tolist()

    def _note(self, key: str, value: float | None, truth: float, sd: float | None) -> None:
        self.errors[key].append(np.inf if value is None else abs(value - truth))
        self.sds[key].append(sd or 0.0)

    def coverage(self, *keys: str) -> float:
        held = [np.array(self.errors[key]) <= 1.96 * np.array(self.sds[key]) for key in keys]
        return float(np.concatenate(held).mean())

    def median_error(self, key: str) -> float:
        return float(np.median(self.errors[key]))


def score(rigs: int, stops: int, model: str, **physics: float) -> tuple[Coverage, Coverage]:
    """The same sweeps fitted as they are, and with dips."""
    clean, dipped = Coverage(), Coverage()
    for seed in range(rigs):
        world, sweep = swept(seed, stops, **physics)
        clean.add(world, fit_channel(sweep, model=model))
        dips = np.random.default_rng([seed, 1]).random(len(sweep)) < DIP_SHARE
        spoiled = replace(sweep, snr_db=sweep.snr_db - DIP_DB * dips)
        dipped.add(world, fit_channel(spoiled, model=model))
    return clean, dipped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=200)
    parser.add_argument("--stops", type=int, default=20)
    parser.add_argument("--model", default="auto")
    options = parser.parse_args()
    keys = ("u", "r", "gain", "loss", "curve")
    for label, physics in SCENARIOS.items():
        clean, dipped = score(options.rigs, options.stops, options.model, **physics)
        print(f"\n{label}: {options.rigs} rigs, {options.stops} stops, model {options.model}")
        print(
            f"{'':8}{'coverage':>10}{'with dips':>11}{'median error':>14}{'growth with dips':>18}"
        )
        for key in keys:
            growth = dipped.median_error(key) / clean.median_error(key)
            print(
                f"{key:8}{clean.coverage(key):10.1%}{dipped.coverage(key):11.1%}"
                f"{clean.median_error(key):14.3f}{growth:18.2f}"
            )
        print(
            f"{'pooled':8}{clean.coverage(*keys[:4]):10.1%}{dipped.coverage(*keys[:4]):11.1%}"
            "   (targets: 90 to 98%; growth at most 1.3)"
        )
        print(f"clients ok: {clean.verdicts['ok'] / clean.verdicts.total():.1%} (target: 90%)")


if __name__ == "__main__":
    main()
