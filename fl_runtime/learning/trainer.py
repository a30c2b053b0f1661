"""Training and testing, on one model that all the clients of a process take turns to use."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from pinchlab._errors import InputError, PinchlabError, RunError
from pinchlab._plugins import load_object
from pinchlab.fl_runtime.learning.batches import Batch, Batches
from pinchlab.fl_runtime.learning.data import Dataset, Indices, Samples
from pinchlab.fl_runtime.learning.flat_model import FlatModel
from pinchlab.fl_runtime.learning.models import build_model, check_outputs
from pinchlab.fl_runtime.learning.readers import Array
from pinchlab.fl_runtime.learning.routine import Routine
from pinchlab.fl_runtime.own_code import blaming
from pinchlab.fl_runtime.seeds import Purpose, stream
from pinchlab.fl_runtime.settings import LocalSettings, TaskSettings
from pinchlab.fl_runtime.transport import Order, Trained, Weights

_TEST_BATCH = 250
# A graph that is wrongly kept from one step fails only at the next.
_REHEARSED_STEPS = 2
# Torch's random generator and thread count belong to the whole process.
_TORCH_LOCK = threading.Lock()


class Trainer:
    def __init__(self, settings: TaskSettings, data: Dataset, seed: int) -> None:
        self._local, self._name, self._data = settings.local, settings.model.name, data
        self._device, self._metrics = _device(settings.local.device), settings.metrics
        with self._turn(int(stream(seed, Purpose.MODEL).integers(2**32)), InputError):
            self._module = build_model(settings.model, data).to(self._device)
            self._parameters = [p for p in self._module.parameters() if p.requires_grad]
            if not self._parameters:
                raise ValueError("it has no parameter to train")
            self._output_shape = self._first_pass()
            self._flat = FlatModel(self._module)
            self.initial_weights = self._flat.weights()
            self._routine = Routine(settings.local, data.regression, self._device)
        self.initial_weights.flags.writeable = False
        self.layout = self._flat.layout
        halves = any(parameter.dtype == torch.float16 for parameter in self._parameters)
        if halves and settings.local.optimizer in ("adam", "adamw"):
            raise InputError(
                f"local.optimizer: {settings.local.optimizer}'s squared gradients round to 0 in "
                "float16; keep the parameters that are trained in bfloat16 or float32, or use sgd"
            )

    def train(self, rows: Indices, order: Order) -> Trained:
        with self._turn(order.seed):
            self._flat.load(order.weights)
            loss = self._training_loss(rows) if order.measure else None
            norm = self._descend(rows, order, self._local)
            return Trained(self._flat.weights(), loss, norm)

    def rehearse(self, shares: Mapping[str, Indices]) -> None:
        """A few steps, or a whole task if the user's own code decides what becomes of them."""
        local, name = self._local, self._local.train or self._local.own_code.get("optimizer")
        if not name:
            local = local.model_copy(update={"epochs": None, "steps": _REHEARSED_STEPS})
        for client, rows in shares.items():
            with self._turn(0):
                self._flat.load(self.initial_weights)
                self._descend(rows, Order(client, 0, self.initial_weights, 0), local)
                if not name or self._has_moved():
                    return
        raise InputError(f"{name} left the model as it was; it must train the one that it is given")

    def test(self, samples: Samples, weights: Weights) -> tuple[Array, dict[str, float]]:
        """The predicted labels or values, and the mean loss with the user's own metrics."""
        with self._turn(0), torch.no_grad():
            self._flat.load(weights)
            loss, predicted, kept = 0.0, [], []
            for outputs, targets in self._passes(samples, np.arange(len(samples.labels))):
                loss += self._routine.loss.total(outputs, targets)
                best = outputs.double() if self._data.regression else outputs.argmax(1)
                predicted.append(best.cpu().numpy())
                if self._metrics:
                    kept.append((_at_least_single(outputs).cpu(), targets.cpu()))
            own = {name: _own_metric(name, code, kept) for name, code in self._metrics.items()}
            return np.concatenate(predicted), {"loss": loss / len(samples.labels)} | own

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

    def _inputs(self, inputs: Array) -> torch.Tensor:
        tensor = torch.from_numpy(inputs).to(self._device)
        return tensor.to(self._parameters[0].dtype) if tensor.is_floating_point() else tensor

    def _batch(self, samples: Samples, rows: Indices) -> Batch:
        inputs, values = samples.batch(rows)
        targets = torch.from_numpy(values).to(self._device)
        if self._data.regression:
            # Shaped as the outputs are: (n,) against (n, 1) would broadcast, and learn the mean.
            dtype = torch.promote_types(self._parameters[0].dtype, targets.dtype)
            targets = targets.reshape(len(rows), *self._output_shape).to(dtype)
        return self._inputs(inputs), targets

    @torch.no_grad()
    def _first_pass(self) -> tuple[int, ...]:
        """The shape of a sample's outputs. This pass also gives lazy layers their shapes."""
        self._module.eval()
        inputs, _ = self._data.train.batch(np.zeros(2, np.int64))
        return check_outputs(self._module(self._inputs(inputs)), self._data)

    def _passes(self, samples: Samples, rows: Indices) -> Iterator[tuple[Any, torch.Tensor]]:
        self._module.eval()
        for start in range(0, len(rows), _TEST_BATCH):
            inputs, targets = self._batch(samples, rows[start : start + _TEST_BATCH])
            outputs = self._module(inputs)
            # A model that ends in squeeze() drops the axis of a batch of one.
            yield outputs.reshape(len(targets), *self._output_shape), targets

    @torch.no_grad()
    def _training_loss(self, rows: Indices) -> float:
        loss, total = self._routine.loss.for_training(self._module), 0.0
        for outputs, targets in self._passes(self._data.train, rows):
            total += loss.total(outputs, targets)
        return total / len(rows)

    @torch.enable_grad()
    def _descend(self, rows: Indices, order: Order, local: LocalSettings) -> float | None:
        """Returns the largest gradient norm, if the order asks for it."""
        rng, fetch = np.random.default_rng(order.seed), partial(self._batch, self._data.train)
        batches = Batches(rows, local, rng, self._module, fetch)
        # Nothing that the last client's loop left behind may reach this one's.
        self._module.train()
        self._module.zero_grad()
        for parameter in self._parameters:
            parameter.requires_grad_()
        with _gradient_norms(self._parameters if order.measure else ()) as norms:
            self._routine.run(self._module, self._parameters, batches, order.client)
        return max(norms) if order.measure else None

    def _has_moved(self) -> bool:
        moved = self._flat.weights() != self.initial_weights
        return bool(moved[self.layout.parameters].any())


@contextmanager
def _gradient_norms(parameters: Sequence[nn.Parameter]) -> Iterator[list[float]]:
    """The norm of each backward pass, whichever loop makes it. Whole once the block is left."""
    norms: list[float] = []
    seen: dict[int, float] = {}

    def close_pass() -> None:
        norms.append(math.hypot(*(seen.pop(index) for index in sorted(seen))))

    def note(index: int, gradient: torch.Tensor) -> None:
        if index in seen:
            close_pass()
        seen[index] = float(gradient.detach().norm())

    hooks = [p.register_hook(partial(note, index)) for index, p in enumerate(parameters)]
    try:
        yield norms
    finally:
        for hook in hooks:
            hook.remove()
    close_pass()


def _own_metric(name: str, code: str, batches: Sequence[Batch]) -> float:
    with blaming(f"metrics.{name} {code}", RunError):
        return float(load_object(code)(*map(torch.cat, zip(*batches, strict=True))))


def _at_least_single(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device(name)
    index = int(name.partition(":")[2] or 0)
    if index >= (found := torch.cuda.device_count()):
        raise InputError(
            f"local.device is {name}, but torch {torch.__version__} finds {found} CUDA devices here"
        )
    return torch.device("cuda", index)
