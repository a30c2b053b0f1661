"""An asynchronous run's figures: who arrived when, and what weight each label got."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pinchlab.controller.reporting.figures.marks import bars, dot_size, unit_edges
from pinchlab.controller.reporting.figures.style import (
    BLUE,
    INK,
    VERMILION,
    as_percent,
    legend_above,
    new_figure,
)
from pinchlab.controller.reporting.run_data import RunData

_MOST_NAMED_ROWS = 20
_MOST_MARKS = 1500


def draw_arrivals(run_data: RunData) -> Figure:
    """Draw when each client's updates arrived, beside its shares of arrivals and of weight."""
    names, rare = list(run_data.run.manifest.links), set(run_data.run.manifest.rare_clients)
    figure, (raster, shares) = new_figure(1, 2, height_in=3.8, width_ratios=(2, 1), sharey=True)
    row = {name: index for index, name in enumerate(names)}
    marks = np.array([(a["t_s"], row[a["client"]], a["client"] in rare) for a in run_data.arrivals])
    # At random, since an even stride can fall in step with the clients' own rhythm.
    shown = np.random.default_rng(0).permutation(marks)[:_MOST_MARKS]
    label = "an arrival" if len(shown) == len(marks) else f"{len(shown):,} of the arrivals"
    size = np.clip(130 / len(names), 2.5, 9)
    raster.plot(*shown[shown[:, 2] == 0, :2].T, "|", color=BLUE, ms=size, label=label)
    if rare:
        of_rare = shown[shown[:, 2] == 1, :2].T
        raster.plot(*of_rare, "D", color=VERMILION, ms=3, label="of a rare client")
    named = _named_rows(len(names), sorted(row[name] for name in rare))
    raster.set_yticks(named, [run_data.labels[names[index]] for index in named])
    for index, tick in zip(named, raster.get_yticklabels(), strict=True):
        if names[index] in rare:
            tick.set(color=VERMILION, weight="bold")
    raster.set_xlabel("the run's clock (s)")
    raster.grid(False)
    legend_above(raster)

    row_edges = unit_edges(len(names))
    arrived = [run_data.arrival_shares.get(name, 0.0) for name in names]
    weight = [run_data.weight_shares.get(name, 0.0) for name in names]
    bars(shares, arrived, row_edges, "arrivals", orientation="horizontal")
    shares.plot(weight, range(len(names)), "o", color=INK, ms=dot_size(names), label="weight")
    shares.set(xlabel="share", xlim=(0, None), ylim=row_edges[[-1, 0]])
    shares.grid(False, axis="y")
    as_percent(shares.xaxis)
    legend_above(shares)
    return figure


def _named_rows(rows: int, rare: list[int]) -> list[int]:
    """Choose the rows to label: the rare clients first, then as many others as fit between."""
    step = math.ceil(rows / _MOST_NAMED_ROWS)
    named: list[int] = []
    for index in [*rare, *range(0, rows, step)]:
        if all(abs(index - other) >= 0.8 * step for other in named):
            named.append(index)
    return sorted(named)


def draw_influence(run_data: RunData) -> Figure:
    """Draw each label's share of the aggregation weight, beside the plan's prediction."""
    assert run_data.influence
    weight, lasting = run_data.influence
    figure, axes = new_figure(height_in=2.6)
    edges = unit_edges(len(weight))
    bars(axes, weight, edges, "all its weight")
    bars(axes, lasting, edges, "its lasting weight", colour=BLUE)
    plan = run_data.parked_plan
    if plan and plan.label_influence:
        predicted = plan.label_influence
        axes.plot(predicted, "o", color=INK, ms=dot_size(predicted), label="all, predicted")
    axes.set(xlabel="label", ylabel="share of weight", xlim=edges[[0, -1]])
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    if rare := [label for label in run_data.run.manifest.rare_labels if label < len(weight)]:
        along_the_top = {"transform": axes.get_xaxis_transform(), "color": VERMILION}
        axes.plot(rare, [0.96] * len(rare), "v", label="a rare label", **along_the_top)
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    axes.grid(False, axis="x")
    as_percent(axes.yaxis)
    legend_above(axes)
    return figure
