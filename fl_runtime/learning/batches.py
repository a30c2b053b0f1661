"""A task's batches, as a training loop meets them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import torch
from torch import nn

from pinchlab.fl_runtime.learning.data import Indices
from pinchlab.fl_runtime.learning.named_inputs import NamedInputs
from pinchlab.fl_runtime.settings import DEFAULT_STEPS, LocalSettings

Batch = tuple[torch.Tensor | NamedInputs, torch.Tensor]
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@dataclass(frozen=True)
class Batches:
    """The (inputs, targets) batches of one task. Each pass over them is shuffled afresh."""

    rows: Indices
    local: LocalSettings
    rng: np.random.Generator
    module: nn.Module
    fetch: Callable[[Indices], Batch]

    def __len__(self) -> int:
        return _steps(len(self.rows), self.local)

    def __iter__(self) -> Iterator[Batch]:
        for rows in batches(self.rows, self.local, self.rng):
            with _fit_for(len(rows), self.module):
                yield self.fetch(rows)


def batches(rows: Indices, local: LocalSettings, rng: np.random.Generator) -> Iterator[Indices]:
    """Yield the rows of each batch of a task.

    An epoch sees every sample once. With `steps`, every batch is full if there are enough rows.
    """
    size = min(local.batch_size, len(rows))
    starts = range(0, len(rows) if local.epochs else len(rows) - size + 1, size)
    passes = (rng.permutation(rows) for _ in count())
    endless = (shuffled[start : start + size] for shuffled in passes for start in starts)
    return islice(endless, _steps(len(rows), local))


def _steps(samples: int, local: LocalSettings) -> int:
    if local.epochs:
        return local.epochs * len(range(0, samples, local.batch_size))
    return local.steps or DEFAULT_STEPS


@contextmanager
def _fit_for(samples: int, module: nn.Module) -> Iterator[None]:
    """Make BatchNorm use its running statistics for a batch of one, which has none."""
    layers = module.modules() if samples == 1 else ()
    paused = [layer for layer in layers if isinstance(layer, _BATCH_NORMS) and layer.training]
    for layer in paused:
        layer.eval()
    yield
    for layer in paused:
        layer.train()
