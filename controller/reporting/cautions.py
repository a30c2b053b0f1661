"""What not to trust: first what this run showed, then what holds for the method."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from pinchlab._words import change, count, metres, name_list, sentence
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer.constants import default_nu_over_omega
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.reporting.account import TOLERATED_MISS
from pinchlab.controller.reporting.evidence import Evidence, mean_times_s
from pinchlab.controller.reporting.provenance import plan_notes

_VERDICTS = {
    "poorly_determined": "The sweep does not pin down the fit of",
    "model_mismatch": "The channel model does not describe",
    "no_signal": "No usable signal came from",
}


def findings(evidence: Evidence) -> list[str]:
    """Each once, however many files and events repeat it."""
    calibration, plan = evidence.calibration, evidence.plan
    warnings = Counter(warning["message"] for warning in evidence.run.table("warning"))
    found = [
        *(f"Left out of this report: {cause}" for cause in evidence.unreadable),
        *_about_training(evidence),
        *(_about_fit(calibration, plan) if calibration else ()),
        *plan_notes(plan.notes if plan else (), evidence.policy),
        *warnings,
    ]
    return [
        sentence(text) + (f" ({warnings[text]} times)" if warnings[text] > 1 else "")
        for text in dict.fromkeys(found)
    ]


def _about_fit(calibration: Calibration, plan: Plan | None) -> Iterator[str]:
    for verdict, words in _VERDICTS.items():
        if names := [name for name, fit in calibration.clients.items() if fit.verdict == verdict]:
            yield f"{words} {name_list(names)} (verdict: {verdict})."
    if plan and calibration.swept_m:
        low, high = calibration.swept_m
        if not low - 0.01 <= plan.x_m <= high + 0.01:
            yield (
                f"{metres(plan.x_m)} lies outside the swept stretch, {low:.3g} to {high:.3g} m, "
                "so the fit is extrapolated there."
            )
    if calibration.latency and calibration.latency.rates:
        yield (
            "The link's rates go in steps, which were timed only near where the antenna parked. "
            "The times predicted for other places, and so the gains, are rough."
        )
    yield from calibration.notes
    yield from calibration.latency.warnings if calibration.latency else ()


def _about_training(evidence: Evidence) -> Iterator[str]:
    dropped = Counter(name for r in evidence.rounds for name in r["dropped"])
    # A round that did not wait for its slowest client is no test of the prediction.
    whole = mean_times_s([r for r in evidence.rounds if not r["dropped"]])
    if whole and not evidence.clock_outknows_model:
        predicted_s, actual_s = whole
        if abs(actual_s / predicted_s - 1) > TOLERATED_MISS:
            yield (
                f"Rounds were {change(actual_s, predicted_s, 'shorter', 'longer')} than "
                "predicted, so the predicted gains, which rest on the same model, are in doubt."
            )
    if dropped:
        names = name_list([name for name, _ in dropped.most_common()])
        yield (
            f"Rounds went on without {count(dropped.total(), 'update')}, of {names}. "
            "That biases the model towards the other clients."
        )
    for kind, words in (("leave", "Left the run"), ("refused", "Refused by the server")):
        by_reason: dict[str, dict[str, None]] = defaultdict(dict)
        for event in evidence.run.table(kind):
            by_reason[event["reason"]][event["client"]] = None
        for reason, clients in by_reason.items():
            yield f"{words}: {name_list(list(clients))} ({reason})."
    if resumes := len(evidence.run.table("resume")):
        yield (
            f"The run was resumed {count(resumes, 'time')}. "
            "Its times leave out the stops and the training that was done again."
        )


def assumptions(evidence: Evidence) -> Iterator[str]:
    if evidence.account.replay:
        yield (
            "The round times at the centre are the model's, on curves with no ripple, and for this "
            "run's draws. A q chosen for the centre would give it other draws, and other times."
        )
    if plan := evidence.plan:
        yield from () if evidence.policy else _about_objective(plan)
        yield (
            "The model has clients take turns on one band, with no time lost between turns."
            if evidence.run.manifest.link.shared
            else "The model gives every uploading client the whole bandwidth at once. "
            "Clients that share one band are slower than it says: see link.access."
        )
    if evidence.run.manifest.regression:
        yield "This is a regression, so a label is a band of the target: see data.band_edges."
    if evidence.tests:
        yield "This is one run with one seed. For error bars, use pinchlab study."


def _about_objective(plan: Plan) -> Iterator[str]:
    if plan.mode == "async":
        yield "Influence is a label's share of the aggregation weight. It is not its accuracy."
        return
    if plan.biased:
        return
    yield (
        "The plan minimises J, the expected round time times a bound on the rounds needed. "
        "The time to a given accuracy need not follow it."
    )
    c = [client.c or 0.0 for client in plan.clients.values()]
    if plan.omega and plan.nu is not None and not any("nu/omega" in n for n in plan.notes):
        ratio = plan.nu / plan.omega
        if math.isclose(ratio, default_nu_over_omega(c), rel_tol=1e-6):
            yield (
                f"nu/omega is the cautious default ({ratio:.3g}), not an estimate for this data. "
                "q and the predicted convergence depend on it."
            )
        else:
            yield (
                f"q and the predicted convergence depend on nu/omega ({ratio:.3g}). "
                "Too high, it starves clients."
            )
    if plan.gap:
        yield (
            f"The search's gap is {100 * plan.gap:.2g}%: on the fitted curves, no position lowers "
            "J by more, provided that the search over q found its global minimum. "
            "It says nothing of the fit's own error."
        )
