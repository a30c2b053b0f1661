"""Runs that can learn nothing: refused where that is foreseeable, and otherwise said at the end."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from pinchlab._errors import InputError
from pinchlab._words import count, name_list, percent, seconds
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.records.run import Run
from pinchlab.fl_runtime.settings import StrategySettings

_WAIT_FOR_A_FULL_BUFFER = ("fedbuff", "ca2fl", "fedfa", "fedraw")
_PLACES = 201
_CHANCE_MARGIN = 0.05
_LEAST_UPDATES_TO_JUDGE = 50
_DIVERGED = 2.0
_NOTABLE_SHARE = 0.01
_LARGE_SHARE = 0.2
_BEYOND_CHANCE = 4


def check_buffer(strategy: StrategySettings, arrivals: int) -> None:
    if strategy.name in _WAIT_FOR_A_FULL_BUFFER and arrivals < strategy.sample_size:
        raise InputError(
            f"arrivals is {arrivals}, but {strategy.name} first aggregates after "
            f"strategy.sample_size = {strategy.sample_size} of them, so nothing would be learned"
        )


def check_time_out(planner: Planner, timeout_s: float) -> None:
    """Refuses a link on which no upload can end in time, wherever the antenna stands."""
    channel = planner.room.channel
    if not channel.names or (len(channel.names) < len(channel.sources) and not channel.calibration):
        return
    x_m = np.concatenate([np.linspace(*stretch, _PLACES) for stretch in planner.room.allowed])
    least_s = float(planner.link.upload_s(planner.bits, channel.snr_db(x_m).max()))
    if least_s > timeout_s:
        raise InputError(
            f"the quickest upload would take {seconds(least_s)}, but server.task_timeout_s is "
            f"{timeout_s:g}, so no update would arrive; raise it, or use a codec or a smaller model"
        )


def shortfalls(run: Run) -> Iterator[str]:
    """What the user of a run that went to its end must know."""
    if lost := run.summary["lost_clients"]:
        reason = next(iter(lost.values()))
        yield f"the run ended without {name_list(list(lost))} ({reason})"
    rounds = run.table("round")
    if empty := sum(not event["latency_s"] for event in rounds):
        yield (
            f"{empty} of {count(len(rounds), 'round')} got no update: "
            "see strategy.deadline_s and server.task_timeout_s"
        )
    drawn = Counter(name for event in rounds for name in event["draws"])
    draws = sum((Counter(event["draws"]) for event in rounds), Counter[str]())
    dropped = Counter(name for event in rounds for name in event["dropped"])
    arrived = Counter(event["client"] for event in run.table("arrival"))
    if untrained := untrained_shares(_data_shares(run), arrived, draws):
        yield (
            f"no update came from {name_list(list(untrained))}, so the model never learned from "
            f"{percent(sum(untrained.values()))} of the data. Check sampling, the policy, "
            "strategy.deadline_s and those clients' links, or train for longer"
        )
    starved = [
        name
        for name, times in dropped.items()
        if times > max(drawn[name] / 2, 1) and name not in untrained
    ]
    if starved and empty < len(rounds):
        yield (
            f"{name_list(starved)} missed most of the rounds for which they were drawn, "
            "which biases the model towards the other clients"
        )
    if run.summary["steps"] and (cause := _why_nothing_was_learned(run)):
        yield f"nothing was learned: {cause}"


def untrained_shares(
    shares: Mapping[str, float], arrived: Counter[str], drawn: Counter[str]
) -> dict[str, float]:
    """The clients from which no update arrived, with their shares of the data, if they matter.

    A short run leaves a few small clients out by chance, and they are not listed.
    """
    if not arrived:
        return {}
    untrained = {name: share for name, share in shares.items() if name not in arrived}
    tasks = drawn.total() or arrived.total()
    by_chance = sum(share * (1 - share) ** tasks for share in shares.values())
    lost = sum(share for name, share in untrained.items() if name in drawn)
    matters = (
        sum(untrained.values()) >= max(_NOTABLE_SHARE, _BEYOND_CHANCE * by_chance)
        or max(untrained.values(), default=0) >= _LARGE_SHARE
        or lost >= _NOTABLE_SHARE
    )
    return untrained if matters else {}


def _data_shares(run: Run) -> dict[str, float]:
    """Each client's share of the data. Those that never joined divide what the others leave."""
    samples: dict[str, float] = {
        join["client"]: sum(join["label_counts"]) for join in run.table("join")
    }
    if absent := [name for name in run.manifest.links if name not in samples]:
        joined = sum(samples.values())
        left = run.manifest.trained.samples - joined if run.manifest.trained else 0
        # Clients that bring their own data leave nothing, so the absent are taken to be average.
        each = left / len(absent) if left > 0 else joined / len(samples)
        samples |= dict.fromkeys(absent, each)
    total = sum(samples.values())
    return {name: samples[name] / total for name in run.manifest.links}


def _why_nothing_was_learned(run: Run) -> str:
    if not (run.table("aggregate") or any(event["weights"] for event in run.table("round"))):
        return "the run ended before the strategy first aggregated"
    first, *later = (test["metrics"] for test in run.table("evaluate"))
    start, last, labels = first["loss"] or 0.0, later[-1], len(run.last("join")["label_counts"])
    # A user's own loss may be negative.
    too_high = start + (_DIVERGED - 1) * abs(start)
    blew_up = [test["loss"] is None or test["loss"] > too_high for test in later]
    # Unlike accuracy, macro F1 is not flattered by always guessing the commonest label.
    skill = last["macro_f1"] - 1 / labels if "macro_f1" in last else last.get("r2") or 0.0
    at_chance = skill < _CHANCE_MARGIN
    if at_chance and any(blew_up):
        return (
            "training diverged, and the model is no better than chance. Lower local.learning_rate"
        )
    if at_chance and len(run.table("arrival")) >= _LEAST_UPDATES_TO_JUDGE:
        return "the model is no better than chance. Check local.learning_rate and the labels"
    return ""
