"""`Policy` is public: who trains, who sends next, and where the antenna goes."""

from collections.abc import Mapping, Sequence
from typing import Any

from pinchlab.controller.optimizer.following.route import Turn
from pinchlab.controller.policies.follow import follow
from pinchlab.controller.policies.now import Now


class Policy:
    """Decides who trains and where the antenna goes. This base class carries out the plan.

    Derive from it, and replace any of its methods. It is asked before each round or, in an
    asynchronous run, at the start and after each arrival.
    """

    needs_loss = True
    """Whether clients report their loss, which takes them a pass over their data."""

    def __init__(self, **options: Any) -> None:
        self.options = options

    def select(self, now: Now) -> Mapping[str, float] | Sequence[str]:
        """Choose who trains: a mapping is q, which is drawn K times, and a list is the clients."""
        plan = now.plan
        if plan.mode == "sync":
            return plan.q
        # A client that is not heard would hold a shared band, and keep everyone else waiting.
        return [name for name in now.clients if name in plan.clients or plan.access != "shared"]

    def place(self, now: Now, clients: Sequence[str]) -> float | Sequence[tuple[str, float] | Turn]:
        """Choose where the antenna goes for these clients' uploads.

        Return one position, to be reached before they upload. Or return a route: the clients in
        order, each with a position to head for during its upload.
        """
        following = now.plan.following
        return follow(now, clients) if following and following.follows else now.plan.x_m

    def state(self) -> Mapping[str, Any]:
        """Return what a checkpoint is to keep. By default, that is every attribute."""
        return vars(self)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take back what `state` returned, when a run resumes."""
        vars(self).update(state)
