"""Estimates of the convergence constants c_i and nu / omega, and warnings of a skewed q."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._words import name_list

# An IID client's label score is 0, but its gradients are not.
_LEAST_LABEL_SCORE = 0.1
_STARVED = 0.25
_LOSS_LEVELS = 8
_RESAMPLES = 1000
_LEAST_SEEDS = 3
_LEAST_CONTRAST = 1.5


def label_scores(label_counts: ArrayLike) -> Floats:
    """How far each client's labels are from everyone's: the paper's l2 score, with a floor."""
    counts = np.asarray(label_counts, float)
    sizes = counts.sum(1)
    if not sizes.any():
        raise InputError("label counts: no client holds a sample")
    mixes = counts / np.maximum(sizes, 1e-300)[:, None]
    scores: Floats = np.linalg.norm(mixes - counts.sum(0) / sizes.sum(), axis=1)
    return np.maximum(scores, _LEAST_LABEL_SCORE)


def c_from_labels(label_counts: ArrayLike) -> Floats:
    """c_i = (p_i G_i)^2, with the label score in place of the gradient norm G_i."""
    scores, sizes = label_scores(label_counts), np.asarray(label_counts, float).sum(1)
    return c_from_gradients(sizes / sizes.sum(), scores)


def c_from_gradients(p: ArrayLike, norms: ArrayLike) -> Floats:
    """c_i = (p_i G_i)^2, where G_i is the largest gradient norm that client i has shown."""
    c: Floats = (np.asarray(p, float) * np.asarray(norms, float)) ** 2
    if not np.isfinite(c).all():
        raise InputError("gradient norms: one is not finite; training may have diverged")
    return c


def default_nu_over_omega(c: ArrayLike) -> float:
    """The safe value of nu / omega, for when it has not been estimated.

    It is the least value of sum c_i / q_i, so that at most half of g rests on the guess.
    """
    return float(np.sqrt(np.asarray(c, float)).sum() ** 2)


@dataclass(frozen=True)
class TrialRuns:
    """Short training runs from one starting model with one q, for estimating nu / omega.

    `losses` has a row for each seed, and a column for each round.
    """

    q: ArrayLike
    losses: ArrayLike


@dataclass(frozen=True)
class RatioEstimate:
    """The value of nu / omega that the trial runs support, and a note on it for the user."""

    nu_over_omega: float
    """The value to use: the estimate if it is `trusted`, and otherwise the safe default."""
    trusted: bool
    interval: tuple[float, float] | None
    """A 90% interval, where the trial runs give one."""
    note: str


def trial_samplings(c: ArrayLike, contrast: float = 4.0, seed: int = 0) -> tuple[Floats, Floats]:
    """Two q for trial runs: the best for convergence, and one with `contrast` times its sum c / q.

    The second starves a random half of the clients.
    """
    root_c = np.sqrt(np.asarray(c, float))
    even = np.maximum(root_c / root_c.sum(), 1e-12)
    starved = np.random.default_rng(seed).permutation(len(even)) < len(even) // 2
    share = even[starved].sum()
    # Scaling the starved by s multiplies the sum by 1 + share (1 - share) (s + 1 / s - 2).
    half_sum = 1 + (contrast - 1) / max(2 * share * (1 - share), 1e-12)
    skewed = np.where(starved, even / (half_sum + np.sqrt(half_sum**2 - 1)), even)
    return even / even.sum(), skewed / skewed.sum()


