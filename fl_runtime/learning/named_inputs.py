"""Gives a model those of a sample's other keys that its `forward` names."""

import inspect
from typing import Any

import torch
from torch import nn

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.data import Dataset


class NamedInputs(dict[str, torch.Tensor]):
    """A batch's inputs, by the parameter of `forward` that takes each."""

    def to(self, *args: Any, **kwargs: Any) -> "NamedInputs":
        """Move every input, as `Tensor.to` does."""
        return NamedInputs({name: value.to(*args, **kwargs) for name, value in self.items()})


def match_keys(module: nn.Module, data: Dataset) -> tuple[str, tuple[str, ...]]:
    """Return the parameter of `forward` that takes the main input, and the other keys it names."""
    keys = {*data.train.others, *data.unusable_keys}
    parameters = _parameters(module) if keys else {}
    if not parameters:
        return "", ()
    unmatched = [name for name, required in parameters.items() if required and name not in keys]
    main = next(name for name in (data.input_key, *unmatched, *parameters) if name in parameters)
    named = tuple(name for name in parameters if name in keys and name != main)
    for key in named:
        if why := data.unusable_keys.get(key):
            raise InputError(f"{data.origin}: the model's forward() names {key}, but {why}")
    return main, named


def accept_named_inputs(module: nn.Module) -> None:
    """Let `module(inputs)` mean `module(**inputs)`, so that one training loop suits any model."""
    module.register_forward_pre_hook(_unpack, with_kwargs=True)


def _unpack(
    module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if len(args) == 1 and isinstance(args[0], dict):
        return (), args[0] | kwargs
    return args, kwargs


def _parameters(module: nn.Module) -> dict[str, bool]:
    """Return whether each named parameter of `forward` is required."""
    try:
        parameters = inspect.signature(module.forward).parameters
    except ValueError:
        # A TorchScript module has no signature.
        return {}
    return {
        name: each.default is each.empty
        for name, each in parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
