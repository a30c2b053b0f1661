"""One page that sets several runs side by side."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinchlab._errors import InputError
from pinchlab._words import NOTHING, name_list, percent, seconds
from pinchlab.controller.records.run import load_run, metrics_of, time_to
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.figures.run import draw_compared_learning
from pinchlab.controller.reporting.page import (
    Page,
    Point,
    Section,
    Table,
    naming_missing_keys,
    plot,
)
from pinchlab.controller.reporting.provenance import Badge, badges
from pinchlab.controller.settings.goal import Goal

MOST_RUNS = 50

Runs = dict[str, Evidence]


def write_comparison(folders: Sequence[Path], out: Path) -> Path:
    if len(folders) > MOST_RUNS:
        raise InputError(f"{len(folders)} runs, but a page compares at most {MOST_RUNS}")
    places = [folder.resolve() for folder in folders]
    if twice := [place for place in places if places.count(place) > 1]:
        raise InputError(f"{twice[0]} is given twice")
    common = os.path.commonpath([place.parent for place in places])
    runs = {
        str(place.relative_to(common)): Evidence.of(load_run(folder))
        for place, folder in zip(places, folders, strict=True)
    }
    with naming_missing_keys(f"one of {name_list(list(runs))}"):
        return _page(runs).write(out)


def _page(runs: Runs) -> Page:
    goal, why = _common_goal(runs)
    reached_s = {name: time_to(evidence.run, goal) for name, evidence in runs.items()}
    tests = {name: evidence.tests for name, evidence in runs.items() if evidence.tests}
    caveats = [("In the comparison", list(_caveats(runs, goal)))]
    caveats += [
        (name, [*filter(None, [evidence.story.ending]), *evidence.cautions])
        for name, evidence in runs.items()
    ]
    points = [Point("Speed", _race(reached_s, goal, why)), *_realness(runs)]
    sections = [
        Section("The answer", points=points, tables=[_results(runs, reached_s, goal)]),
        Section("What not to trust", "caution", lists=caveats),
    ]
    if tests:
        caption = f"{goal.title} against the time spent training and moving."
        figure = plot("accuracy", lambda: draw_compared_learning(tests, goal), caption)
        sections.append(Section(goal.title, plots=[figure]))
    differences = _differences(runs)
    differ = any(table.rows for table in differences)
    text = "" if differ else "Nothing: the settings and versions are the same."
    sections.append(Section("What differs", text=text, tables=differences))
    marks: list[Badge] = [b for evidence in runs.values() for b in badges(evidence.run.manifest)]
    return Page(f"{len(runs)} runs compared", "", sections, list(dict.fromkeys(marks)))


def _common_goal(runs: Runs) -> tuple[Goal, str]:
    goals = [evidence.goal for evidence in runs.values()]
    if len(set(goals)) == 1 and goals[0].level is not None:
        return goals[0], "the runs' target"
    tests = [list(map(metrics_of, e.tests)) for e in runs.values() if e.tests]
    shared = [goal for goal in goals if all(goal.metric in each[-1] for each in tests)]
    goal = shared[0] if shared else Goal("loss", lower_is_better=True)
    best, worst = (min, max) if goal.lower_is_better else (max, min)
    curves = ([v for test in each if (v := test[goal.metric]) is not None] for each in tests)
    level = worst(map(best, filter(None, curves)), default=None)
    return replace(goal, level=level), "the best that every tested run reached"


def _race(reached_s: dict[str, float | None], common: Goal, why: str) -> str:
    if common.level is None:
        return "No run has been tested yet."
    goal = f"{common.show(common.level)} {common.metric} ({why})"
    ranked = sorted((time_s, name) for name, time_s in reached_s.items() if time_s is not None)
    if not ranked:
        return f"No run reached {goal}."
    best_s = ranked[0][0]
    first = name_list([name for time_s, name in ranked if time_s == best_s])
    text = f"{first} reached {goal} soonest, in {seconds(best_s)}."
    if later := [f"{name} in {seconds(time_s)}" for time_s, name in ranked if time_s > best_s]:
        text += f" Then came {name_list(later)}."
    if missed := [name for name, time_s in reached_s.items() if time_s is None]:
        text += f" It was not reached by {name_list(missed)}."
    return text


def _realness(runs: Runs) -> list[Point]:
    groups: dict[str, list[str]] = {}
    for name, evidence in runs.items():
        groups.setdefault(evidence.what_was_real, []).append(name)
    if len(groups) == 1:
        return [Point("What was real", *groups)]
    return [Point(f"What was real in {name_list(names)}", text) for text, names in groups.items()]


def _results(runs: Runs, reached_s: dict[str, float | None], goal: Goal) -> Table:
    summaries = [evidence.run.summary for evidence in runs.values()]
    columns = {
        "Run": list(runs),
        "Outcome": [summary["outcome"] for summary in summaries],
        "Strategy": [summary["strategy"] for summary in summaries],
        "Policy": [evidence.policy or NOTHING for evidence in runs.values()],
        "Antenna": [_whereabouts(evidence) for evidence in runs.values()],
        f"Time to {goal.show(goal.level)}": [
            "not reached" if time_s is None and goal.level is not None else seconds(time_s)
            for time_s in reached_s.values()
        ],
        goal.title: [goal.show(metrics_of(summary).get(goal.metric)) for summary in summaries],
        "On rare labels": [percent(s["metrics"].get("rare_accuracy")) for s in summaries],
        "Trained for": [seconds(summary["train_s"]) for summary in summaries],
        "Round time": [seconds(summary["measured_round_time_s"]) for summary in summaries],
        "Predicted": [seconds(summary["predicted_round_time_s"]) for summary in summaries],
    }
    return Table.of(columns, words=("Outcome", "Strategy", "Policy"))


def _whereabouts(evidence: Evidence) -> str:
    antenna = evidence.story.antenna
    return "travelled " * bool(evidence.account.travel_m) + (antenna.value if antenna else NOTHING)


def _caveats(runs: Runs, goal: Goal) -> Iterator[str]:
    manifests = [evidence.run.manifest for evidence in runs.values()]
    if len({(manifest.rig, manifest.uplink) for manifest in manifests}) > 1:
        yield "The runs mix mock and real rigs, or uplinks, so their times are not of one kind."
    for part in ("rig", "data", "model"):
        if any(m.settings.get(part) != manifests[0].settings.get(part) for m in manifests):
            yield f"The runs' {part} settings differ, so they did not face the same problem."
    if goal.metric == "loss" and len({manifest.loss for manifest in manifests}) > 1:
        yield "The runs' local.loss differs, so their losses are not of one kind."
    if len({manifest.seed for manifest in manifests}) > 1:
        yield "The seeds differ, so the runs are not paired: the data split and the draws differ."
    yield (
        "Each figure is from one run, and a time to a target is only as fine as the tests are "
        "frequent. For error bars, use pinchlab study."
    )


def _differences(runs: Runs) -> list[Table]:
    flat = {
        name: dict(_flatten(e.run.manifest.settings | {"versions": e.run.manifest.versions}))
        for name, e in runs.items()
    }
    keys = dict.fromkeys(key for values in flat.values() for key in values)
    rows = [[key, *(values.get(key, NOTHING) for values in flat.values())] for key in keys]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    header, numeric = ["Key", *runs], [False] * (len(runs) + 1)
    # Another rig differs in hundreds of keys, which would bury the others.
    of_rig = [row for row in differing if row[0].startswith("rig.")]
    others = [row for row in differing if not row[0].startswith("rig.")]
    return [Table(header, others, numeric), Table(header, of_rig, numeric, "In the rig")]


def _flatten(node: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Leaves by their dotted keys, as --set takes them."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for key, item in node.items():
            yield from _flatten(item, (*keys, str(key)))
    else:
        yield ".".join(keys), node if isinstance(node, str) else json.dumps(node)
