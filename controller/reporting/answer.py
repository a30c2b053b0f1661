"""The report's opening: what the run found, in words and in a few large numbers."""

import numpy as np

from pinchlab._words import change, count, metres, name_list, percent, seconds, sentence, times
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.page import Point, Tile
from pinchlab.controller.reporting.provenance import emulation


def answer(evidence: Evidence) -> list[Point]:
    plan = evidence.plan
    points = [
        Point("The antenna", _placement(evidence)),
        Point("Predicted gain", _gain(evidence, plan) if plan else ""),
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


def tiles(evidence: Evidence) -> list[Tile]:
    plan, found = evidence.plan, []
    if plan:
        length_m = evidence.run.manifest.guide.length_m
        found.append(Tile("Antenna", metres(plan.x_m), f"on a {length_m:g} m guide"))
        what = "least influence" if evidence.asynchronous else "speed"
        found += [
            Tile(f"Against the {name}", speed_up(plan, name), f"{what}, predicted")
            for name in _fixed_places(plan)
        ]
    if evidence.round_times_s:
        predicted_s, actual_s = evidence.round_times_s
        label = "Round time" + (", emulated" if evidence.timed == "emulated" else "")
        found.append(Tile(label, seconds(actual_s), f"predicted: {seconds(predicted_s)}"))
    if evidence.tests:
        last = evidence.tests[-1]
        note = f"after {seconds(last['train_s'])}"
        found.append(Tile("Accuracy", percent(last["accuracy"]), note))
        if (rare := last["metrics"].get("rare_accuracy")) is not None:
            found.append(Tile("On rare labels", percent(rare), "accuracy at the last test"))
    return found


def speed_up(plan: Plan, baseline: str) -> str:
    return times(plan.baselines[baseline].objective / plan.objective)


def _fixed_places(plan: Plan) -> list[str]:
    return [name for name in ("centre", "feed") if name in plan.baselines]


def _placement(evidence: Evidence) -> str:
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
    if (placement := run.manifest.placement) != "optimal":
        sentences.append(f"The settings pinned it there (placement: {placement}).")
    elif plan and plan.x_sd_m is not None:
        sentences.append(f"The fit leaves the best place uncertain by ±{plan.x_sd_m:.2g} m (1 sd).")
    if plan and metres(plan.x_m) != metres(moves[-1]):
        sentences.append(f"The newest plan is {metres(plan.x_m)}.")
    return " ".join(sentences)


def _gain(evidence: Evidence, plan: Plan) -> str:
    if not (places := _fixed_places(plan)):
        return ""
    if evidence.asynchronous:
        against = ", and ".join(
            f"{percent(1 / plan.baselines[name].objective)} with the antenna at the {name}"
            for name in places
        )
        text = (
            f"By the model, the least-served label gets {percent(1 / plan.objective)} of the "
            f"aggregation weight, bursts aside, against {against}."
        )
        if plan.arrivals_per_s and (fixed := plan.baselines[places[0]].arrivals_per_s):
            rate = change(plan.arrivals_per_s, fixed, "less", "more")
            text += f" Updates arrive {rate} often than at the {places[0]}."
    else:
        against = ", and ".join(
            f"{change(plan.objective, plan.baselines[name].objective, 'less', 'more')} time than "
            f"with the antenna at the {name}"
            for name in places
        )
        text = f"By the model, training takes {against}, both with uniform sampling."
        text += _sources_of_gain(plan)
    return f"{text} This is a prediction, not a comparison of trained runs."


def _sources_of_gain(plan: Plan) -> str:
    """Splits the gain over the centre, which a reader would otherwise credit to the antenna."""
    profile, centre = plan.profile, plan.baselines.get("centre")
    if not (profile and profile.uniform_objective and centre):
        return ""
    curve = profile.uniform_objective if plan.uniform else profile.objective
    at_centre, here = np.interp([centre.x_m, plan.x_m], profile.x_m, curve)
    factors = {
        "the sampling": centre.objective / at_centre,
        "the antenna's place": at_centre / here,
        "the SNR read there against the smooth fit (ripple)": here / plan.objective,
    }
    parts = [f"{times(f)} from {source}" for source, f in factors.items() if times(f) != times(1)]
    if not parts:
        return ""
    return f" The {speed_up(plan, 'centre')} over the centre is {name_list(parts)}."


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
    if not (plan and plan.arrivals_per_s and rate):
        return ""
    text = (
        f"Updates arrived at {rate:.3g} a second ({evidence.timed}), "
        f"{change(rate, plan.arrivals_per_s, 'fewer', 'more')} than the "
        f"{plan.arrivals_per_s:.3g} predicted.{_by_design(evidence)}"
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
    last, summary = evidence.tests[-1], evidence.run.summary
    steps = count(last["step"], "arrival" if evidence.asynchronous else "round")
    text = (
        f"Test accuracy was {percent(last['accuracy'])} after {steps} and "
        f"{seconds(last['train_s'])} of training."
    )
    if (rare := last["metrics"].get("rare_accuracy")) is not None:
        text += f" On the rare labels it was {percent(rare)}."
    if target := evidence.run.manifest.target_accuracy:
        reached_s = summary["time_to_target_s"]
        outcome = "not reached" if reached_s is None else f"first met at {seconds(reached_s)}"
        text += f" The target of {percent(target)} was {outcome}."
    return text
