"""The tail-latency paper's seven figures, each drawn from its table alone."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pinchlab.controller.reporting.figures.style import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    VERMILION,
    new_figure,
)
from pinchlab.controller.studies.papers.built_in import Rows, column, distinct, where
from pinchlab.controller.studies.papers.tail_latency_tables import THEOREM_3

_LINKS = {"strong": "The paper's link budget", "weak": "Links of 0 to 20 dB"}
_DESIGNS = {
    "feed": ("feed (Conventional)", VERMILION),
    "feed without deadline": ("feed, no deadline", ORANGE),
    "centre": ("centre", MUTED),
    "best x": ("best x (PASS-Random)", GREEN),
    "joint": ("joint (PASS-Joint)", BLUE),
}
_PLACES = {
    "feed": ("D", VERMILION, 7),
    "centre": ("^", MUTED, 7),
    "centroid": ("s", ORANGE, 7),
    "Algorithm 1": ("o", GREEN, 12),
    "branch and bound": ("o", BLUE, 7),
    "grid": ("x", INK, 12),
}
_FACTORS = {
    "round_time_s": "round time f (s)",
    "convergence_factor": "convergence factor g",
    "objective": "J = f g",
}
_STYLES = ("-", "--", ":")
_STRAGGLES = 0.01


def premium(table: Rows) -> Figure:
    """Draw figure 1: the slow class's best share of the draws, and its premium."""
    figure, panels = new_figure(1, 3, width_in=10, height_in=3.8)
    labels = {
        "slow_mass": "best slow mass δ*",
        "premium_s": "premium KΔ(1 - δ*)^(K - 1) (s)",
        "slow_drawn": "chance of a slow client in a round",
    }
    for axes, (key, label) in zip(panels, labels.items(), strict=True):
        for size in distinct(table, "sample_size"):
            rows = where(table, sample_size=size)
            axes.plot(column(rows, "gap_s"), column(rows, key), label=f"K = {size}")
        axes.set(xlabel="latency gap Δ (s)", ylabel=label, ylim=(0, None))
    panels[1].legend()
    return figure


def tails(table: Rows) -> Figure:
    """Draw figure 2: the chance that a round outlasts each time."""
    figure, panels = new_figure(2, 3, width_in=10, height_in=6, sharex="row", sharey=True)
    for row, (link, title) in zip(panels, _LINKS.items(), strict=True):
        for axes, clients in zip(row, distinct(table, "clients"), strict=True):
            rows = where(table, link=link, clients=clients)
            _by_design(axes, rows, "time_s", "chance_of_longer")
            axes.set(yscale="log", ylim=(1e-3, 1.5), xlabel="t (s)")
            axes.set_title(f"{title}, N = {clients}", fontsize="medium")
        row[0].set(ylabel="chance that a round outlasts t")
    _legend(figure, table)
    return figure


def phase_transition(table: Rows) -> Figure:
    """Draw figure 3: the slow class's best share of the draws against K."""
    figure, panels = new_figure(1, 3, width_in=11.5, height_in=3.8)
    labels = {
        "slow_mass": "best slow mass δ*",
        "slow_draws": "K δ*",
        "share_of_statistical": "δ* over its statistical value",
    }
    sizes = np.array(distinct(table, "sample_size"))
    for axes, (key, label) in zip(panels, labels.items(), strict=True):
        for name, colour in zip(distinct(table, "slow_class"), PALETTE, strict=False):
            values = column(where(table, slow_class=name), key)
            axes.plot(sizes, values, color=INK if name == THEOREM_3 else colour, label=name)
        axes.set(xscale="log", xlabel="sample size K", ylabel=label)
    panels[0].plot(sizes, 1 / sizes, ":", color=MUTED, label="1 / K")
    panels[1].axhline(1, linestyle=":", color=MUTED)
    for axes in panels[:2]:
        axes.set(yscale="log")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def envelope(table: Rows) -> Figure:
    """Draw figure 4: the clients' latencies and the least J along the guide."""
    figure, panels = new_figure(2, 2, width_in=10, height_in=7, sharex=True)
    for (top, bottom), (link, title) in zip(panels.T, _LINKS.items(), strict=True):
        chances = where(table, link=link, quantity="straggler_probability")
        for client in sorted(chances, key=lambda row: -row["value"]):
            rows = where(table, link=link, quantity="latency_s", of=client["of"])
            label = f"client {client['of']}: {client['value']:.2f}"
            look = {"label": label} if client["value"] >= _STRAGGLES else {"c": FAINT, "zorder": 1}
            top.plot(column(rows, "x_m"), column(rows, "value"), **look)
        top.legend(
            title="chance of straggling at x*", fontsize="small", ncols=2, loc="upper center"
        )
        low_s, high_s = top.get_ylim()
        top.set(title=title, ylabel="latency (s)", ylim=(low_s, high_s + (high_s - low_s) / 4))

        objective = where(table, link=link, quantity="objective")
        curve, crossings = (where(objective, of=name) for name in ("envelope", "breakpoint"))
        bottom.plot(column(curve, "x_m"), column(curve, "value"), color=INK, linewidth=1)
        x_m, values = column(crossings, "x_m"), column(crossings, "value")
        bottom.plot(x_m, values, "|", color=MUTED, label="breakpoints")
        for name, (marker, colour, size) in _PLACES.items():
            [place] = where(objective, of=name)
            bottom.plot(place["x_m"], place["value"], marker, color=colour, ms=size, label=name)
        bottom.set(xlabel="antenna position x (m)", ylabel="J*(x)")
        for axes in (top, bottom):
            axes.axvline(chances[0]["x_m"], color=BLUE, linewidth=0.8, linestyle=":")
    panels[1, 1].legend(fontsize="small", loc="upper center")
    return figure


