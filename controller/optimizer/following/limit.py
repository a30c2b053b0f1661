"""The least time of a round on dedicated bands, for an antenna that needs no time to travel."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.following.choice import SLOWEST_CONSIDERED

_STRIDE = 16
_PLACES = 26
_MOST = 1e6
"""Rates and times further apart than this would only upset the solver."""


def least_round_s(ready_s: Floats, upload_s: Floats) -> float:
    """A lower bound on the time of one round.

    `upload_s` is (places, clients). No split of the round between the places ends sooner.

    A linear programme on a few of the places prices each client's upload. Any prices give a bound:
    the round lasts until the best place of each moment has earned the sum of them.
    """
    alone_s = float((ready_s + upload_s.min(0)).max())
    kept = np.argsort(-ready_s - upload_s.mean(0))[:SLOWEST_CONSIDERED]
    ready_s, rates = ready_s[kept], 1 / upload_s[:, kept]
    # A phase begins whenever a client becomes ready, and the last lasts as long as it must.
    starts_s = np.unique(ready_s)
    is_ready = ready_s <= starts_s[:, None]
    spans_s = np.diff(starts_s)
    few = _few_places(rates) * is_ready[:, None]
    prices = _prices(np.minimum(few * alone_s, _MOST), spans_s / alone_s)
    earned = ((is_ready * prices) @ rates.T).max(1)
    return max(alone_s, float(starts_s[-1] + (prices.sum() - spans_s @ earned[:-1]) / earned[-1]))


def _few_places(rates: Floats) -> Floats:
    """Evenly spaced rows. A map's table is longer, and gives the best crest of each stretch."""
    if len(rates) <= _STRIDE * _PLACES:
        return rates[::_STRIDE]
    stretches = np.array_split(np.log(rates).sum(1), _PLACES)
    firsts = np.cumsum([0, *map(len, stretches[:-1])])
    return np.asarray(rates[[*firsts + [each.argmax() for each in stretches], *rates.argmax(0)]])


def _prices(rates: Floats, spans: Floats) -> Floats:
    """The duals of the least last phase, for `rates` of (phases, places, clients)."""
    from scipy.optimize import linprog

    phases, places, clients = rates.shape
    in_phase = np.repeat(np.eye(phases), places, axis=1)
    solved = linprog(
        in_phase[-1],
        A_ub=np.vstack([-rates.reshape(-1, clients).T, in_phase[:-1]]),
        b_ub=np.concatenate([-np.ones(clients), spans]),
        options={"presolve": False},
    )
    prices = -solved.ineqlin.marginals[:clients] if solved.success else np.zeros(clients)
    return np.asarray(np.maximum(prices, 1e-12))
