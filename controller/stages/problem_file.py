"""From a problem file, a calibration or both to the optimizer's Problem, and on to its plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinchlab._arrays import Floats, Intervals
from pinchlab._errors import InputError
from pinchlab.calibration.latency import LatencyFit
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer.constants import (
    c_from_gradients,
    default_nu_over_omega,
    label_scores,
    starvation_warnings,
)
from pinchlab.controller.optimizer.latency import Latency, LinkLatency
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.solve import solve
from pinchlab.controller.settings.problem import (
    MAX_CLIENTS,
    ProblemClient,
    ProblemSettings,
    Waveguide,
)
from pinchlab.controller.stages.problem_links import Links, listed
from pinchlab.controller.stages.uncertainty import DRAWS, with_uncertainty

_BANDWIDTH_HZ = 10e6
_UPLOAD_BITS = 1.6e7
_COMPUTE_S = 0.1
_SAMPLE_SIZE = 10
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class Posed:
    settings: ProblemSettings
    problem: Problem
    notes: list[str]
    label_counts: Floats | None
    plausible_latency: Callable[[np.random.Generator], Latency] | None
    """Draws from the calibration's uncertainty, if there is one."""


def solve_posed(posed: Posed) -> Plan:
    settings, problem = posed.settings, posed.problem
    plan = solve(
        problem,
        placement=settings.placement,
        sampling=settings.sampling,
        gap=settings.gap,
        method=settings.method,
    )
    if posed.plausible_latency and settings.placement == "optimal":
        rng = np.random.default_rng(0)
        truths = [posed.plausible_latency(rng) for _ in range(DRAWS)]
        plan = with_uncertainty(plan, problem, truths, settings.sampling)
    starved = starvation_warnings(problem.names, [*plan.q.values()], problem.p, posed.label_counts)
    return plan.with_notes(*starved, *posed.notes)


def pose(settings: ProblemSettings, calibration: Calibration | None = None) -> Posed:
    defaults: list[str] = []
    clients = settings.clients or _calibrated_clients(calibration)
    length_m, allowed = _guide(settings.waveguide, calibration, defaults)
    bandwidth_hz = settings.link.bandwidth_hz
    if bandwidth_hz is None:
        bandwidth_hz = (calibration and calibration.noise_bandwidth_hz) or _BANDWIDTH_HZ
        defaults.append(f"link.bandwidth_hz = {bandwidth_hz:g}")
    if settings.sample_size is None:
        defaults.append(f"sample_size = {_SAMPLE_SIZE}")

    links = Links(settings, clients, calibration, bandwidth_hz, allowed)
    notes = links.notes
    p = _shares(clients)[links.kept]
    p /= p.sum()
    clients = [clients[index] for index in links.kept]
    counts = None
    if clients[0].label_counts:
        counts = np.array([client.label_counts for client in clients], float)
    c = _constants(clients, p, counts, defaults)
    omega, nu = settings.convergence.omega, settings.convergence.nu
    if nu is None:
        nu = omega * default_nu_over_omega(c)
        notes.append(
            f"convergence.nu is not given, so the safe default nu/omega = (sum sqrt c)^2 = "
            f"{nu / omega:.3g} is used. It is not an estimate."
        )

    fit = calibration.latency if calibration else None
    timed = _timing(settings, clients, fit or LatencyFit(), length_m, bandwidth_hz, defaults)
    if fit:
        notes += fit.warnings
    if defaults:
        notes.append(f"Defaults used: {'; '.join(defaults)}.")
    problem = Problem(
        names=[client.name for client in clients],
        latency=timed(links.snr_db()),
        c=c,
        p=p,
        sample_size=settings.sample_size or _SAMPLE_SIZE,
        omega=omega,
        nu=nu,
        coverage=settings.coverage,
        allowed=allowed,
        length_m=length_m,
        u_m=links.u_m[links.kept],
        knots_m=links.narrow_peaks_m(length_m),
    )
    draw = (lambda rng: timed(links.snr_db(rng))) if calibration else None
    return Posed(settings, problem, notes, counts, draw)


def _calibrated_clients(calibration: Calibration | None) -> list[ProblemClient]:
    if calibration is None:
        raise InputError("clients: required, unless --calibration supplies them")
    if not 0 < len(calibration.clients) <= MAX_CLIENTS:
        raise InputError(f"clients: the calibration must hold from 1 to {MAX_CLIENTS:,}")
    return [ProblemClient(name=name) for name in calibration.clients]


