"""What passes between a federation and its clients, over ZeroMQ or on the virtual clock."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pinchlab._clock import Clock

Weights = NDArray[np.float32]
"""A whole state_dict as one flat vector. Never changed once it is shared: sends are zero-copy."""
Packed = NDArray[np.uint8]
"""An update as it is uploaded, unless that is the whole model as float32."""

NO_WEIGHTS: Weights = np.empty(0, np.float32)
NOT_FINITE = "its update holds NaN or huge values (is learning_rate too high?)"


@dataclass(frozen=True)
class Order:
    """Train from these weights. A newer order to the same client supersedes an older one."""

    client: str
    task: int
    """Unique within a run."""
    weights: Weights
    seed: int
    """Fixes the batches and any dropout."""
    compute_s: float = 0.0
    """A real client pads its training to this; the virtual clock charges exactly this."""
    measure: bool = False
    """Also report the loss at `weights` and the largest gradient norm."""
    held: bool = False
    """Keep the update until it is released."""


@dataclass(frozen=True)
class Trained:
    weights: Weights
    loss: float | None = None
    gradient_norm: float | None = None
    packed: Packed | None = None
    """In place of the weights, from the client until the dispatcher unpacks it."""
    update_norm: float | None = None
    """Of the change in the parameters before a codec blurred it, if the order was to measure."""

    @property
    def bits(self) -> int:
        return 8 * (self.weights if self.packed is None else self.packed).nbytes


class Learner(Protocol):
    """One client's data and local training."""

    @property
    def label_counts(self) -> tuple[int, ...]: ...

    @property
    def layout_digest(self) -> str:
        """Equal for two models exactly when their tensors' names, shapes and types are."""

    def train(self, order: Order) -> Trained: ...


@dataclass(frozen=True)
class Joined:
    """A client is ready for orders, for the first time or again. It holds no earlier order."""

    client: str
    label_counts: tuple[int, ...]
    on_trial: bool = False
    """Its link drove it away, and may have mended since."""


@dataclass(frozen=True)
class Left:
    """A client is gone, and its order with it."""

    client: str
    reason: str


@dataclass(frozen=True)
class Passage:
    """How an update crossed the radio."""

    signal_s: float
    """The length of its bursts, retries included."""
    grants: int
    packets: int
    retries: int
    """Those of the packets that were lost."""
    heard_db: float | None
    """The mean SNR of its bursts, in the link's bandwidth."""
    scheme: str
    """That of its last grant."""


@dataclass(frozen=True)
class Arrival:
    """The answer to a client's current order: delivered once, at the right length."""

    client: str
    task: int
    result: Trained
    compute_s: float
    """Training, with its padding."""
    upload_s: float
    """The rest of the time from dispatch to arrival."""
    air_s: float = 0.0
    """The part of that in which it held the band."""
    bits: int = 0
    passage: Passage | None = None


@dataclass(frozen=True)
class Refused:
    """A message was thrown away. With `task` set, that order has failed and its client is idle."""

    client: str | None
    reason: str
    task: int | None = None
    may_pass: bool = False
    """The cause lies in the link, so a client that it drives away is tried again later."""


@dataclass(frozen=True)
class Notice:
    """A warning for the user, such as a LAN slower than the paced rate."""

    message: str


Message = Joined | Left | Arrival | Refused | Notice


AdvanceLinks = Callable[[], float]
"""Brings whatever sets the links' rates up to the clock, and says when they next change."""


def constant_links() -> float:
    """The `AdvanceLinks` of links that never change."""
    return math.inf


class Transport(Protocol):
    """Carries orders to the clients, and their messages back.

    The defaults suit real clients, whose time passes by itself and cannot be saved.
    """

    clock: Clock

    def send(self, order: Order) -> None:
        """Never blocks. An order to a client that has just gone is followed by its `Left`."""

    def receive(self, until_s: float) -> Message | None:
        """The next message, or None once the clock reaches `until_s`."""

    def first_task(self) -> int:
        """Real clients can outlive a server, and answer its orders to the next one."""
        return secrets.randbits(48)

    def release(self, client: str) -> None:
        """This client's held update may be sent, as soon as there is one."""

    def withdraw(self, client: str) -> None:
        """Nobody waits for this client's update any more."""

    def confirm(self, client: str, task: int) -> None:
        """The strategy has this update for good, so the client's codec may count it as sent."""

    def elapse(self, seconds: float) -> None:
        """Lets this time pass with nobody listening, and takes up the links' present rates."""

    def state(self) -> dict[str, Any] | None:
        """The orders under way, if they can be taken up again."""
        return None

    def restore(self, state: dict[str, Any]) -> None:
        """Takes what `state` gave."""
        return

    def codec_state(self) -> dict[str, Any] | None:
        """Return what a checkpoint needs of the clients' codecs, unless `state` holds that."""
        return None

    def restore_codec_state(self, state: dict[str, Any]) -> None:
        """Takes what `codec_state` gave."""
        return
