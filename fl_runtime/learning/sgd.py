"""Plain SGD. Using torch.optim would import torch's compiler, which takes seconds."""

from collections.abc import Sequence

import torch
from torch import nn

from pinchlab.fl_runtime.settings import LocalSettings


class Sgd:
    """Takes the same steps as `torch.optim.SGD`, with momentum and weight decay."""

    def __init__(self, parameters: Sequence[nn.Parameter], local: LocalSettings) -> None:
        self._parameters, self._local = parameters, local
        self._velocities: dict[int, torch.Tensor] = {}

    @torch.no_grad()
    def step(self) -> None:
        local, velocities = self._local, self._velocities
        for index, parameter in enumerate(self._parameters):
            if (step := parameter.grad) is None:
                continue
            if local.weight_decay:
                step = step.add(parameter, alpha=local.weight_decay)
            if local.momentum:
                if index in velocities:
                    step = step + local.momentum * velocities[index]
                velocities[index] = step
            parameter.add_(step, alpha=-local.learning_rate)
