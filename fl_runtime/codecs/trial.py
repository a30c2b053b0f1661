"""Packs and unpacks one real update before a run, to learn its size and to find any fault."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pinchlab._errors import InputError, RunError
from pinchlab.fl_runtime.checkpoint import split_arrays
from pinchlab.fl_runtime.codecs.packer import UpdatePacker
from pinchlab.fl_runtime.codecs.packing import Packing
from pinchlab.fl_runtime.codecs.protocol import BadUpdate
from pinchlab.fl_runtime.codecs.recipe import Recipe
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.strategies.vectors import norm
from pinchlab.fl_runtime.transport import Learner, Order, Packed, Trained, Weights


@dataclass(frozen=True)
class CodecTrial:
    """The result of packing one real update: its size, and the packing that the run will use."""

    upload_bytes: int
    memory_bytes: int = 0
    """What each client's codec keeps."""
    packing: Packing | None = None
    """None if an update is the whole model as float32."""
    sample: Packed | None = None

    @classmethod
    def of(cls, codec: CodecSettings, layout: Layout, learner: Learner, order: Order) -> Self:
        start = order.weights
        if Recipe.of(codec, layout, layout.frozen).is_plain:
            return cls(start.nbytes)
        try:
            trained = learner.train(order)
        except RunError as error:
            raise InputError(str(error)) from error
        recipe = Recipe.of(codec, layout, _unmoved(layout, start, trained.weights))
        if recipe.is_plain:
            return cls(start.nbytes)
        packing = Packing(recipe, codec)
        try:
            sample, memory_bytes = _rehearse(packing, order, trained)
        except BadUpdate as error:
            raise InputError(f"a trial task failed before the run: {error}") from error
        return cls(sample.size, memory_bytes, packing, sample)


def _unmoved(layout: Layout, start: Weights, trained: Weights) -> set[str]:
    """Return the frozen parameters that training really left as they were.

    A model may change a parameter without a gradient, as it does a moving average.
    """
    places = {name: layout.places[name] for name in layout.frozen}
    return {name for name, at in places.items() if np.array_equal(start[at], trained[at])}


def _rehearse(packing: Packing, order: Order, trained: Trained) -> tuple[Packed, int]:
    """Pack the same update twice, and check that both decode alike, so that runs repeat.

    Return the packed update, and the bytes of the codec's memory.
    """
    packer, server = UpdatePacker(packing.twin()), packing.twin()
    sample, again = (packer.pack(order, trained).packed for _ in range(2))
    assert sample is not None and again is not None
    if not math.isfinite(norm(first := server.unpack(sample, order.weights))):
        raise BadUpdate("the codec decodes its own payload to NaN or huge values")
    if not np.array_equal(first, server.unpack(again, order.weights)):
        raise BadUpdate(
            "the codec gave two answers to one update: keep its state in `memory`, "
            "not on the object, and draw random numbers from `rng`"
        )
    packer.confirm(order.task)
    try:
        _check_keys(packer.memory)
        arrays = split_arrays(packer.memory)[1]
    except (TypeError, ValueError) as error:
        raise BadUpdate(f"the codec's memory cannot be checkpointed: {error}") from error
    return sample, sum(array.nbytes for array in arrays.values())


def _check_keys(value: object) -> None:
    """Refuse a key that is not text, since a checkpoint's JSON would turn it into text."""
    if isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"its keys must be text, not {odd[0]!r}")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _check_keys(item)
