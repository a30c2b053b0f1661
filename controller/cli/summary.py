"""What the terminal says when a run has ended."""

from collections.abc import Iterator

from pinchlab._words import count, seconds
from pinchlab.controller.cli.output import stderr, stdout
from pinchlab.controller.records.folder import REPORT
from pinchlab.controller.records.run import Run
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.narrative import RunNarrative
from pinchlab.controller.settings.goal import shown


def print_summary(finished: Run) -> None:
    """Print a run's results, a line each, under labels that are not repeated."""
    previous_label = None
    for label, text in _lines(Evidence.of(finished).narrative):
        stdout.print(f"{'' if label == previous_label else label:<8} {text}")
        previous_label = label


def print_next_step(stopped: Run) -> None:
    """Print how to resume a run, if it saved any work."""
    narrative = Evidence.of(stopped).narrative
    if narrative.next_step and narrative.account.saved_work:
        stderr.print(narrative.next_step)


def _lines(narrative: RunNarrative) -> Iterator[tuple[str, str]]:
    manifest, account = narrative.manifest, narrative.account
    yield "Trained", narrative.subject.brief
    steps = count(account.steps, "arrival" if account.asynchronous else "round")
    yield "Trained", f"for {steps} and {seconds(account.train_s)}"
    yield "Rig", f"{manifest.rig_label}, with a {manifest.uplink} uplink ({narrative.timed})"
    if manifest.policy:
        yield "Policy", manifest.policy
    results = {"Antenna": narrative.antenna, "Round": narrative.round_time}
    for label, result in (results | {manifest.goal.title: narrative.learning}).items():
        if result:
            yield label, f"{result.value} ({result.note})"
    if target := narrative.target:
        yield "Target", f"{target.topic}: {target.value} ({target.note})"
    others = {name: account.score(name) for name in manifest.main_metrics[1:]}
    if others:
        yield "Also", ", ".join(f"{k} {shown(k, v.last if v else None)}" for k, v in others.items())
    if rare := narrative.rare:
        yield "Rare", f"{rare.value} accuracy on the rare labels ({rare.note})"
    if narrative.subject.rare:
        yield "Rare", narrative.subject.rare
    for claim in narrative.gains:
        yield "Gain", f"{claim.topic}: {claim.value} ({claim.note})"
    for alert in narrative.alerts:
        yield "Caution", alert
    yield "Report", str(narrative.folder / REPORT)
