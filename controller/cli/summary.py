"""What the terminal says when a run has ended."""

from collections.abc import Iterator

from pinchlab._words import count, seconds
from pinchlab.controller.cli.output import stderr, stdout
from pinchlab.controller.records.folder import REPORT
from pinchlab.controller.records.run import Run
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.story import Story
from pinchlab.controller.settings.goal import shown


def print_summary(finished: Run) -> None:
    before = None
    for label, text in _lines(Evidence.of(finished).story):
        stdout.print(f"{'' if label == before else label:<8} {text}")
        before = label


def print_next_step(stopped: Run) -> None:
    """Where nothing was measured, the error says it all."""
    if (story := Evidence.of(stopped).story).next_step and story.account.saved_work:
        stderr.print(story.next_step)


def _lines(story: Story) -> Iterator[tuple[str, str]]:
    manifest, account = story.manifest, story.account
    yield "Trained", story.subject.brief
    steps = count(account.steps, "arrival" if account.asynchronous else "round")
    yield "Trained", f"for {steps} and {seconds(account.train_s)}"
    yield "Rig", f"{manifest.rig_label}, with a {manifest.uplink} uplink ({story.timed})"
    if manifest.policy:
        yield "Policy", manifest.policy
    results = {"Antenna": story.antenna, "Round": story.round_time}
    for label, result in (results | {manifest.goal.title: story.learning}).items():
        if result:
            yield label, f"{result.value} ({result.note})"
    if target := story.target:
        yield "Target", f"{target.topic}: {target.value} ({target.note})"
    others = {name: account.score(name) for name in manifest.main_metrics[1:]}
    if others:
        yield "Also", ", ".join(f"{k} {shown(k, v.last if v else None)}" for k, v in others.items())
    if rare := story.rare:
        yield "Rare", f"{rare.value} accuracy on the rare labels ({rare.note})"
    if story.subject.rare:
        yield "Rare", story.subject.rare
    for claim in story.gains:
        yield "Gain", f"{claim.topic}: {claim.value} ({claim.note})"
    for alert in story.alerts:
        yield "Caution", alert
    yield "Report", str(story.folder / REPORT)
