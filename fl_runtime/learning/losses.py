"""What training minimises and a test reports: cross-entropy, squared error, or the user's own."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from pinchlab._errors import InputError, RunError
from pinchlab._plugins import load_object
from pinchlab.fl_runtime.learning.models import ToTargetUnits
from pinchlab.fl_runtime.own_code import blaming


class Loss:
    """Call it with a batch's outputs and targets, for their mean loss."""

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def total(self, outputs: Any, targets: torch.Tensor) -> float:
        return float(self(outputs, targets)) * len(targets)

    def for_training(self, module: nn.Module) -> "Loss":
        return self


class CrossEntropy(Loss):
    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        return cross_entropy(_tensor(outputs), targets)

    def total(self, outputs: Any, targets: torch.Tensor) -> float:
        return float(cross_entropy(outputs, targets, reduction="sum"))


class SquaredError(Loss):
    """A label counts as its one-hot vector."""

    def __init__(self, units: ToTargetUnits | None = None) -> None:
        self._units = units

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        outputs = _tensor(outputs)
        if not targets.is_floating_point():
            targets = one_hot(targets, outputs.shape[1]).float()
        misses: torch.Tensor = outputs.reshape(targets.shape) - targets
        return (misses / self._units.sd if self._units else misses).square().mean()

    def for_training(self, module: nn.Module) -> Loss:
        """A built-in model learns standardised targets, so one learning rate suits any unit."""
        units = getattr(module, "units", None)
        return SquaredError(units) if isinstance(units, ToTargetUnits) else self


class OwnLoss(Loss):
    """A function, or a class such as `torch.nn:L1Loss`."""

    def __init__(self, name: str, options: Mapping[str, Any], device: torch.device) -> None:
        self._what, own = f"local.loss {name}", load_object(name)
        self._loss: Callable[..., Any]
        with blaming(self._what, InputError):
            self._loss = own(**options) if isinstance(own, type) else partial(own, **options)
            if isinstance(self._loss, nn.Module):
                self._loss.to(device)

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        with blaming(self._what, RunError):
            loss = self._loss(outputs, targets)
            if not isinstance(loss, torch.Tensor):
                raise TypeError(f"it returned {type(loss).__name__}, not a tensor")
            return loss.mean()


def _tensor(outputs: Any) -> torch.Tensor:
    if not isinstance(outputs, torch.Tensor):
        raise TypeError(
            f"in training mode it returns {type(outputs).__name__}, not a tensor; return the "
            "outputs alone, or give a local.loss of your own that takes both this and the one "
            "tensor of a test"
        )
    return outputs
