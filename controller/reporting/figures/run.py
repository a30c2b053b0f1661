"""Figures of a run: raw readings, learning, rounds and stragglers, arrivals and influence."""

import math
from collections.abc import Mapping, Sequence, Sized
from itertools import pairwise
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.records.events import Event
from pinchlab.controller.records.run import metrics_of
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.figures.style import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    VERMILION,
    client_colours,
    legend_above,
    new_figure,
    short_name,
)
from pinchlab.controller.settings.goal import SHARES, Goal

_MOST_POINTS = 400
_FEW = 60
_MOST_STRAGGLERS = 10
_MOST_NAMED_ROWS = 20
_MOST_MARKS = 1500
_PALE_BLUE = "#a9cde4"
_CURVES = {
    "accuracy": ("all labels", BLUE),
    "rare_accuracy": ("rare labels", VERMILION),
    "worst_clients_accuracy": ("worst tenth of clients", ORANGE),
}


def draw_readings(sweep: Sweep) -> Figure:
    """For a run that stopped before its first fit."""
    figure, axes = new_figure()
    for name, colour in zip(sweep.clients, client_colours(len(sweep.clients)), strict=True):
        heard = np.flatnonzero((sweep.client == name) & (sweep.status != "no_signal"))
        heard = heard[np.argsort(sweep.x_m[heard])]
        axes.plot(sweep.x_m[heard], sweep.snr_db[heard], "o-", color=colour, ms=3, lw=0.7)
    if len(sweep.clients) <= len(PALETTE) + 1:
        labels = [short_name(name) for name in sweep.clients]
        figure.legend(axes.lines, labels, loc="outside right upper", frameon=False, fontsize=9)
    axes.set(xlabel="antenna position (m)", ylabel="SNR (dB)")
    return figure


def draw_learning(evidence: Evidence) -> Figure:
    figure, axes = new_figure(height_in=3.0)
    goal = evidence.goal
    curves = _CURVES if goal.metric == "accuracy" else {goal.metric: (goal.metric, BLUE)}
    for key, (label, colour) in curves.items():
        if (points := _points(evidence.tests, key)).size:
            marker = "o" if len(points) <= _FEW else ""
            axes.plot(*points.T, color=colour, label=label, marker=marker, ms=3)
    _finish_learning(axes, goal.metric, goal.level, evidence.story.timed)
    legend_above(axes)
    return figure


