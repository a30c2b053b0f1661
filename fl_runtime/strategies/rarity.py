"""FedRAW's rarity scores, and the aggregation weights that follow from them."""

from collections.abc import Sequence

import numpy as np

from pinchlab._arrays import Floats


def count_table(label_counts: Sequence[Sequence[int]]) -> Floats:
    """Return label counts as a table of clients by labels, padded with zeros."""
    table = np.zeros((len(label_counts), max(map(len, label_counts))))
    for row, counts in zip(table, label_counts, strict=True):
        row[: len(counts)] = counts
    return table


def rarity_scores(label_counts: Floats) -> Floats:
    """Return each client's rarity score S_i.

    That is the sum, over labels, of the label's share of the client's data divided by the number
    of clients that hold the label.
    """
    coverage = np.maximum((label_counts > 0).sum(axis=0), 1)
    scores: Floats = (label_counts / coverage).sum(axis=1) / label_counts.sum(axis=1)
    return scores


def buffer_weights(scores: Floats, cap: float | None = None) -> Floats:
    """Return weights in proportion to the scores, capped, that sum to 1 on the last axis.

    Each is min(cap, level * S_j). A buffer too short for the cap gets equal weights.
    """
    if cap is None:
        weights: Floats = scores / scores.sum(axis=-1, keepdims=True)
        return weights
    size = scores.shape[-1]
    cap = max(cap, 1 / size)
    # With the n largest capped, the rest share 1 - n cap. A wrong n gives too low a level.
    rest = np.cumsum(np.sort(scores, axis=-1), axis=-1)[..., ::-1]
    level = ((1 - cap * np.arange(size)) / rest).max(axis=-1, keepdims=True)
    capped: Floats = np.minimum(cap, level * scores)
    return capped
