"""The weight that an asynchronous run's aggregations gave to each label."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.records.events import Event

_AT_A_TIME = 5000


class Influence(NamedTuple):
    """Each label's share of the aggregation weight. A client's is split as its labels are."""

    weight: Floats
    lasting: Floats
    """The weight without its bursts: more than an even share is not counted, as in a plan."""


def label_influence(
    aggregates: Sequence[Event], label_counts: Mapping[str, Floats], replaces: bool
) -> Influence | None:
    """Add up the weight that the aggregations gave to each label. None if they gave none.

    `replaces` says whether each aggregation replaces the model, as in FedRAW and FedFa.
    """
    aggregates = [each for each in aggregates if sum(each["weights"])]
    if not (aggregates and label_counts):
        return None
    counts = np.array(list(label_counts.values()))
    mixes = counts / counts.sum(axis=1, keepdims=True).clip(1)
    even_share = 1 / counts.any(axis=0).sum()
    column = {name: index for index, name in enumerate(label_counts)}
    total = 0.0
    weight, lasting = np.zeros(counts.shape[1]), np.zeros(counts.shape[1])
    # A long run is taken in parts, to bound the memory.
    for start in range(0, len(aggregates), _AT_A_TIME):
        part = aggregates[start : start + _AT_A_TIME]
        by_client = np.zeros((len(part), len(column)))
        for row, each in zip(by_client, part, strict=True):
            for name, share in zip(each["buffer"], each["weights"], strict=True):
                if name in column:
                    row[column[name]] += share
        sums = np.array([sum(each["weights"]) for each in part])
        by_label = by_client @ mixes
        total += sums.sum()
        weight += by_label.sum(axis=0)
        lasting += np.minimum(by_label, even_share * sums[:, None]).sum(axis=0)
    if replaces:
        return Influence(weight / total, lasting / total)
    return Influence(weight / total, (weight / total).clip(0, even_share))