def draw_compared_learning(tests: Mapping[str, list[Event]], goal: Goal) -> Figure:
    """A line for each run, and a second panel if any run has rare labels."""
    levels = {goal.metric: goal.level}
    if any(_points(run, "rare_accuracy").size for run in tests.values()):
        levels.setdefault("rare_accuracy", None)
    height_in = 3.2 + 0.2 * (len(tests) // 3 + 1)
    figure, panels = new_figure(1, len(levels), height_in=height_in, squeeze=False, sharex=True)
    for key, axes in zip(levels, panels[0], strict=True):
        for run, colour in zip(tests.values(), client_colours(len(tests)), strict=True):
            points = _points(run, key)
            axes.plot(*points.T, color=colour, marker="o" if len(points) == 1 else "")
    for (key, level), axes in zip(levels.items(), panels[0], strict=True):
        _finish_learning(axes, key, level, "")
        if key in _CURVES:
            axes.set_ylabel(f"accuracy on {_CURVES[key][0]}")
    labels = [short_name(name, 30) for name in tests]
    lines = panels[0, 0].lines[: len(tests)]
    figure.legend(lines, labels, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure


def draw_rounds(evidence: Evidence) -> Figure:
    figure, (times, culprits) = new_figure(1, 2, height_in=3.1, width_ratios=(2, 1))
    rows = [(r["round"], r["duration_s"], r["predicted_s"]) for r in evidence.rounds]
    number, actual_s, predicted_s = _thinned(np.array(rows, float)).T
    edges = np.append(_group_starts(len(rows)), len(rows)) + rows[0][0] - 0.5
    _bars(times, actual_s, edges, evidence.story.timed)
    times.plot(number, predicted_s, "o", color=INK, markersize=_dot(number), label="predicted")
    rounds = evidence.rounds
    revised = [b["round"] - 0.5 for a, b in pairwise(rounds) if a["plan"] != b["plan"]]
    if revised:
        span = times.get_xaxis_transform()
        times.vlines(revised, 0, 1, transform=span, colors=GREEN, ls="--", label="new plan")
    times.set(xlabel="round", ylabel="round time (s)", ylim=(0, None), xlim=edges[[0, -1]])
    times.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend_above(times)

    worst = evidence.stragglers.most_common(_MOST_STRAGGLERS)
    culprits.barh(range(len(worst)), [n / len(rounds) for _, n in worst], color=ORANGE)
    # The plan's odds hold only for rounds that were drawn from it.
    plan = evidence.parked_plan
    if plan and {r["plan"] for r in rounds} == {evidence.run.last("plan").get("revision")}:
        odds = {name: each.straggler_probability for name, each in plan.clients.items()}
        expected = np.array([odds.get(name) for name, _ in worst], float)
        culprits.plot(expected, range(len(worst)), "o", color=INK, markersize=4, label="predicted")
        legend_above(culprits)
    culprits.set_yticks(range(len(worst)), [short_name(name) for name, _ in worst])
    culprits.set(xlabel="rounds as the straggler", ylim=(max(len(worst), 5) - 0.4, -0.6))
    _as_percent(culprits.xaxis)
    culprits.grid(False, axis="y")
    return figure


def draw_arrivals(evidence: Evidence) -> Figure:
    names = list(evidence.run.manifest.links)
    figure, (raster, shares) = new_figure(1, 2, height_in=3.8, width_ratios=(2, 1), sharey=True)
    row = {name: index for index, name in enumerate(names)}
    marks = np.array([(a["t_s"], row[a["client"]]) for a in evidence.arrivals])
    # At random, since an even stride can fall in step with the clients' own rhythm.
    shown = np.random.default_rng(0).permutation(marks)[:_MOST_MARKS]
    label = "an arrival" if len(shown) == len(marks) else f"{len(shown):,} of the arrivals"
    raster.plot(*shown.T, "|", color=BLUE, ms=np.clip(130 / len(names), 2.5, 9), label=label)
    row_edges = _edges(len(names))
    step = math.ceil(len(names) / _MOST_NAMED_ROWS)
    raster.set_yticks(range(0, len(names), step), map(short_name, names[::step]))
    raster.set_xlabel("the run's clock (s)")
    raster.grid(False)
    legend_above(raster)

    arrived = [evidence.arrival_shares.get(name, 0.0) for name in names]
    weight = [evidence.weight_shares.get(name, 0.0) for name in names]
    _bars(shares, arrived, row_edges, "arrivals", "horizontal")
    shares.plot(weight, range(len(names)), "o", color=VERMILION, ms=_dot(names), label="weight")
    shares.set(xlabel="share", xlim=(0, None), ylim=row_edges[[-1, 0]])
    shares.grid(False, axis="y")
    _as_percent(shares.xaxis)
    legend_above(shares)
    return figure


def draw_influence(actual: Floats, predicted: Sequence[float] | None) -> Figure:
    figure, axes = new_figure(height_in=2.4)
    edges = _edges(len(actual))
    _bars(axes, actual, edges, "in this run")
    if predicted:
        axes.plot(predicted, "o", color=INK, markersize=_dot(predicted), label="predicted")
    axes.set(xlabel="label", ylabel="share of weight", ylim=(0, None), xlim=edges[[0, -1]])
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.grid(False, axis="x")
    _as_percent(axes.yaxis)
    legend_above(axes)
    return figure


def _points(tests: list[Event], metric: str) -> Floats:
    points = [(test["train_s"], metrics_of(test).get(metric)) for test in tests]
    return _thinned(np.array([p for p in points if p[1] is not None], float).reshape(-1, 2))


def _finish_learning(axes: Axes, metric: str, target: float | None, timed: str) -> None:
    if target is not None:
        axes.axhline(target, color=MUTED, linestyle="--", linewidth=1, label="target")
    label = f"training time (s), {timed}" if timed else "training time (s)"
    axes.set(xlabel=label, ylabel=f"test {metric}", xlim=(0, None))
    if metric in SHARES:
        axes.set_ylim(0, 1)
        _as_percent(axes.yaxis)


def _thinned(rows: Floats) -> Floats:
    """Means of neighbouring rows, so that a long run's page stays small."""
    if len(rows) <= _MOST_POINTS:
        return rows
    return np.array([part.mean(axis=0) for part in np.split(rows, _group_starts(len(rows))[1:])])


def _group_starts(rows: int) -> list[int]:
    return list(range(0, rows, math.ceil(rows / _MOST_POINTS)))


def _edges(bars: int) -> Floats:
    return np.linspace(-0.5, bars - 0.5, bars + 1)


def _bars(
    axes: Axes,
    heights: ArrayLike,
    edges: Floats,
    label: str,
    orientation: Literal["vertical", "horizontal"] = "vertical",
) -> None:
    """One outline for them all, since hundreds of patches are slow to draw."""
    gap = 0.1 * (edges[1] - edges[0]) * (len(edges) <= _FEW)
    sides = np.column_stack([edges[:-1] + gap, edges[1:] - gap]).ravel()
    tops = np.column_stack([heights, np.zeros(len(edges) - 1)]).ravel()[:-1]
    axes.stairs(tops, sides, orientation=orientation, fill=True, color=_PALE_BLUE, label=label)


def _dot(points: Sized) -> float:
    return 4 if len(points) <= _FEW else 2


def _as_percent(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
