"""The default settings against the feed and the centre, with real training on the virtual clock."""

from benchmarks._experiments import starter_run
from pinchlab.controller.studies.statistics import estimate

LAYOUTS = 30
DESIGNS = {
    "default": {},
    "feed": {"placement": "feed", "sampling": "uniform"},
    "centre": {"placement": "centre", "sampling": "uniform"},
    "default without the ripple scan": {"sweep.ripple_stops": 0},
}


def main() -> None:
    times: dict[str, list[float]] = {}
    for name, design in DESIGNS.items():
        summaries = []
        for seed in range(LAYOUTS):
            with starter_run(seed, {"rounds": 400, "stop_at_target": True, **design}) as run:
                summaries.append(run.summary)
        times[name] = [summary["train_s"] for summary in summaries]
        missed = sum(summary["time_to_target_s"] is None for summary in summaries)
        mean = estimate(times[name], geometric=True)
        print(f"{name}: {mean.mean:.2f} s ({mean.low:.2f} to {mean.high:.2f}), {missed} missed")
    for design in ("default", "default without the ripple scan"):
        for baseline, target in (("feed", 1.4), ("centre", 1 / 1.05)):
            pairs = [a / b for a, b in zip(times[baseline], times[design], strict=True)]
            gain = estimate(pairs, geometric=True)
            print(
                f"{design} is {gain.mean:.2f} times sooner than the {baseline} "
                f"(95% interval {gain.low:.2f} to {gain.high:.2f}; target {target:.2f})"
            )


if __name__ == "__main__":
    main()