def trade_off(table: Rows) -> Figure:
    """Draw figure 5: each design's round time against its convergence factor."""
    figure, panels = new_figure(1, 2, width_in=11, height_in=4.4)
    sizes = distinct(table, "sample_size")
    marks = {
        f"K = {size}": {"marker": "o", "linestyle": "", "markersize": 5 + 3 * rank, "alpha": 0.7}
        for rank, size in enumerate(sizes)
    }
    for axes, (link, title) in zip(panels, _LINKS.items(), strict=True):
        for size, mark in zip(sizes, marks.values(), strict=True):
            rows = where(table, link=link, sample_size=size)
            _by_design(axes, rows, "round_time_s", "convergence_factor", **mark)
        axes.margins(0.15)
        f, g = np.meshgrid(np.linspace(*axes.get_xlim()), np.linspace(*axes.get_ylim()))
        levels = axes.contour(f, g, f * g, colors=MUTED, linestyles="dashed", linewidths=0.6)
        axes.clabel(levels, fmt="J = %g", fontsize="x-small")
        axes.grid(False)
        axes.set(title=title, xlabel=_FACTORS["round_time_s"])
        axes.set(ylabel=_FACTORS["convergence_factor"])
    _legend(figure, table, marks)
    return figure


def decomposition(table: Rows) -> Figure:
    """Draw figure 6: J and its two factors against K."""
    figure, panels = new_figure(2, 3, width_in=11, height_in=6, sharex=True)
    shares = dict(zip(distinct(table, "fast_share"), _STYLES, strict=True))
    for row, (link, title) in zip(panels, _LINKS.items(), strict=True):
        for axes, (key, label) in zip(row, _FACTORS.items(), strict=True):
            for share, style in shares.items():
                rows = where(table, link=link, fast_share=share)
                _by_design(axes, rows, "sample_size", key, linestyle=style)
            axes.set(xscale="log", ylabel=label)
            axes.set_xticks(distinct(table, "sample_size"))
        row[1].set_title(title)
    for axes in panels[1]:
        axes.set(xlabel="sample size K")
    _legend(figure, table, {f"fast share {k}": {"linestyle": v} for k, v in shares.items()})
    return figure


def training(table: Rows) -> Figure:
    """Draw figure 7: accuracy against training time, under a deadline."""
    links, sizes = distinct(table, "link"), distinct(table, "samples_per_client")
    figure, panels = new_figure(
        len(links), len(sizes), width_in=10, height_in=6.4, sharex="row", sharey=True, squeeze=False
    )
    for row, link in zip(panels, links, strict=True):
        for axes, samples in zip(row, sizes, strict=True):
            rows = where(table, link=link, samples_per_client=samples)
            _by_design(axes, rows, "time_s", "accuracy")
            for design in distinct(rows, "design"):
                band = [column(where(rows, design=design), k) for k in ("time_s", "low", "high")]
                axes.fill_between(*band, color=_DESIGNS[design][1], alpha=0.12, linewidth=0)
            axes.set(xlabel="training time (s)", ylim=(0, 1))
            axes.set_title(f"{_LINKS[link]}, {samples} samples a client", fontsize="medium")
        row[0].set(ylabel="test accuracy")
    _legend(figure, table)
    return figure


def _by_design(axes: Axes, rows: Rows, x: str, y: str, **look: Any) -> None:
    for design in distinct(rows, "design"):
        own = where(rows, design=design)
        axes.plot(column(own, x), column(own, y), color=_DESIGNS[design][1], **look)


def _legend(figure: Figure, table: Rows, looks: dict[str, dict[str, Any]] | None = None) -> None:
    """Add a legend of the designs' colours, and of the `looks` that tell other lines apart."""
    designs = (_DESIGNS[design] for design in distinct(table, "design"))
    handles = [Line2D([], [], color=colour, label=label) for label, colour in designs]
    handles += [Line2D([], [], color=INK, label=k, **look) for k, look in (looks or {}).items()]
    figure.legend(handles=handles, loc="outside right center", frameon=False)
