"""A study's figures: learning curves with bands, and each score with its interval."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab.controller.reporting.figures.style import (
    MUTED,
    client_colours,
    new_figure,
    save_figure,
)
from pinchlab.controller.settings.goal import SHARES
from pinchlab.controller.studies.findings import Findings
from pinchlab.controller.studies.statistics import TIME, Row, mean_curve, values_of

SHOWN = {
    TIME: "time to target (s)",
    "accuracy": "accuracy",
    "rare_accuracy": "rare-label accuracy",
    "buffer_presence": "rare clients' buffer presence",
}
_MOST_CONDITIONS = 60
_MOST_CURVES = 12
_MOST_SCORES = 5


def shown_scores(findings: Findings) -> dict[str, str]:
    """The main scores that the study has, and their titles."""
    found = {row.metric for row in findings.rows}
    names = [
        name for name in dict.fromkeys([TIME, *findings.main_metrics, *SHOWN]) if name in found
    ]
    return {name: SHOWN.get(name, name) for name in names[:_MOST_SCORES]}


def save_both(figure: Figure, stem: Path, caption: str) -> None:
    figure.supxlabel(caption, fontsize="small", color=MUTED)
    for suffix in (".pdf", ".png"):
        save_figure(figure, stem.with_name(stem.name + suffix))


def write_figures(findings: Findings, folder: Path) -> None:
    if findings.rows:
        for name, draw in (("accuracy", draw_curves), ("scores", draw_scores)):
            figure = draw(findings)
            caption = f"Means and 95% intervals over seeds. {findings.provenance.capitalize()}."
            save_both(figure, folder / name, caption)


def draw_curves(findings: Findings) -> Figure:
    figure, axes = new_figure(width_in=7.5, height_in=4)
    runs = [(c, list(seeds.values())) for c, seeds in findings.completed.items() if seeds]
    shown = runs[:_MOST_CURVES]
    metric, lines = findings.main_metrics[0], []
    for (_, results), colour in zip(shown, client_colours(len(shown)), strict=True):
        # Only as far as every seed got, so that the mean is of the same runs throughout.
        time_s = np.linspace(0, min(result.summary["train_s"] for result in results), 120)
        points = mean_curve(results, metric, time_s)
        mean, low, high = np.array([(p.mean, p.low, p.high) for p in points], float).T
        axes.fill_between(time_s, *_possible(metric, [low, high]), color=colour, alpha=0.15, lw=0)
        lines += axes.plot(time_s, mean, color=colour)
    title = f"the first {len(shown)} of {len(runs)}" if len(runs) > len(shown) else None
    corner = "upper right" if findings.cells[0].settings.goal.lower_is_better else "lower right"
    axes.legend(lines, [condition.label for condition, _ in shown], title=title, loc=corner)
    axes.set(xlabel="training time (s)", ylabel=f"test {metric}")
    return figure


def draw_scores(findings: Findings) -> Figure:
    metrics = shown_scores(findings)
    conditions = list(findings.completed)[:_MOST_CONDITIONS]
    width_in, height_in = 3 + 2.6 * len(metrics), 1.4 + 0.32 * len(conditions)
    figure, _ = new_figure(1, len(metrics), width_in=width_in, height_in=height_in, sharey=True)
    variants = list(dict.fromkeys(condition.variant for condition in conditions))
    colours = dict(zip(variants, client_colours(len(variants)), strict=True))
    for axes, metric in zip(figure.axes, metrics, strict=True):
        for row in findings.rows:
            if row.metric == metric and row.condition in conditions:
                place, colour = conditions.index(row.condition), colours[row.condition.variant]
                seeds = list(values_of(findings.scores[row.condition], metric).values())
                axes.plot(seeds, [place] * len(seeds), "|", color=colour, alpha=0.5)
                _draw_estimate(axes, row, place, colour)
        axes.set(xlabel=metrics[metric])
    figure.axes[0].set_yticks(range(len(conditions)), [each.label for each in conditions])
    figure.axes[0].set_ylim(len(conditions) - 0.4, -0.7)
    return figure


def _possible(metric: str, ends: ArrayLike) -> Floats:
    """An interval may reach past what its metric can be."""
    values = np.asarray(ends, float)
    return values.clip(0, 1) if metric in SHARES else values.clip(0) if metric == TIME else values


def _draw_estimate(axes: Axes, row: Row, place: int, colour: str) -> None:
    low, high = row.estimate.low, row.estimate.high
    if low is not None and high is not None:
        axes.plot(_possible(row.metric, [low, high]), [place] * 2, c=colour)
    axes.plot(row.estimate.mean, place, ">" if row.missed else "o", color=colour)
    if row.missed:
        remark = f"at least; {row.missed} missed"
        axes.text(row.estimate.mean, place - 0.2, remark, fontsize="x-small", ha="center")
