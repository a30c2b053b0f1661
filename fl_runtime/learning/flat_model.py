"""A torch module seen as one flat vector."""

import numpy as np
import safetensors.torch
import torch
from torch import nn

from pinchlab.fl_runtime.layout import Entry, Layout, Role
from pinchlab.fl_runtime.learning.models import MAX_VALUES
from pinchlab.fl_runtime.transport import Weights

_LARGEST_EXACT_INTEGER = 2**24


class FlatModel:
    """Reads and writes a module's whole state_dict as one vector, with tied tensors once."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        entries: dict[int, Entry] = {}
        for name, tensor in module.state_dict(keep_vars=True).items():
            role = _role(name, tensor)
            dtype = str(tensor.dtype).removeprefix("torch.")
            entries.setdefault(id(tensor), Entry(name, tuple(tensor.shape), dtype, role))
        frozen = (entries.get(id(p)) for p in module.parameters() if not p.requires_grad)
        self.layout = Layout(entries.values(), (entry.name for entry in frozen if entry))
        if self.layout.size > MAX_VALUES:
            raise ValueError(f"it has more than the limit of {MAX_VALUES:,} values")

    def load(self, weights: Weights) -> None:
        # Looked up each time: a forward pass may replace a buffer rather than change it.
        state = self.module.state_dict()
        for name, place in self.layout.places.items():
            # Copied, because torch refuses to wrap a read-only array.
            state[name].copy_(torch.from_numpy(weights[place].copy()).view(state[name].shape))

    def weights(self) -> Weights:
        weights = np.empty(self.layout.size, np.float32)
        flat, state = torch.from_numpy(weights), self.module.state_dict()
        for name, place in self.layout.places.items():
            flat[place].copy_(state[name].reshape(-1))
        return weights

    def serialised(self) -> bytes:
        """Return the model as a safetensors file that `load_state_dict` takes as it is."""
        state = self.module.state_dict()
        return safetensors.torch.save(
            {name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}
        )


def _role(name: str, tensor: object) -> Role:
    if not isinstance(tensor, torch.Tensor) or tensor.is_complex():
        raise TypeError(f"its state_dict entry {name} is not a tensor of real numbers")
    if tensor.is_floating_point():
        if not tensor.isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity; register it with persistent=False")
        return "parameter" if isinstance(tensor, nn.Parameter) else "buffer"
    if (tensor.long().abs() > _LARGEST_EXACT_INTEGER).any():
        raise ValueError(f"{name} holds integers beyond 2^24; register it with persistent=False")
    return "integer"
