"""The built-in models, and a user's own."""

import math
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.data import Dataset
from pinchlab.fl_runtime.learning.readers import Array
from pinchlab.fl_runtime.own_code import call_own
from pinchlab.fl_runtime.settings import ModelSettings

MAX_VALUES = 2**28
_STATISTICS_SAMPLES = 2000


class _Scale(nn.Module):
    """A layer that holds the mean and the standard deviation of some data.

    They are buffers, so hosts with their own data scale it as the server does.
    """

    mean: torch.Tensor
    sd: torch.Tensor

    def __init__(self, values: Array, axes: tuple[int, ...]) -> None:
        super().__init__()
        mean = values.mean(axes, np.float64, keepdims=True)
        sd = values.std(axes, np.float64, keepdims=True)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("sd", torch.tensor(np.where(sd > 0, sd, 1), dtype=torch.float32))


class Standardise(_Scale):
    """Scales inputs to a mean of 0 and a standard deviation of 1."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return (inputs - self.mean) / self.sd


class ToTargetUnits(_Scale):
    """Scales a regression's standardised outputs back to the targets' units."""

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs * self.sd + self.mean


class ChannelsFirst(nn.Module):
    """Gives images the shape (channels, height, width), whichever layout they have."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if images.ndim == 3:
            return images.unsqueeze(1)
        return images.movedim(3, 1) if _channels_last(tuple(images.shape[1:])) else images


def _channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] <= 4 < shape[0]


def build_model(settings: ModelSettings, data: Dataset) -> nn.Module:
    shape = data.train.inputs.shape[1:]
    if not settings.built_in:
        offered = {"input_shape": shape, "classes": data.outputs}
        if data.regression:
            offered["outputs"] = data.outputs
        model = call_own(settings.name, offered, settings.options)
        if not isinstance(model, nn.Module):
            raise TypeError(f"it returned {type(model).__name__}, not a torch.nn.Module")
        return model
    if settings.name == "mlp":
        body = _dense([math.prod(shape), *settings.hidden, data.outputs])
    else:
        body = _cnn(settings.name, shape, data.outputs)
    count = len(data.train.labels)
    inputs = data.train.scaled_inputs(np.arange(0, count, math.ceil(count / _STATISTICS_SAMPLES)))
    standardise = Standardise(inputs, _pooled_axes(shape))
    model = nn.Sequential(OrderedDict(standardise=standardise, layers=nn.Sequential(*body)))
    if data.regression:
        model.add_module("units", ToTargetUnits(data.train.targets.reshape(count, -1), (0,)))
    return model


def check_outputs(outputs: object, data: Dataset) -> tuple[int, ...]:
    """Check a model's outputs for two samples, and return the shape of one sample's."""
    shape = tuple(outputs.shape) if isinstance(outputs, torch.Tensor) else ()
    given = shape if isinstance(outputs, torch.Tensor) else type(outputs).__name__
    if data.regression:
        wanted = (2, *data.train.targets.shape[1:])
        if shape[:1] != (2,) or _squeezed(shape) not in map(_squeezed, [wanted, (2, data.outputs)]):
            raise ValueError(f"for 2 samples it must give values of shape {wanted}, not {given}")
    elif shape != (2, data.classes):
        cause = data.miscount(shape[-1]) if shape else "return the logits alone"
        raise ValueError(
            f"for 2 samples it must give logits of shape (2, {data.classes}), not {given}; "
            + (cause or _advice(shape[-1], data.classes))
        )
    return shape[1:]


def _advice(outputs: int, classes: int) -> str:
    if outputs > classes:
        return "set data.classes if the data lacks some of the model's labels"
    return f"give it one for each label from 0 to {classes - 1}, or set data.task to regression"


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _pooled_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the axes to average over: a table is scaled by column, an image by channel."""
    if len(shape) == 1:
        return (0,)
    if len(shape) == 3:
        return (0, 1, 2) if _channels_last(shape) else (0, 2, 3)
    return tuple(range(len(shape) + 1))


def _dense(widths: list[int]) -> list[nn.Module]:
    if sum(a * b for a, b in pairwise(widths)) > MAX_VALUES:
        raise InputError(f"model: layers of {widths} pass the limit of {MAX_VALUES:,} values")
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return layers[:-1]


def _cnn(name: str, shape: tuple[int, ...], outputs: int) -> list[nn.Module]:
    """The two models of the pinching-antenna paper's section V."""
    if len(shape) not in (2, 3):
        raise InputError(f"model: {name} takes images, and these samples have shape {shape}")
    channels, height, width = ChannelsFirst()(torch.empty(1, *shape)).shape[1:]
    if min(height, width) < 6:
        raise InputError(f"model: {name} needs 6 by 6 pixels or more, not {height} by {width}")
    if name == "cnn_mnist":
        return [
            ChannelsFirst(),
            nn.Conv2d(channels, 32, 3),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            *_dense([64 * ((height - 4) // 2) * ((width - 4) // 2), 128, outputs]),
        ]
    return [
        ChannelsFirst(),
        nn.Conv2d(channels, 64, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(64, 128, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        *_dense([128 * (height // 4) * (width // 4), 256, outputs]),
    ]
