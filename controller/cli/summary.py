"""What the terminal says when a run has ended."""

from collections.abc import Iterator

from pinchlab.controller.cli.output import stdout
from pinchlab.controller.records.folder import REPORT
from pinchlab.controller.records.run import Run, metrics_of
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.settings.goal import shown


def print_summary(finished: Run) -> None:
    for label, text in _lines(Evidence.of(finished)):
        stdout.print(f"{label:<8} {text}")


def _lines(evidence: Evidence) -> Iterator[tuple[str, str]]:
    run = evidence.run
    summary, timed = run.summary, "timed" if run.manifest.measured else "emulated"
    yield "Rig", f"{summary['rig']}, with a {summary['uplink']} uplink ({timed})"
    if evidence.policy:
        yield "Policy", evidence.policy
    yield "Antenna", ("" if evidence.account.travel_m else "x = ") + evidence.whereabouts
    steps = f"{summary['steps']} {'arrivals' if evidence.asynchronous else 'rounds'}"
    goal, metrics = run.manifest.goal, metrics_of(summary)
    score = goal.show(metrics.get(goal.metric))
    yield goal.title, f"{score} after {steps} and {summary['train_s']:.1f} s"
    if others := [name for name in run.manifest.main_metrics if name != goal.metric]:
        yield "Also", ", ".join(f"{name} {shown(name, metrics.get(name))}" for name in others)
    if evidence.round_times_s:
        predicted_s, actual_s = evidence.round_times_s
        yield "Round", f"{actual_s:.3f} s; the model predicted {predicted_s:.3f} s"
    if "rare_accuracy" in summary["metrics"]:
        yield "Rare", f"{summary['metrics']['rare_accuracy']:.1%} accuracy on the rare labels"
    for index, claim in enumerate(evidence.claims):
        yield "" if index else "Gain", f"{claim.topic}: {claim.value} ({claim.note})"
    yield "Report", str(run.folder / REPORT)
