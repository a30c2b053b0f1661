"""The report's opening: what the run found, in words and in a few large numbers."""

import numpy as np

from pinchlab._words import change, count, distance, metres, percent, seconds
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.page import Point


def answer(evidence: Evidence) -> list[Point]:
    story = evidence.story
    points = [
        Point("The policy", _policy(evidence)),
        Point("The antenna", _placement(evidence)),
        Point("Learning", _learning(evidence)),
        Point("Model against run", _prediction(evidence)),
        *(Point(claim.topic, claim.text) for claim in story.gains),
        Point("What was real", evidence.what_was_real),
    ]
    return [point for point in points if point.text]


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
    run, plan, story = evidence.run, evidence.plan, evidence.story
    if not story.antenna:
        if plan:
            return f"The plan is {metres(plan.x_m)} from the feed, but the antenna never parked."
        stops = count(sum(r["purpose"] == "sweep" for r in run.table("reading")), "stop")
        return f"No position has been chosen. The sweep made {stops}."
    if story.position_refuted or evidence.account.unproved_m is not None:
        return story.antenna.text
    sentences = [story.antenna.text]
    if (placement := run.manifest.placement) == "follow":
        if plan and plan.following and not plan.following.follows:
            sentences.append("The plan found that following the uploads was not worth it.")
    elif placement != "optimal":
        sentences.append(f"The settings pinned it there (placement: {placement}).")
    elif plan and plan.x_sd_m is not None:
        sentences.append(f"The fit leaves the best place uncertain by ±{plan.x_sd_m:.2g} m (1 sd).")
    if plan and metres(plan.x_m) != story.antenna.value:
        sentences.append(f"The newest plan is {metres(plan.x_m)}.")
    return " ".join(sentences)


def _prediction(evidence: Evidence) -> str:
    if round_time := evidence.story.round_time:
        return round_time.text + _by_design(evidence)
    plan, rate = evidence.plan, evidence.arrivals_per_s
    if evidence.policy or not (plan and plan.arrivals_per_s and rate):
        return ""
    text = (
        f"Updates arrived at {rate:.3g} a second ({evidence.story.timed}), "
        f"{change(rate, 1 / plan.step_s, 'fewer', 'more')} than the "
        f"{1 / plan.step_s:.3g} predicted.{_by_design(evidence)}"
    )
    if (influence := evidence.label_influence) is not None:
        held = np.any(list(evidence.label_counts.values()), axis=0)
        text += f" The least-served label got {percent(influence[held].min())} of the weight."
    return text


def _by_design(evidence: Evidence) -> str:
    if not evidence.story.clock_outknows_model:
        return ""
    return (
        " They differ by design: the clock follows the mock's true link, "
        "while the model assumes the link's efficiency."
    )


def _learning(evidence: Evidence) -> str:
    story, goal = evidence.story, evidence.goal
    sentences = [each.text for each in (story.learning, story.rare) if each]
    if sentences and goal.level is not None:
        reached_s = evidence.run.summary["time_to_target_s"]
        outcome = "not reached" if reached_s is None else f"first met at {seconds(reached_s)}"
        sentences.append(f"The target of {goal.show(goal.level)} was {outcome}.")
    return " ".join(sentences)
