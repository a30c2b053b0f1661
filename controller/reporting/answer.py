"""The report's opening: what the run found, in words and in a few large numbers."""

from collections.abc import Iterator

import numpy as np

from pinchlab._words import change, count, distance, metres, percent, seconds, sentence
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.page import Point, Tile
from pinchlab.controller.reporting.provenance import emulation


def answer(evidence: Evidence) -> list[Point]:
    points = [
        Point("The policy", _policy(evidence)),
        Point("The antenna", _placement(evidence)),
        *(Point(claim.topic, claim.text) for claim in evidence.claims),
        Point("Model against run", _prediction(evidence)),
        Point("Learning", _learning(evidence)),
        Point("What was real", " ".join(emulation(evidence))),
    ]
    return [point for point in points if point.text]


def ending(evidence: Evidence) -> str:
    """Empty for a completed run."""
    manifest = evidence.run.manifest
    stage = evidence.run.last("stage").get("name")
    when = f"in its {stage.replace('_', ' ')} stage" if stage else "before its first stage"
    endings = {
        "interrupted": f"The run was interrupted {when}.",
        "failed": f"The run failed {when}: {sentence(manifest.error or 'no cause was recorded')}",
        "running": f"The run has not ended: it is still going, or it was killed {when}.",
    }
    if manifest.outcome not in endings:
        return ""
    return f"{endings[manifest.outcome]}\nThis report covers only what was done by then."


def tiles(evidence: Evidence) -> list[list[Tile]]:
    """A row for what happened, and one for the gain."""
    found = [*_antenna_tile(evidence)]
    if evidence.round_times_s:
        predicted_s, actual_s = evidence.round_times_s
        label = "Round time" + (", emulated" if evidence.timed == "emulated" else "")
        found.append(Tile(label, seconds(actual_s), f"predicted: {seconds(predicted_s)}"))
    if evidence.tests:
        last = evidence.tests[-1]
        note = f"after {seconds(last['train_s'])}"
        found.append(Tile(evidence.goal.title, evidence.last_score, note))
        if (rare := last["metrics"].get("rare_accuracy")) is not None:
            found.append(Tile("On rare labels", percent(rare), "accuracy at the last test"))
    return [found, [Tile(claim.topic, claim.value, claim.note) for claim in evidence.claims]]


def _antenna_tile(evidence: Evidence) -> Iterator[Tile]:
    guide = f"a {evidence.run.manifest.guide.length_m:g} m guide"
    if travel_m := evidence.account.travel_m:
        yield Tile("Antenna", distance(travel_m), f"travelled along {guide}")
    elif move := evidence.run.last("move"):
        yield Tile("Antenna", metres(move["x_m"]), f"on {guide}")


def _policy(evidence: Evidence) -> str:
    if not evidence.policy:
        return ""
    return (
        f"Your own policy, {evidence.policy}, was in charge. It need not keep to the plan, so "
        "none of the plan's predicted gains is claimed for this run."
    )


def _travel(evidence: Evidence) -> str:
    legs, travel_m = evidence.run.table("travel"), evidence.account.travel_m
    ends_m = [leg[end] for leg in legs for end in ("from_m", "to_m")]
    return (
        f"It travelled {distance(travel_m)} during training, in {count(len(legs), 'move')}, "
        f"between {metres(min(ends_m))} and {metres(max(ends_m))} from the feed of a "
        f"{evidence.run.manifest.guide.length_m:g} m guide."
    )


def _placement(evidence: Evidence) -> str:
    if evidence.account.travel_m:
        return _travel(evidence)
    run, plan = evidence.run, evidence.plan
    moves = [move["x_m"] for move in run.table("move")]
    if not moves:
        if plan:
            return f"The plan is {metres(plan.x_m)} from the feed, but the antenna never parked."
        stops = count(sum(r["purpose"] == "sweep" for r in run.table("reading")), "stop")
        return f"No position has been chosen. The sweep made {stops}."
    guide = f"{metres(moves[-1])} from the feed of a {run.manifest.guide.length_m:g} m guide"
    sentences = [f"It parked {guide}."]
    if len(moves) > 1 and metres(moves[0]) != metres(moves[-1]):
        sentences = [f"It began at {metres(moves[0])} and ended {guide}."]
    if (placement := run.manifest.placement) == "follow":
        if plan and plan.following and not plan.following.follows:
            sentences.append("The plan found that following the uploads was not worth it.")
    elif placement != "optimal":
        sentences.append(f"The settings pinned it there (placement: {placement}).")
    elif plan and plan.x_sd_m is not None:
        sentences.append(f"The fit leaves the best place uncertain by ±{plan.x_sd_m:.2g} m (1 sd).")
    if plan and metres(plan.x_m) != metres(moves[-1]):
        sentences.append(f"The newest plan is {metres(plan.x_m)}.")
    return " ".join(sentences)


def _prediction(evidence: Evidence) -> str:
    if evidence.round_times_s:
        predicted_s, actual_s = evidence.round_times_s
        return (
            f"A round took {seconds(actual_s)} on average over "
            f"{count(len(evidence.rounds), 'round')} ({evidence.timed}), "
            f"{change(actual_s, predicted_s, 'less', 'more')} than the {seconds(predicted_s)} "
            f"that the model predicted for the clients drawn.{_by_design(evidence)}"
        )
    plan, rate = evidence.plan, evidence.arrivals_per_s
    if evidence.policy or not (plan and plan.arrivals_per_s and rate):
        return ""
    text = (
        f"Updates arrived at {rate:.3g} a second ({evidence.timed}), "
        f"{change(rate, 1 / plan.step_s, 'fewer', 'more')} than the "
        f"{1 / plan.step_s:.3g} predicted.{_by_design(evidence)}"
    )
    if (influence := evidence.label_influence) is not None:
        held = np.any(list(evidence.label_counts.values()), axis=0)
        text += f" The least-served label got {percent(influence[held].min())} of the weight."
    return text


def _by_design(evidence: Evidence) -> str:
    if not evidence.clock_outknows_model:
        return ""
    return (
        " They differ by design: the clock follows the mock's true link, "
        "while the model assumes the link's efficiency."
    )


def _learning(evidence: Evidence) -> str:
    if not evidence.tests:
        return ""
    last, summary, goal = evidence.tests[-1], evidence.run.summary, evidence.goal
    steps = count(last["step"], "arrival" if evidence.asynchronous else "round")
    text = (
        f"Test {goal.metric} was {evidence.last_score} after {steps} and "
        f"{seconds(last['train_s'])} of training."
    )
    if (rare := last["metrics"].get("rare_accuracy")) is not None:
        it = "it" if goal.metric == "accuracy" else "the accuracy"
        text += f" On the rare labels {it} was {percent(rare)}."
    if goal.level is not None:
        reached_s = summary["time_to_target_s"]
        outcome = "not reached" if reached_s is None else f"first met at {seconds(reached_s)}"
        text += f" The target of {goal.show(goal.level)} was {outcome}."
    return text
