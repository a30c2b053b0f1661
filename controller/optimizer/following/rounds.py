"""Following in synchronous rounds: each style is tried on the same seeded draws."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.link.model import Link
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.following.choice import Follower
from pinchlab.controller.optimizer.following.curves import Curves
from pinchlab.controller.optimizer.following.limit import least_round_s
from pinchlab.controller.optimizer.following.route import Airtimes, Turn
from pinchlab.controller.optimizer.following.styles import Style
from pinchlab.controller.optimizer.plan import WORTH_FOLLOWING, Following
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.carriage.track import Track
from pinchlab.fl_runtime.seeds import Purpose, stream

_REACHES = (0.2, 0.4, 0.6, 0.8, 1.0)
_LEADS = (0.0, 0.25, 0.5, 0.75, 1.0)
_ROUNDS = 24
"""For each style. The one chosen is then timed on twice as many others, which it has not seen."""
_LEAST_ROUNDS = 4
_MOST_TURNS = 1200


Round = Mapping[str, float]
"""The clients drawn, and when each is ready to send."""


class Tour(NamedTuple):
    time_s: float
    travel_m: float


def follow_rounds(curves: Curves, motion: Motion, seed: int, irregular: bool = False) -> Following:
    """`irregular` says that compute times are exponential about their means."""
    plan, names, ready_s = curves.plan, curves.problem.names, curves.compute_s
    q, band = np.array([*plan.q.values()]), band_of(curves.problem)
    rng = stream(seed, Purpose.REPLAY)
    draws = [
        (drawn, ready_s[drawn] * (rng.exponential(size=len(drawn)) if irregular else 1))
        for drawn in _draws(q, curves.problem.sample_size, rng)
    ]
    rounds = [
        {names[i]: each_s for i, each_s in zip(drawn, times_s.tolist(), strict=True)}
        for drawn, times_s in draws
    ]
    tried = len(rounds) // 3

    def tour(style: Style, rounds: Sequence[Round]) -> Tour:
        return simulate(curves.follower(style), curves.airtimes, motion, rounds)

    shared = plan.access == "shared"
    style = _best_style(lambda style: tour(style, rounds[:tried]).time_s, shared)
    time_s, travel_m = tour(style, rounds[tried:])

    def expected_s(upload_s: Floats) -> float:
        return float(band.round_time(ready_s + upload_s, q))

    def total_s(upload_s: Floats) -> float:
        link = Link(1.0, shared=shared)
        return sum(link.round_s(times_s, upload_s[drawn]) for drawn, times_s in draws[tried:])

    # The luck of the draws cancels in a ratio to the parked antenna, whose mean is known.
    still_s = curves.upload_s(plan.x_m)
    scale = expected_s(still_s) / total_s(still_s)
    if shared:
        limit_s = total_s(curves.best_s)
    else:
        table_s = np.vstack([curves.airtimes.upload_s, still_s])
        limit_s = sum(least_round_s(times_s, table_s[:, drawn]) for drawn, times_s in draws[tried:])
    parked_s = plan.step_s
    follows = parked_s >= WORTH_FOLLOWING * scale * time_s
    return Following(
        speed_m_per_s=motion.speed_m_per_s,
        acceleration_m_per_s2=motion.acceleration_m_per_s2,
        follows=follows,
        step_s=scale * time_s,
        parked_step_s=parked_s,
        centre_step_s=expected_s(curves.centre_s),
        no_travel_step_s=min(scale * limit_s, parked_s),
        travel_m_per_h=3600 * travel_m / time_s if follows else 0.0,
        style=style,
        best_m=curves.best_m,
        compute_s=dict(curves.airtimes.compute_s),
    )


def simulate(
    follower: Follower, airtimes: Airtimes, motion: Motion, rounds: Sequence[Round]
) -> Tour:
    """Each round finds the carriage where the last one left it, moving or not."""
    track, time_s, travel_m = Track(motion, follower.plan.x_m), 0.0, 0.0

    def route_s(route: Sequence[Turn]) -> float:
        return airtimes.route_s(route, track.since(0))

    for ready_s in rounds:
        round_s = airtimes.route_s(follower.route(ready_s, route_s), track, ready_s)
        time_s += round_s
        travel_m += sum(abs(leg.to_m - leg.from_m) for leg in track.take_ended(round_s))
        track = track.since(round_s)
    return Tour(time_s, travel_m + abs(track.at(0) - track.start_m))


def _draws(q: Floats, size: int, rng: np.random.Generator) -> list[list[int]]:
    """Larger rounds vary less, so fewer of them do."""
    rounds = 3 * min(max(_MOST_TURNS // min(size, len(q)), _LEAST_ROUNDS), _ROUNDS)
    drawn = rng.multinomial(size, q / q.sum(), rounds)
    return [np.flatnonzero(times).tolist() for times in drawn]


def _best_style(time_s: Callable[[Style], float], shared: bool) -> Style:
    """The reach, the lead and the reach again are searched in turn."""

    @cache
    def sweep_s(reach: float, lead: float) -> float:
        return time_s(Style(reach=reach, lead=lead))

    reach = min(_REACHES, key=lambda reach: sweep_s(reach, 0.25))
    lead = min(_LEADS, key=lambda lead: sweep_s(reach, lead))
    reach = min(_REACHES, key=lambda reach: sweep_s(reach, lead))
    if not shared and time_s(one_place := Style(kind="one_place")) < sweep_s(reach, lead):
        return one_place
    return Style(reach=reach, lead=lead)
