"""Where an update's time goes: in training, in the queue, and in the air."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from pinchlab.controller.records.events import Event
from pinchlab.controller.reporting.figures.style import (
    BLUE,
    GREY,
    ORANGE,
    legend_over,
    new_figure,
)

MOST_UPLOADS = 24
_PARTS = {"training": GREY, "waiting": ORANGE, "in the air": BLUE}


def draw_queue(uploads: Sequence[Event], labels: Mapping[str, str]) -> Figure:
    """Draw the last uploads one by one, beside the means of the clients that took longest."""
    figure, (last, means) = new_figure(1, 2, height_in=4.4, width_ratios=(3, 2))
    shown = uploads[-MOST_UPLOADS:]
    parts_s = np.array([_parts_s(each) for each in shown])
    ends_s = np.array([each.get("ended_s", each["t_s"]) for each in shown])

    by_client = defaultdict(list)
    for each in uploads:
        by_client[each["client"]].append(_parts_s(each))
    mean_s = {name: np.mean(own, axis=0) for name, own in by_client.items()}
    slowest = sorted(mean_s, key=lambda name: -mean_s[name].sum())[:MOST_UPLOADS]
    for axes, names, widths_s, left_s in (
        (last, [each["client"] for each in shown], parts_s, ends_s - parts_s.sum(axis=1)),
        (means, slowest, np.array([mean_s[name] for name in slowest]), np.zeros(len(slowest))),
    ):
        rows = np.arange(len(names))
        edges_s = np.column_stack([left_s, widths_s]).cumsum(axis=1).T
        for part, (label, colour) in enumerate(_PARTS.items()):
            axes.hlines(rows, *edges_s[part : part + 2], colors=colour, lw=7, label=label)
        axes.set_yticks(rows, [labels.get(name, name) for name in names], fontsize=8)
        axes.set_ylim(max(len(names), 6) - 0.4, -0.6)
        axes.grid(False, axis="y")
    last.set_xlabel(f"the last {len(shown)} uploads, on the run's clock (s)")
    some = f"\nof the {len(slowest)} slowest clients" if len(slowest) < len(mean_s) else ""
    means.set(xlabel=f"mean time (s){some}", xlim=(0, None))
    legend_over(figure, *last.get_legend_handles_labels())
    return figure


def _parts_s(upload: Event) -> tuple[float, float, float]:
    """Return an update's times in training, waiting and in the air."""
    return upload["compute_s"], max(upload["upload_s"] - upload["air_s"], 0.0), upload["air_s"]
