"""Local SGD and testing, on one model that all the clients of a process take turns to use."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from pinchlab._errors import InputError, PinchlabError, RunError
from pinchlab.fl_runtime.learning.data import Dataset, Indices, Samples
from pinchlab.fl_runtime.learning.flat_model import FlatModel
from pinchlab.fl_runtime.learning.models import build_model
from pinchlab.fl_runtime.own_code import blaming
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.settings import DEFAULT_STEPS, LocalSettings, TaskSettings
from pinchlab.fl_runtime.transport import Order, Trained, Weights

_TEST_BATCH = 250
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
# Torch's random generator and thread count belong to the whole process.
_TORCH_LOCK = threading.Lock()


class Trainer:
    def __init__(self, settings: TaskSettings, data: Dataset, seed: int) -> None:
        self._local, self._name, self._data = settings.local, settings.model.name, data
        self._device = _device(settings.local.device)
        with self._turn(int(stream(seed, Purpose.MODEL).integers(2**32)), InputError):
            self._module = build_model(settings.model, data).to(self._device)
            self._parameters = [p for p in self._module.parameters() if p.requires_grad]
            if not self._parameters:
                raise ValueError("it has no parameter to train")
            self._check_output()
            self._flat = FlatModel(self._module)
            self.initial_weights = self._flat.weights()
        self.initial_weights.flags.writeable = False
        self.layout = self._flat.layout

    def train(self, rows: Indices, order: Order) -> Trained:
        with self._turn(order.seed):
            self._flat.load(order.weights)
            loss = self._predict(self._data.train, rows)[1] if order.measure else None
            velocities: dict[int, torch.Tensor] = {}
            norms = []
            self._module.train()
            for batch in batches(rows, self._local, np.random.default_rng(order.seed)):
                gradients = self._gradients(batch)
                if order.measure:
                    norms.append(math.hypot(*(float(g.norm()) for g in gradients if g is not None)))
                self._descend(gradients, velocities)
            return Trained(self._flat.weights(), loss, max(norms, default=None))

    def test(self, samples: Samples, weights: Weights) -> tuple[Indices, float]:
        """The predicted labels and the mean loss."""
        with self._turn(0):
            self._flat.load(weights)
            return self._predict(samples, np.arange(len(samples.labels)))

    def serialised(self, weights: Weights) -> bytes:
        with self._turn(0):
            self._flat.load(weights)
            return self._flat.serialised()

    @contextmanager
    def _turn(self, seed: int, failure: type[PinchlabError] = RunError) -> Iterator[None]:
        """Seeded, and leaving the caller's own use of torch as it was."""
        gpus = [self._device] if self._device.type == "cuda" else []
        with _TORCH_LOCK, torch.random.fork_rng(gpus), blaming(f"model {self._name}", failure):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(seed)
            # Sums round differently on another number of threads.
            threads = torch.get_num_threads()
            torch.set_num_threads(self._local.threads)
            try:
                yield
            finally:
                torch.set_num_threads(threads)

    def _forward(self, samples: Samples, rows: Indices) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, labels = (torch.from_numpy(part).to(self._device) for part in samples.batch(rows))
        if inputs.is_floating_point():
            inputs = inputs.to(self._parameters[0].dtype)
        return self._module(inputs), labels

    @torch.no_grad()
    def _check_output(self) -> None:
        """This first pass also gives lazy layers their shapes."""
        self._module.eval()
        logits, _ = self._forward(self._data.train, np.zeros(2, np.int64))
        shape = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        if shape != (2, self._data.classes):
            raise ValueError(
                f"for 2 samples it must give logits of shape (2, {self._data.classes}), not "
                f"{shape}; set data.classes if the data lacks some of the model's labels"
            )

    @torch.no_grad()
    def _predict(self, samples: Samples, rows: Indices) -> tuple[Indices, float]:
        self._module.eval()
        predicted, loss = [], 0.0
        for start in range(0, len(rows), _TEST_BATCH):
            logits, labels = self._forward(samples, rows[start : start + _TEST_BATCH])
            loss += float(cross_entropy(logits, labels, reduction="sum"))
            predicted.append(logits.argmax(1).cpu().numpy())
        return np.concatenate(predicted), loss / len(rows)

    @torch.enable_grad()
    def _gradients(self, batch: Indices) -> tuple[torch.Tensor | None, ...]:
        # One sample has no batch statistics, so BatchNorm falls back on its running ones.
        layers = self._module.modules() if len(batch) == 1 else ()
        paused = [layer for layer in layers if isinstance(layer, _BATCH_NORMS) and layer.training]
        for layer in paused:
            layer.eval()
        loss = cross_entropy(*self._forward(self._data.train, batch))
        for layer in paused:
            layer.train()
        return torch.autograd.grad(loss, self._parameters, allow_unused=True)

    @torch.no_grad()
    def _descend(
        self, gradients: tuple[torch.Tensor | None, ...], velocities: dict[int, torch.Tensor]
    ) -> None:
        """torch.optim.SGD's rule. Using that class would import the compiler, for seconds."""
        local = self._local
        for index, (parameter, step) in enumerate(zip(self._parameters, gradients, strict=True)):
            if step is None:
                continue
            if local.weight_decay:
                step = step.add(parameter, alpha=local.weight_decay)
            if local.momentum:
                if index in velocities:
                    step = step + local.momentum * velocities[index]
                velocities[index] = step
            parameter.add_(step, alpha=-local.learning_rate)


def batches(rows: Indices, local: LocalSettings, rng: np.random.Generator) -> Iterator[Indices]:
    """An epoch sees every sample once. Counted steps all take a full batch, if there is one."""
    size = min(local.batch_size, len(rows))
    end = len(rows) if local.epochs else len(rows) - size + 1
    starts = range(0, end, size)
    passes = (rng.permutation(rows) for _ in count())
    endless = (shuffled[start : start + size] for shuffled in passes for start in starts)
    steps = local.epochs * len(starts) if local.epochs else local.steps or DEFAULT_STEPS
    return islice(endless, steps)


def _device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device(name)
    index = int(name.partition(":")[2] or 0)
    if index >= (found := torch.cuda.device_count()):
        raise InputError(
            f"local.device is {name}, but torch {torch.__version__} finds {found} CUDA devices here"
        )
    return torch.device("cuda", index)
