"""What a codec is given and what it returns. Codecs do no I/O."""

from abc import abstractmethod
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pinchlab.fl_runtime.transport import Weights

Memory = dict[str, Any]
"""What one client keeps between tasks: JSON's own values, with NumPy arrays anywhere among them."""


@runtime_checkable
class Codec(Protocol):
    """Compresses an update: the change in the trainable parameters, as one float32 vector."""

    @abstractmethod
    def encode(self, update: Weights, memory: Memory, rng: np.random.Generator) -> bytes:
        """Return an update's payload. This runs on the client.

        Changes to `memory` last only if the server uses this update.
        """

    @abstractmethod
    def decode(self, payload: bytes, size: int) -> Weights:
        """Return a payload's `size` values. This runs on the server; an error fails one task."""


class BadUpdate(ValueError):
    """An update cannot be sent, or cannot be read. Its task fails, and the run goes on."""
