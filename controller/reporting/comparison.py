"""One page that sets several runs side by side."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev

from pinchlab._errors import InputError
from pinchlab._words import NOTHING, name_list, seconds, times
from pinchlab.controller.records.run import load_run
from pinchlab.controller.reporting.account import Account
from pinchlab.controller.reporting.differences import difference_tables, names_by_difference
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.figures import data
from pinchlab.controller.reporting.figures.run import draw_compared_learning
from pinchlab.controller.reporting.page import (
    Page,
    Plot,
    Point,
    Section,
    Table,
    naming_missing_keys,
)
from pinchlab.controller.reporting.provenance import Badge, badges
from pinchlab.controller.reporting.race import Reach, level_of_all, reach
from pinchlab.controller.settings.goal import Goal, shown

MOST_RUNS = 50
_MOST_IN_WORDS = 5

Runs = dict[str, Evidence]
Reaches = dict[str, Reach | None]

_HOW_TIMED = (
    "A run's time is the training time that it spent short of the level, relapses included. "
    "Its margin runs from the last test before it first met the level to the test from which it "
    "stayed there, or else to its last. Runs whose margins overlap are not ranked. "
    "Scores are means over the last quarter of a run's tests, with their range. "
    "A round time is a mean, ± twice its standard error."
)


def write_comparison(folders: Sequence[Path], out: Path, figures: Path | None = None) -> Path:
    if len(folders) > MOST_RUNS:
        raise InputError(f"{len(folders)} runs, but a page compares at most {MOST_RUNS}")
    places = [folder.resolve() for folder in folders]
    if twice := [place for place in places if places.count(place) > 1]:
        raise InputError(f"{twice[0]} is given twice")
    common = os.path.commonpath([place.parent for place in places])
    loaded = {
        str(place.relative_to(common)): load_run(folder)
        for place, folder in zip(places, folders, strict=True)
    }
    with naming_missing_keys(f"one of {name_list(list(loaded))}"):
        return _page({name: Evidence.of(run) for name, run in loaded.items()}).write(out, figures)


def _page(by_folder: Runs) -> Page:
    manifests = {folder: evidence.run.manifest for folder, evidence in by_folder.items()}
    names = names_by_difference(manifests)
    runs = {names[folder]: evidence for folder, evidence in by_folder.items()}
    goal, why = _common_goal(runs)
    trained = {name: e.tests for name, e in runs.items() if e.tests and e.tests[-1]["step"]}
    reaches = {name: reach(tests, goal) for name, tests in trained.items()}
    caveats = [("In the comparison", list(_caveats(runs, goal)))]
    caveats += [
        (name, [*filter(None, [evidence.story.ending]), *evidence.cautions])
        for name, evidence in runs.items()
    ]
    points = [
        *_grouped(
            "What was trained", {name: e.story.subject.text for name, e in by_folder.items()}
        ),
        Point("Speed", " ".join(_race(runs, reaches, goal, why))),
        Point("Rounds", _round_times(runs)),
        *_grouped("What was real", {name: e.what_was_real for name, e in by_folder.items()}),
    ]
    results = _results(runs, list(by_folder), reaches, goal)
    sections = [
        Section(
            "The answer", points=[p for p in points if p.text], tables=[results], note=_HOW_TIMED
        ),
        Section("What not to trust", "caution", lists=caveats),
    ]
    if trained:
        timed, *others = {runs[name].story.timed for name in trained}
        plot = Plot(
            "learning",
            lambda: draw_compared_learning(trained, goal, "mixed" if others else timed),
            f"{goal.title} against the time spent training and moving.",
            lambda: data.compared_learning(trained),
        )
        sections.append(Section(goal.title, plots=[plot]))
    differences = difference_tables(manifests)
    differ = any(table.rows for table in differences)
    text = "" if differ else "Nothing: the settings and versions are the same."
    sections.append(Section("What differs", text=text, tables=differences))
    marks: list[Badge] = [badge for manifest in manifests.values() for badge in badges(manifest)]
    return Page(f"{len(runs)} runs compared", "", sections, list(dict.fromkeys(marks)))


def _common_goal(runs: Runs) -> tuple[Goal, str]:
    goals = [evidence.goal for evidence in runs.values()]
    if len(set(goals)) == 1 and goals[0].level is not None:
        return goals[0], "the runs' target"
    tested = {name: evidence for name, evidence in runs.items() if evidence.tests}
    shared = [goal for goal in goals if all(e.account.score(goal.metric) for e in tested.values())]
    goal = shared[0] if shared else Goal("loss", lower_is_better=True)
    tests = {name: evidence.tests for name, evidence in tested.items()}
    return level_of_all(tests, goal), "the worst mean at which a run ended, of those that got far"


def _race(runs: Runs, reaches: Reaches, goal: Goal, why: str) -> Iterator[str]:
    if goal.level is None or not reaches:
        yield "No run has a test of a trained model that learned anything, so none is ranked."
        return
    yield f"The level is {goal.show(goal.level)} {goal.metric}: {why}."
    met = {name: each for name, each in reaches.items() if each}
    held = sorted((name for name in met if met[name].held), key=lambda name: met[name].time_s)
    if held:
        best = met[held[0]]
        later = [name for name in held if best.is_before(met[name])]
        level = [
            f"{_quoted([name])} in {_with_margin(met[name])}" for name in held if name not in later
        ]
        if level[1:]:
            yield f"No run is clearly first, since the margins overlap: {name_list(level)}."
        else:
            yield f"It was reached{' soonest' * bool(later)} by {level[0]}."
        if later and best.time_s:
            factors = [f"{_quoted([n])} took {times(met[n].time_s / best.time_s)}" for n in later]
            yield f"{name_list(factors)} as long as {_quoted(held[:1])}."
    for words, names in (
        ("met it, but too few tests show that it held", [n for n in met if not met[n].held]),
        ("did not reach it", [name for name in reaches if name not in met]),
        ("had no trained model to test", [name for name in runs if name not in reaches]),
    ):
        if names:
            yield f"{_quoted(names)} {words}."


def _round_times(runs: Runs) -> str:
    """Rounds are many, so their mean is known far better than a time to a level."""
    means_s = {name: pace.mean_s for name, e in runs.items() if (pace := e.account.pace)}
    quickest, *others = sorted(means_s, key=means_s.__getitem__) or [""]
    if not (0 < len(others) < _MOST_IN_WORDS and means_s[quickest]):
        return ""
    factors = [f"{times(means_s[n] / means_s[quickest])} with {_quoted([n])}" for n in others]
    return (
        f"The mean round took {seconds(means_s[quickest])} with {_quoted([quickest])}. "
        f"Against that, it took {name_list(factors)}."
    )


def _quoted(names: Sequence[str]) -> str:
    """Names hold commas."""
    return name_list([f"“{name}”" for name in names])


def _round_time(account: Account) -> str:
    if not (times_s := [each.taken_s for each in account.rounds]):
        return NOTHING
    if not (mean_s := fmean(times_s)) or len(times_s) == 1:
        return seconds(mean_s)
    return f"{seconds(mean_s)} (±{2 * stdev(times_s) / len(times_s) ** 0.5 / mean_s:.1%})"


def _with_margin(each: Reach) -> str:
    return f"{seconds(each.time_s)} ({seconds(each.after_s)} to {seconds(each.by_s)})"


def _grouped(topic: str, texts: dict[str, str]) -> list[Point]:
    groups: dict[str, list[str]] = {}
    for name, text in texts.items():
        groups.setdefault(text, []).append(name)
    if len(groups) == 1:
        return [Point(topic, *groups)]
    return [Point(topic, f"In {name_list(names)}: {text}") for text, names in groups.items()]


def _results(runs: Runs, folders: list[str], reaches: Reaches, goal: Goal) -> Table:
    def time_to(name: str) -> str:
        if name not in reaches or goal.level is None:
            return NOTHING
        if not (each := reaches[name]):
            return "not reached"
        return _with_margin(each) if each.held else f"not held (met at {seconds(each.first_s)})"

    def scores(metric: str) -> Iterator[str]:
        for name, evidence in runs.items():
            if not (name in reaches and (score := evidence.account.score(metric))):
                yield NOTHING
            elif score.tests == 1 or score.mean is None:
                yield shown(metric, score.mean) + " (one test)" * (score.mean is not None)
            else:
                mean, low, high = (shown(metric, v) for v in (score.mean, score.low, score.high))
                yield f"{mean} ({low} to {high})"

    accounts = [evidence.account for evidence in runs.values()]
    columns: dict[str, list[str]] = {
        "Run": list(runs),
        "Folder": [folder * (folder != name) for folder, name in zip(folders, runs, strict=True)],
        "Outcome": [evidence.run.manifest.outcome for evidence in runs.values()],
        "Policy": [evidence.policy or NOTHING for evidence in runs.values()],
        "Antenna": [_whereabouts(evidence) for evidence in runs.values()],
        f"Time to {goal.show(goal.level)}": list(map(time_to, runs)),
        goal.title: list(scores(goal.metric)),
        "On rare labels": list(scores("rare_accuracy")),
        "Trained for": [seconds(each.train_s or None) for each in accounts],
        "Round time": list(map(_round_time, accounts)),
    }
    return Table.of(columns, words=("Folder", "Outcome", "Policy"))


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
        "Each figure is from one run. The margins show how its tests swung, and not how another "
        "seed would differ. For error bars, use pinchlab study."
    )
