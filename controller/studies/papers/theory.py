"""The results of "Tail-Latency-Aware Federated Learning with Pinching Antenna", as functions.

Numbers in brackets are the paper's equations. Clients may be in any order unless that is said.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab.controller.optimizer.dedicated.inner import best_sampling
from pinchlab.controller.optimizer.problem import Problem


def round_time_tail(t: Floats, q: Floats, sample_size: int, times_s: ArrayLike) -> Floats:
    """Return the chance that a round takes longer than each of `times_s`."""
    slower = np.minimum((t > np.asarray(times_s, float)[..., None]) @ q, 1 - 2**-53)
    chance: Floats = -np.expm1(sample_size * np.log1p(-slower))
    return chance


@dataclass(frozen=True)
class TwoClasses:
    """A fast and a slow class of clients, as in Definition 1.

    `root_c_fast` and `root_c_slow` are C_f and C_s, the sums of sqrt(c_i).
    """

    fast_s: float
    slow_s: float
    root_c_fast: float
    root_c_slow: float
    sample_size: int
    omega: float = 1.0
    nu: float = 0.0

    def best_slow_mass(self) -> float:
        """Return the slow class's best share of the draws: the global minimiser of (28)."""
        t = np.array([[self.fast_s, self.slow_s]])
        problem = Problem(
            names=("fast", "slow"),
            latency=lambda x_m: t.repeat(len(x_m), 0),
            c=np.array([self.root_c_fast, self.root_c_slow]) ** 2,
            p=np.ones(2),
            sample_size=self.sample_size,
            omega=self.omega,
            nu=self.nu,
            coverage=0.0,
            allowed=((0.0, 0.0),),
            length_m=1.0,
        )
        return float(best_sampling(problem, t)[0][0, 1])

    def statistical_slow_mass(self) -> float:
        """Return the slow class's best share of the draws if latency did not count."""
        return self.root_c_slow / (self.root_c_fast + self.root_c_slow)

    def collapse_threshold(self, rho: float = 1.0, margin: float = 0.0) -> float:
        """Return the threshold (32) of Theorem 3.

        If C_s^2 stays under it as K grows, the slow class's share of the draws is O(1 / K).
        """
        size = self.sample_size
        saved_s = (self.slow_s - self.fast_s) * max(1 - rho / size, 0) ** size
        statistics = self.root_c_fast**2 + self.nu / self.omega
        return (1 - margin) * rho / size * saved_s / (self.slow_s - saved_s) * statistics