def estimate_nu_over_omega(c: ArrayLike, first: TrialRuns, second: TrialRuns) -> RatioEstimate:
    """Fit rounds = omega sum(c / q) + nu to two sets of trial runs, over several levels of loss.

    The interval comes from resampling the seeds. Since too high a ratio starves clients and too low
    a one costs little, a ratio that the runs do not bound is refused.
    """
    c = np.asarray(c, float)
    default = default_nu_over_omega(c)

    def refused(cause: str) -> RatioEstimate:
        note = f"nu/omega could not be estimated ({cause}); using the safe default, {default:.3g}."
        return RatioEstimate(default, False, None, note)

    (easy_sum, easy), (hard_sum, hard) = sorted(
        ((float((c / runs.q).sum()), np.atleast_2d(runs.losses)) for runs in (first, second)),
        key=lambda pair: pair[0],
    )
    if hard_sum < _LEAST_CONTRAST * easy_sum:
        return refused("the two pilots' q are too alike")
    if min(len(easy), len(hard)) < _LEAST_SEEDS:
        return refused(f"each pilot needs at least {_LEAST_SEEDS} seeds")
    if not (np.isfinite(easy).all() and np.isfinite(hard).all()):
        return refused("a pilot diverged")

    rng = np.random.default_rng(0)
    easy, hard = _resampled_curves(easy, rng), _resampled_curves(hard, rng)
    start, end = min(easy[0, 0], hard[0, 0]), max(easy[0, -1], hard[0, -1])
    if end >= start:
        return refused("the loss did not fall in both pilots")
    levels = start + (end - start) * np.linspace(0.5, 0.95, _LOSS_LEVELS)
    slowdown = _rounds_to(hard, levels).sum(1) / _rounds_to(easy, levels).sum(1)
    slowdowns = np.append(slowdown[0], np.quantile(slowdown[1:], [0.95, 0.05]))
    if slowdowns.min() <= 1:
        return refused("the skewed pilot was not clearly slower")
    ratio, low, high = map(float, (hard_sum - slowdowns * easy_sum) / (slowdowns - 1))
    if ratio <= 0:
        return refused("the estimate is negative")
    low = max(low, 0.0)
    note = f"nu/omega is {ratio:.3g} from the pilots (90% interval {low:.3g} to {high:.3g})."
    return RatioEstimate(ratio, True, (low, high), note)


def _resampled_curves(losses: Floats, rng: np.random.Generator) -> Floats:
    """Falling mean curves: first over the seeds as they are, then over resamples of them."""
    count = len(losses)
    weights = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES) / count
    # The bootstrap understates the spread of a few seeds by this factor.
    weights = 1 / count + (weights - 1 / count) * np.sqrt(count / (count - 1))
    means = np.vstack([losses.mean(0), weights @ losses])
    # Sorting smooths a falling curve without the bias of a running minimum.
    return np.sort(means, axis=1)[:, ::-1]


def _rounds_to(curves: Floats, levels: Floats) -> Floats:
    rounds = np.arange(1, curves.shape[1] + 1)
    return np.array([np.interp(-levels, -curve, rounds) for curve in curves])


def starvation_warnings(names: Sequence[str], q: ArrayLike, p: ArrayLike) -> list[str]:
    """One sentence on the clients drawn at under a quarter of their share, if there are any."""
    q, p = np.asarray(q, float), np.asarray(p, float)
    starved = np.flatnonzero(q < _STARVED * p * (1 - 1e-9))
    if not starved.size:
        return []
    starved = starved[np.argsort(q[starved] / p[starved])]
    shown = name_list([f"{names[i]} ({q[i] / p[i]:.1%})" for i in starved.tolist()])
    return [
        f"q starves {shown}: each is drawn at under {_STARVED:.0%} of its share of the "
        "data. Raise coverage, or a pinned q, if their data matter."
    ]


def starved_label_warnings(q: ArrayLike, p: ArrayLike, label_counts: ArrayLike | None) -> list[str]:
    """A sentence on each label that is drawn at under a quarter of its share."""
    if label_counts is None:
        return []
    counts = np.asarray(label_counts, float)
    mixes = counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)
    seen, held = np.asarray(q, float) @ mixes, np.asarray(p, float) @ mixes
    return [
        f"q starves label {label}: it is {seen[label]:.1%} of the data drawn and "
        f"{held[label]:.1%} of the data held. Raise coverage, or a pinned q."
        for label in np.flatnonzero(seen < _STARVED * held * (1 - 1e-9))
    ]
