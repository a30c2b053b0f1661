"""report.html: the answer in words, then the evidence for it."""

from pathlib import Path

import yaml

from pinchlab._words import count, distance, number
from pinchlab.controller.records.folder import REPORT
from pinchlab.controller.records.run import load_run
from pinchlab.controller.reporting import report_tables
from pinchlab.controller.reporting.answer import answer
from pinchlab.controller.reporting.assumptions import assumptions
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.figures import run as figures
from pinchlab.controller.reporting.figures.calibration import draw_calibration
from pinchlab.controller.reporting.figures.plan import draw_plan
from pinchlab.controller.reporting.figures.track import draw_track
from pinchlab.controller.reporting.page import (
    MOST_ROWS,
    Page,
    Point,
    Section,
    naming_missing_keys,
    plot,
)
from pinchlab.controller.reporting.provenance import Badge, badges
from pinchlab.controller.reporting.radio import radio_section


def write_report(folder: Path | str, out: Path | None = None) -> Path:
    """Report on a run, however far it got. The page goes into the folder unless `out` is given."""
    run = load_run(folder)
    manifest, evidence = run.manifest, Evidence.of(run)
    parts = (
        *(_answer, _trust, _track, _channel, radio_section, _plan),
        *(_learning, _rounds, _arrivals, _decisions, _record),
    )
    with naming_missing_keys(run.folder):
        page = Page(
            title=run.folder.resolve().name,
            subtitle=f"seed {manifest.seed} · started {manifest.created.replace('T', ' ')}",
            badges=[Badge(manifest.outcome, manifest.outcome), *badges(manifest)],
            alarm="\n".join(filter(None, [evidence.story.ending, evidence.story.next_step])),
            tiles=[evidence.story.results, evidence.story.gains],
            sections=[section for part in parts if (section := part(evidence))],
        )
    return page.write(out or run.folder / REPORT)


def _answer(evidence: Evidence) -> Section:
    return Section("The answer", points=answer(evidence))


def _trust(evidence: Evidence) -> Section | None:
    found, assumed = evidence.cautions, list(assumptions(evidence))
    if not (found or assumed):
        return None
    if len(found) > MOST_ROWS:
        found[MOST_ROWS:] = [f"{len(found) - MOST_ROWS:,} more are in events.jsonl."]
    lists = [("In this run", found or ["No warning was raised."]), ("In the method", assumed)]
    return Section("What not to trust", "caution", lists=lists)


def _track(evidence: Evidence) -> Section | None:
    if not (travel_m := evidence.account.travel_m):
        return None
    text = f"The antenna travelled {distance(travel_m)}"
    if evidence.tests and (train_s := evidence.tests[-1]["train_s"]):
        text += f", or {distance(3600 * travel_m / train_s)} for each hour of training"
    caption = (
        "A bar is an upload's time in the air, at its client's place along the guide. "
        "The track is drawn from where and when each move began and ended."
    )
    plots = [plot("track", lambda: draw_track(evidence), caption)]
    return Section("The antenna's track", text=f"{text}.", plots=plots)


def _channel(evidence: Evidence) -> Section | None:
    calibration, sweep = evidence.calibration, evidence.sweep
    if not calibration:
        if not sweep:
            return None
        caption = "The readings so far, a line for each client. Nothing has been fitted."
        return Section(
            "The channel", plots=[plot("sweep", lambda: figures.draw_readings(sweep), caption)]
        )
    clients = count(len(calibration.clients), "client")
    text = f"The {calibration.model} model was fitted to {clients}."
    if calibration.loss_sd_db_per_m is not None:
        loss = number(calibration.loss_db_per_m, ".3f")
        text += f" The guide loses {loss} ± {calibration.loss_sd_db_per_m:.3f} dB/m."
    if (link := calibration.latency) and link.uploads:
        text += (
            f" From {count(link.uploads, 'timed upload')}, the link runs at {link.in_words}, "
            f"with an overhead of {1000 * link.overhead_s:.3g} ms."
        )
    caption = "Measured and fitted SNR along the guide."
    if evidence.shifted_since:
        text += " This is the fit to the sweep. Later plans add the changes found in training."
    return Section(
        "The channel",
        text=text,
        plots=[plot("fit", lambda: draw_calibration(calibration, sweep), caption)],
        tables=[report_tables.fits(calibration)],
    )


def _plan(evidence: Evidence) -> Section | None:
    if not (plan := evidence.plan):
        return None
    caption = (
        "The model's view. A label's lasting weight counts no aggregation for over an even share."
        if evidence.asynchronous
        else "The model's view: latencies and J along the guide, and the sampling q."
    )
    revisions = len({event["revision"] for event in evidence.run.table("plan")})
    remarks = [f"This is the last of {revisions} plans."] * (revisions > 1)
    if evidence.policy:
        remarks.append(f"This is what {evidence.policy} was offered, and not what it chose.")
    elif not evidence.parked_plan:
        remarks.append("The curves and the table are for a parked antenna, and this one moves.")
    return Section(
        "The plan",
        text=" ".join(remarks),
        plots=[plot("plan", lambda: draw_plan(plan), caption)],
        tables=[report_tables.baselines(plan), report_tables.clients(evidence)],
    )


def _learning(evidence: Evidence) -> Section | None:
    if not evidence.tests:
        return None
    title = evidence.goal.title
    caption = f"{title} against the time spent training and moving. Tests are not counted in it."
    return Section(
        title,
        plots=[plot("accuracy", lambda: figures.draw_learning(evidence), caption)],
        tables=[report_tables.metrics(evidence)],
    )


def _rounds(evidence: Evidence) -> Section | None:
    if not evidence.rounds:
        return None
    caption = "A round lasts until its last client, the straggler, has answered."
    return Section(
        "Rounds and stragglers",
        plots=[plot("rounds", lambda: figures.draw_rounds(evidence), caption)],
    )


def _arrivals(evidence: Evidence) -> Section | None:
    if not (evidence.asynchronous and evidence.arrivals):
        return None
    caption = "When each client's updates arrived, and how much of the aggregation weight they got."
    plots = [plot("arrivals", lambda: figures.draw_arrivals(evidence), caption)]
    if (actual := evidence.label_influence) is not None:
        predicted = evidence.parked_plan.label_influence if evidence.parked_plan else None
        caption = "Each label's influence: a client's weight is split as its reported labels are."
        plots.append(plot("influence", lambda: figures.draw_influence(actual, predicted), caption))
    return Section("Arrivals and influence", plots=plots)


def _decisions(evidence: Evidence) -> Section | None:
    if not (decisions := evidence.run.table("decision")):
        return None
    return Section("Decisions during training", tables=[report_tables.decisions(decisions)])


def _record(evidence: Evidence) -> Section:
    manifest = evidence.run.manifest
    listings = {"Settings, with every default": manifest.settings, "Devices": manifest.devices}
    return Section(
        "Settings and versions",
        text=", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
        listings=[
            Point(title, yaml.safe_dump(value, sort_keys=False, allow_unicode=True))
            for title, value in listings.items()
            if value
        ],
    )
