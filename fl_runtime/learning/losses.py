"""What training minimises and a test reports: cross-entropy, squared error, or the user's own."""

import inspect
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

_TENSOR_OPTIONS = ("weight", "pos_weight")


class LossFunction:
    """A loss. Call it with a batch's outputs and targets."""

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def of_whole_set(self, outputs: torch.Tensor, targets: torch.Tensor) -> float:
        """Return the loss of a whole data set, in one call.

        A mean over batches would be wrong for class weights, ignored labels or a sum.
        """
        return float(self(at_least_float32(outputs), targets))

    def for_training(self, module: nn.Module) -> "LossFunction":
        """Return the loss that this module is to be trained on."""
        return self


class CrossEntropy(LossFunction):
    """The mean cross-entropy of logits against labels."""

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        return cross_entropy(_tensor(outputs), targets)


class SquaredError(LossFunction):
    """The mean squared error. A label counts as its one-hot vector."""

    def __init__(self, units: ToTargetUnits | None = None) -> None:
        self._units = units

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        outputs = _tensor(outputs)
        if not targets.is_floating_point():
            targets = one_hot(targets, outputs.shape[1]).float()
        misses: torch.Tensor = outputs.reshape(targets.shape) - targets
        return (misses / self._units.sd if self._units else misses).square().mean()

    def for_training(self, module: nn.Module) -> LossFunction:
        """Standardise a built-in model's errors, so one learning rate suits any unit."""
        units = getattr(module, "units", None)
        return SquaredError(units) if isinstance(units, ToTargetUnits) else self


class OwnLoss(LossFunction):
    """A user's loss: a function, or a class such as `torch.nn:L1Loss`."""

    def __init__(self, name: str, options: Mapping[str, Any], parameter: torch.Tensor) -> None:
        """`parameter` is one of the model's, whose device and type the loss is to work in."""
        self._what, own = f"local.loss {name}", load_object(name)
        self._loss: Callable[..., Any]
        with blaming(self._what, InputError):
            options = {
                key: parameter.new_tensor(value) if _needs_tensor(own, key, value) else value
                for key, value in options.items()
            }
            self._loss = own(**options) if isinstance(own, type) else partial(own, **options)
            if isinstance(self._loss, nn.Module):
                self._loss.to(parameter.device)

    def __call__(self, outputs: Any, targets: torch.Tensor) -> torch.Tensor:
        with blaming(self._what, RunError):
            loss = self._loss(outputs, targets)
            if not isinstance(loss, torch.Tensor):
                raise TypeError(f"it returned {type(loss).__name__}, not a tensor")
            return loss.mean()

    def of_whole_set(self, outputs: torch.Tensor, targets: torch.Tensor) -> float:
        # It may hold tensors in the model's own precision, so the outputs stay as they are.
        return float(self(outputs, targets))


def at_least_float32(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _needs_tensor(loss: Callable[..., Any], key: str, value: object) -> bool:
    """Whether an option is one of torch's weights, or is annotated as a tensor."""
    parameter = inspect.signature(loss).parameters.get(key)
    annotation = str(parameter.annotation) if parameter else ""
    if isinstance(value, list):
        return key in _TENSOR_OPTIONS or "Tensor" in annotation
    return type(value) in (int, float) and "Tensor" in annotation


def _tensor(outputs: Any) -> torch.Tensor:
    if not isinstance(outputs, torch.Tensor):
        raise TypeError(
            f"in training mode it returns {type(outputs).__name__}, not a tensor; return the "
            "outputs alone, or give a local.loss of your own that takes both this and the one "
            "tensor of a test"
        )
    return outputs
