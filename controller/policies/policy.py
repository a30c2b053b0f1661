"""What a run asks before each round and after a change in the rig, and the plan's answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.planner import Planner


@dataclass(frozen=True)
class Now:
    step: int
    """Rounds done."""
    plan: Plan


@dataclass(frozen=True)
class Verdict:
    reason: str
    gain: float = 0.0
    """The share of J that a move would save."""
    move_to: Plan | None = None


class Policy:
    def select(self, now: Now) -> Mapping[str, float]:
        """Each client's chance in each of the round's draws."""
        return now.plan.q

    def place(self, now: Now, clients: Sequence[str]) -> float:
        """Where the antenna is to be before these clients upload."""
        return now.plan.x_m

    def weigh_move(
        self,
        planner: Planner,
        x_m: float,
        left_s: float,
        min_gain: float,
        move_s: Callable[[float], float],
    ) -> Verdict:
        """`planner` knows of the change. A move must repay its time within the training left."""
        if planner.placement != "optimal":
            return Verdict("the placement is pinned")
        best = planner.plan()
        # Both on the smooth curves: the crest found here can be found there too.
        gain, cost_s = 1 - best.objective / planner.plan_here(x_m, {}).objective, move_s(best.x_m)
        reason = (
            f"moving to {best.x_m:.2f} m gains {gain:.1%} of the {left_s:.0f} s left, "
            f"and takes {cost_s:.0f} s"
        )
        return Verdict(reason, gain, best if gain >= min_gain and gain * left_s > cost_s else None)
