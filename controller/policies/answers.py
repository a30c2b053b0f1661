"""Checks a policy's answers before the run or the rig acts on them."""

import math
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any

from pinchlab._arrays import nearest_allowed
from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.controller.optimizer.following.route import Turn
from pinchlab.controller.policies.now import Now
from pinchlab.drivers.carriage.geometry import spans_text
from pinchlab.fl_runtime.sampling import checked_sampling

_ROUNDING_M = 1e-9


def checked_selection(
    answer: Any, now: Now, names: Collection[str]
) -> dict[str, float] | list[str]:
    """Return what `Policy.select` answered as a q or a list of clients, or raise InputError."""
    if isinstance(answer, Mapping):
        if now.plan.mode != "sync":
            raise InputError("an asynchronous run draws nothing, so return a list of clients")
        chances = (_number(q, "a probability") for q in answer.values())
        return checked_sampling(dict(zip(_clients(answer, names), chances, strict=True)), names)
    return _clients(_listed(answer, names, "a list of clients, or a mapping to their q"), names)


def checked_placement(
    answer: Any, now: Now, names: Collection[str], clients: Sequence[str]
) -> float | list[Turn]:
    """Return what `Policy.place` answered as a position or a route, or raise InputError.

    A route comes back with one turn for each of `clients`, and none for any other client.
    """
    if isinstance(answer, Real) or getattr(answer, "shape", None) == ():
        return _position(answer, now)
    turns = _listed(answer, names, "a position, or a list of (client, x_m)")
    for turn in turns:
        if not (isinstance(turn, Turn) or (isinstance(turn, tuple | list) and len(turn) == 2)):
            raise InputError(f"{reprlib.repr(turn)} is not a pair (client, x_m)")
    listed = _clients((turn[0] for turn in turns), names)
    shared = now.plan.access == "shared"
    unlisted = dict.fromkeys(clients)
    route = []
    for client, given in zip(listed, turns, strict=True):
        turn = Turn(*given)
        x_m = _position(turn.x_m, now)
        if client in unlisted:
            del unlisted[client]
            route.append(Turn(client, x_m, shared or bool(turn.waits)))
    last_m = route[-1].x_m if route else _position(now.x_m, now)
    return route + [Turn(client, last_m, shared) for client in unlisted]


def _listed(answer: Any, names: Collection[str], expected: str) -> list[Any]:
    if isinstance(answer, str | Mapping) or not isinstance(answer, Iterable):
        raise InputError(f"it returned {reprlib.repr(answer)}, and not {expected}")
    # A generator may never end. One item too many is enough to show an unknown or repeated name.
    return list(islice(answer, len(names) + 1))


def _clients(given: Iterable[Any], names: Collection[str]) -> list[str]:
    clients = list(given)
    for client in clients:
        if not (isinstance(client, str) and client in names):
            known = name_list(list(names))
            raise InputError(f"{reprlib.repr(client)} is not a client of this run ({known})")
    if repeated := [client for client, times in Counter(clients).items() if times > 1]:
        raise InputError(f"{repeated[0]} is listed twice")
    return list(map(str, clients))


def _position(given: Any, now: Now) -> float:
    """Return a position at which the antenna may park, or raise InputError."""
    x_m = _number(given, "a position")
    if x_m == now.plan.x_m:
        return x_m
    allowed = tuple(now.plan.allowed_m)
    nearest_m = nearest_allowed(allowed, x_m)
    # The antenna's present position is always a valid answer, even inside a no-parking zone.
    if abs(nearest_m - x_m) > _ROUNDING_M and x_m != now.x_m:
        raise InputError(f"x = {x_m:g} m is out of bounds; it may go to {spans_text(allowed)}")
    return nearest_m


def _number(given: Any, what: str) -> float:
    """Return a finite number as a float. It may come as a NumPy or PyTorch scalar."""
    number = given.item() if getattr(given, "shape", None) == () else given
    if isinstance(number, bool) or not (isinstance(number, Real) and math.isfinite(number)):
        raise InputError(f"{reprlib.repr(number)} is not {what}")
    return float(number)
