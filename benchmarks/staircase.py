"""The round time that a plan expects before training, when the mock's rates go in hidden steps."""

import numpy as np

from benchmarks._experiments import MLP_BITS, plan_of, starter_run
from pinchlab.controller.records.run import Run
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.fl_runtime.sampling import mean_compute_s
from pinchlab.mocks.physics import World

RIGS = 20
_DRAWS = 4000
# Training is cut to the least, and left unwatched, so that the first plan is the only one.
_CHANGES = {
    "rig.physics.rates": "staircase",
    "rounds": 150,
    "local.steps": 1,
    "data.samples_per_client": 64,
    "evaluate_every": 1000,
    "adapt.every": 0,
}


def true_round_s(run: Run, x_m: float) -> float:
    """The mean round with uniform q at another place, by the mock's truth."""
    settings = ExperimentSettings.model_validate(run.manifest.settings)
    assert settings.rig.physics
    world, rng = World(settings.rig.physics), np.random.default_rng(0)
    ready_s = np.array([*mean_compute_s(settings.local, world.names, (), settings.seed).values()])
    lone_s = np.array([world.upload_s(MLP_BITS, db) for db in world.snr_db(x_m)[0]])
    chances = np.full(len(ready_s), 1 / len(ready_s))
    drawn = rng.multinomial(settings.strategy.sample_size, chances, _DRAWS) > 0
    waits_for = ready_s[:, None] >= ready_s if settings.rig.link.shared else np.eye(len(ready_s))
    return float(np.where(drawn, ready_s + (drawn * lone_s) @ waits_for, 0).max(axis=1).mean())


def errors(seed: int, access: str) -> tuple[float, float, int]:
    """Where it parked; at the centre, which no probe visited; and the uploads timed alone."""
    with starter_run(seed, _CHANGES | {"rig.link.access": access}) as run:
        plan = plan_of(run)
        centre = plan.baselines["centre"]
        assert plan.round_time_s and centre.round_time_s
        return (
            plan.round_time_s / run.summary["measured_round_time_s"] - 1,
            centre.round_time_s / true_round_s(run, centre.x_m) - 1,
            sum(probe["together"] == 1 for probe in run.table("probe")),
        )


def main() -> None:
    for access in ("dedicated", "shared"):
        parked, centre, probes = np.abs([errors(seed, access) for seed in range(RIGS)]).T
        for where, error in (("where it parked (target 18)", parked), ("at the centre", centre)):
            print(
                f"{access}, {where}: within 10% on {(error < 0.1).sum()} of {RIGS} rigs "
                f"(median {np.median(error):.1%}, worst {error.max():.1%})"
            )
        print(f"{access}: {probes.min():.0f} to {probes.max():.0f} uploads timed alone", flush=True)


if __name__ == "__main__":
    main()
