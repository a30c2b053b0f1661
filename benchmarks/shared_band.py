"""Rounds on a shared band against the closed form, on each of the three uplinks."""

import numpy as np

from benchmarks._experiments import MLP_BITS, starter_run
from pinchlab.controller.records.checkpoints import load_checkpoint
from pinchlab.controller.records.run import Run
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

SEEDS = 3
_CHANGES = {"rounds": 8, "local.steps": 2, "adapt.every": 0, "rig.link.access": "shared"}


def lone_upload_s(run: Run) -> dict[str, float]:
    """A paced uplink is held to Shannon's rate at the SNRs read. The others follow the truth."""
    world = World(MockSettings(**run.manifest.settings["rig"]["physics"]))
    if run.manifest.uplink == "paced":
        *_, read_db = (each["snr_db"] for each in run.table("reading") if each["purpose"] == "scan")
        bits = {name: np.log2(1 + 10 ** (db / 10)) for name, db in read_db.items()}
        return {name: MLP_BITS / (world.bandwidth_hz * each) for name, each in bits.items()}
    # Only a simulated rig saves where its carriage truly stood, backlash included.
    x_m = load_checkpoint(run.folder, load_arrays=False)["rig"].get("true_m", run.summary["x_m"])
    snr_db = zip(world.names, world.snr_db(x_m)[0], strict=True)
    return {name: world.upload_s(MLP_BITS, db) for name, db in snr_db}


def ratios(run: Run) -> list[float]:
    """Each round's time over the closed form's, for its own clients and their compute times."""
    lone_s, found = lone_upload_s(run), []
    uploads: list[tuple[float, float]] = []
    for event in run.events:
        if event["event"] == "arrival":
            uploads.append((event["compute_s"], lone_s[event["client"]]))
        elif event["event"] == "round":
            ends_s = (r + sum(tau for later, tau in uploads if later >= r) for r, _ in uploads)
            found.append(event["duration_s"] / max(ends_s))
            uploads = []
    return found


def main() -> None:
    for uplink in ("virtual", "paced", "native"):
        found = []
        for seed in range(SEEDS):
            with starter_run(seed, _CHANGES | {"uplink": uplink}) as run:
                found += ratios(run)
        print(
            f"{uplink}: {len(found)} rounds took {np.mean(found):.4f} times the closed form "
            f"(least {min(found):.4f}, most {max(found):.4f}; target within 5%)",
            flush=True,
        )


if __name__ == "__main__":
    main()