def _guide(
    guide: Waveguide, calibration: Calibration | None, defaults: list[str]
) -> tuple[float, Intervals]:
    length_m, start_m = guide.length_m, 0.0
    if length_m is None:
        if not (calibration and calibration.swept_m and calibration.swept_m[1] > 0):
            raise InputError("waveguide.length_m: required, but missing")
        start_m, length_m = max(calibration.swept_m[0], 0.0), calibration.swept_m[1]
        defaults.append(f"waveguide.length_m = {length_m:g}, and x within the sweep")
    allowed: list[tuple[float, float]] = []
    given = [(start_m, length_m)] if guide.allowed_m is None else guide.allowed_m
    for low, high in sorted(given):
        if low < 0 or high > length_m:
            raise InputError(
                f"waveguide.allowed_m: [{low:g}, {high:g}] is not within the guide, "
                f"0 to {length_m:g} m"
            )
        if allowed and low <= allowed[-1][1]:
            low, high = allowed[-1][0], max(high, allowed.pop()[1])
        allowed.append((low, high))
    # The edge of a zone may be used, unless the zone covers all that is beside it.
    for start, end in guide.keep_out_m:
        before = [(low, min(high, start)) for low, high in allowed if low < start]
        after = [(max(low, end), high) for low, high in allowed if high > end]
        allowed = before + after
    if not allowed:
        key = "keep_out_m" if given else "allowed_m"
        raise InputError(f"waveguide.{key}: leaves the antenna nowhere to go")
    return length_m, tuple(allowed)


def _shares(clients: Sequence[ProblemClient]) -> Floats:
    """Clients with no p share what the others leave, by their samples if those are counted."""
    given = np.array([client.p or 0 for client in clients], float)
    sizes = np.array([0 if c.p else sum(c.label_counts or [1]) for c in clients], float)
    left = 1 - given.sum()
    if not sizes.any() and abs(left) > _SUM_TOLERANCE:
        raise InputError(f"clients: p must sum to 1, not {given.sum():g}")
    if sizes.any() and left < 1e-12:
        raise InputError(f"clients: p sums to {given.sum():g}, and some clients have none yet")
    shares: Floats = given + left * sizes / max(sizes.sum(), 1)
    return shares


def _constants(
    clients: Sequence[ProblemClient], p: Floats, counts: Floats | None, defaults: list[str]
) -> Floats:
    guess = p**2 if counts is None else c_from_gradients(p, label_scores(counts))
    if missing := [client.name for client in clients if client.c is None]:
        source = "p^2" if counts is None else "(p * label heterogeneity)^2"
        defaults.append(f"c = {source}{_whose(missing, clients)}")
    given = np.array([client.c for client in clients], float)
    return np.where(np.isnan(given), guess, given)


def _timing(
    settings: ProblemSettings,
    clients: Sequence[ProblemClient],
    fit: LatencyFit,
    length_m: float,
    bandwidth_hz: float,
    defaults: list[str],
) -> Callable[[Callable[[Floats], Floats]], LinkLatency]:
    """Turns SNR curves into latencies. The file's keys come first, then the calibration's fit."""
    link = settings.link
    bits = [client.upload_bits or link.upload_bits for client in clients]
    compute_s = [fit.compute_s.get(c.name) if c.compute_s is None else c.compute_s for c in clients]
    for key, values, default in (
        ("upload_bits", bits, _UPLOAD_BITS),
        ("compute_s", compute_s, _COMPUTE_S),
    ):
        if missing := [c.name for c, value in zip(clients, values, strict=True) if value is None]:
            defaults.append(f"{key} = {default:g}{_whose(missing, clients)}")
    if fit.uploads and None in (link.efficiency, link.overhead_s):
        defaults.append("the calibration's fit for link.efficiency and link.overhead_s")
    return partial(
        LinkLatency,
        length_m=length_m,
        upload_bits=[value or _UPLOAD_BITS for value in bits],
        compute_s=[_COMPUTE_S if value is None else value for value in compute_s],
        bandwidth_hz=bandwidth_hz,
        efficiency=link.efficiency or fit.efficiency,
        overhead_s=fit.overhead_s if link.overhead_s is None else link.overhead_s,
    )


def _whose(names: Sequence[str], clients: Sequence[ProblemClient]) -> str:
    return "" if len(names) == len(clients) else f" for {listed(names)}"
