"""`Policy` is public: who trains, who sends next, and where the antenna goes."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinchlab.controller.optimizer.following.route import Turn
from pinchlab.controller.policies.follow import follow
from pinchlab.controller.policies.now import Now


class Policy:
    """As it stands, it carries out the plan. Derive from it, and replace any of its methods.

    It is asked before each round or, in an asynchronous run, at the start and after each arrival.
    """

    needs_loss = True
    """Whether clients report their loss, which takes them a pass over their data."""

    def __init__(self, **options: Any) -> None:
        self.options = options

    def select(self, now: Now) -> Mapping[str, float] | Sequence[str]:
        """A mapping is q, which is drawn K times. A list is exactly the clients that train."""
        plan = now.plan
        if plan.mode == "sync":
            return plan.q
        # One that is not heard would hold a shared band, and keep everyone else waiting.
        return [name for name in now.clients if name in plan.clients or plan.access != "shared"]

    def place(self, now: Now, clients: Sequence[str]) -> float | Sequence[tuple[str, float] | Turn]:
        """A place to be before they upload, or their order with a place to head for during each."""
        following = now.plan.following
        return follow(now, clients) if following and following.follows else now.plan.x_m

    def state(self) -> Mapping[str, Any]:
        """What a checkpoint keeps."""
        return vars(self)

    def restore(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
