"""What a server tells remote clients about its run: numbers and built-in names, never a path."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import Field

from pinchlab._errors import InputError
from pinchlab._plugins import load_object
from pinchlab._settings import Name, Seed, Settings, validate, with_changes
from pinchlab._words import name_list
from pinchlab.fl_runtime.learning.task import Task, own_learner
from pinchlab.fl_runtime.network.wire import Malformed
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Learner

# Listed one by one, so that a key added to the settings is never a server's to choose by default.
_SHARED_KEYS = {
    "data": {
        "classes",
        "partition",
        "alpha",
        "samples_per_client",
        "rare_labels",
        "rare_holders",
        "common_holders",
        "rare_clients",
        "misreport",
    },
    "model": {"name", "hidden"},
    "local": {"steps", "epochs", "batch_size", "learning_rate", "momentum", "weight_decay"},
}
_BUILT_IN_MODELS = ("mlp", "cnn_mnist", "cnn_cifar")
_PLACE = "the server's settings"


class _Share(Settings):
    seed: Seed
    clients: tuple[Name, ...] = Field(min_length=1)
    shipped_data: bool
    data: dict[str, Any]
    model: dict[str, Any] | None
    """None if the run trains a model of the user's own."""
    local: dict[str, Any]


def share_of(
    task: TaskSettings, clients: Sequence[str], seed: int, classes: int | None = None
) -> dict[str, Any]:
    """`classes` lets a client whose own data lacks the last label build the same model."""
    shared = task.model_dump(mode="json", include=_SHARED_KEYS)
    return _Share(
        seed=seed,
        clients=tuple(clients),
        shipped_data=not (task.data.path or task.data.loader),
        data=shared["data"] | {"classes": task.data.classes or classes},
        model=shared["model"] if task.model.built_in else None,
        local=shared["local"],
    ).model_dump(mode="json")


@dataclass
class Learners:
    """Makes learners from a server's share and this host's own choices, which always win."""

    changes: Mapping[str, Any] = field(default_factory=dict)
    """Dotted keys of TaskSettings."""
    own_data: bool = False
    """Train on all of the data, not on a share of its partition."""

    def __post_init__(self) -> None:
        # A slip on this host shows now, not when a server turns up.
        self._own = own = validate(with_changes({}, self.changes), TaskSettings, "command line")
        if own.data.path and not own.data.path.exists():
            raise InputError(f"{own.data.path}: no such file or folder")
        for code in (own.data.loader, None if own.model.built_in else own.model.name):
            if code:
                load_object(code)
        self._share: dict[str, Any] | None = None
        self._learner: Callable[[str], Learner] | None = None

    def __call__(self, client: str, share: dict[str, Any] | None) -> Learner:
        if self._learner is None or share != self._share:
            self._learner, self._share = self._follow(_checked(share)), share
        return self._learner(client)

    def _follow(self, share: _Share) -> Callable[[str], Learner]:
        if not (share.shipped_data or self._own.data.path or self._own.data.loader):
            raise InputError("this run has data of its own: give --data (a copy) or --own-data")
        if share.model is None and "model.name" not in self.changes:
            raise InputError("this run has a model of its own: give --model FILE.py:NAME")
        given = {"data": share.data, "model": share.model or {}, "local": share.local}
        place = f"{_PLACE} with this command line" if self.changes else _PLACE
        settings = validate(with_changes(given, self.changes), TaskSettings, place)
        if self.own_data:
            return cache(lambda client: own_learner(settings, client))
        task = Task(settings, share.clients, share.seed)

        def learner(client: str) -> Learner:
            if client not in share.clients:
                names = name_list(share.clients)
                raise InputError(f"this run has no client named {client!r}; it has {names}")
            return task.learner(client)

        return learner


def _checked(given: dict[str, Any] | None) -> _Share:
    if given is None:
        # As when `pinchlab doctor` tries the port. A client goes on waiting.
        raise Malformed("it offers no run")
    share = validate(given, _Share, _PLACE)
    for section, allowed in _SHARED_KEYS.items():
        if forbidden := sorted(set(getattr(share, section) or ()) - allowed):
            raise InputError(f"{_PLACE}: a server may not choose {forbidden[0]!r:.60} in {section}")
    if share.model is not None and share.model.get("name") not in _BUILT_IN_MODELS:
        raise InputError(f"{_PLACE}: a server may name only a built-in model")
    return share
