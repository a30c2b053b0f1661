"""`placement: follow`: the route that the plan chose a style for."""

from collections.abc import Sequence

from pinchlab.controller.optimizer.following.route import Turn
from pinchlab.controller.policies.now import Now


def follow(now: Now, clients: Sequence[str]) -> list[Turn]:
    return [Turn(client, now.plan.x_m) for client in clients]
