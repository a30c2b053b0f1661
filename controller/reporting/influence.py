"""The weight that an asynchronous run's aggregations gave to each label."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.records.events import Event

_AT_A_TIME = 5000


class Influence(NamedTuple):
    """Shares by label. A client's weight is split as its reported labels are."""

    weight: Floats
    lasting: Floats
    """Counting at most an even share of any aggregation that replaces the model, as a plan does."""


def label_influence(
    aggregates: Sequence[Event], label_counts: Mapping[str, Floats], replaces: bool
) -> Influence | None:
    aggregates = [each for each in aggregates if sum(each["weights"])]
    if not (aggregates and label_counts):
        return None
    counts = np.array(list(label_counts.values()))
    mixes = counts / counts.sum(axis=1, keepdims=True).clip(1)
    even, column = 1 / counts.any(axis=0).sum(), {name: i for i, name in enumerate(label_counts)}
    total, (weight, lasting) = 0.0, np.zeros((2, counts.shape[1]))
    for start in range(0, len(aggregates), _AT_A_TIME):
        part = aggregates[start : start + _AT_A_TIME]
        by_client = np.zeros((len(part), len(column)))
        for row, each in zip(by_client, part, strict=True):
            for name, share in zip(each["buffer"], each["weights"], strict=True):
                if name in column:
                    row[column[name]] += share
        sums, by_label = np.array([sum(each["weights"]) for each in part]), by_client @ mixes
        total += sums.sum()
        weight += by_label.sum(axis=0)
        lasting += np.minimum(by_label, even * sums[:, None]).sum(axis=0)
    return Influence(
        weight / total, lasting / total if replaces else (weight / total).clip(0, even)
    )
