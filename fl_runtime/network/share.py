"""What a server tells remote clients about its run: numbers and built-in names, never a path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import Field

from pinchlab._errors import InputError
from pinchlab._plugins import load_object
from pinchlab._settings import Name, Seed, Settings, validate, with_changes
from pinchlab._words import name_list
from pinchlab.fl_runtime.learning.task import Task, own_learner
from pinchlab.fl_runtime.network.wire import Malformed
from pinchlab.fl_runtime.settings import LOSSES, OPTIMIZERS, TaskSettings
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
        "input_key",
        "target_key",
        "task",
        "band_edges",
    },
    "model": {"name", "hidden"},
    "local": {
        *("steps", "epochs", "batch_size", "learning_rate", "momentum", "weight_decay"),
        *("optimizer", "loss", "options"),
    },
}
# What a client of version 1 does, knowing none of these keys. A run that keeps to it sends none.
_VERSION_1: dict[str, dict[str, Any]] = {
    "data": {"input_key": None, "target_key": None, "task": "classification", "band_edges": None},
    "local": {"optimizer": "sgd", "loss": "cross_entropy", "options": {}},
}
_THIS_VERSION = ("format_version", 2)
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
    own_code: dict[Literal["optimizer", "loss", "train"], Name] = Field(default_factory=dict)
    """The bare name of each function, which a client's user must point at."""
    withheld: tuple[Name, ...] = ()
    """The options that hold text, and so perhaps a path."""


def share_of(
    task: TaskSettings,
    clients: Sequence[str],
    seed: int,
    classes: int | None = None,
    band_edges: Sequence[float] | None = None,
) -> dict[str, Any]:
    """`classes` and `band_edges` let a client with data of its own count labels in the same way."""
    shared = task.model_dump(mode="json", include=_SHARED_KEYS)
    found = {"band_edges": band_edges} if task.data.regression else {"classes": classes}
    data = shared["data"] | {key: shared["data"][key] or value for key, value in found.items()}
    own, options = task.local.own_code, task.local.options
    numbers = {key: value for key, value in options.items() if not _holds_text(value)}
    local = {key: value for key, value in shared["local"].items() if key not in own}
    share = _Share(
        seed=seed,
        clients=tuple(clients),
        shipped_data=not (task.data.path or task.data.loader),
        data=_without(_VERSION_1["data"], data),
        model=shared["model"] if task.model.built_in else None,
        local=_without(_VERSION_1["local"], local | {"options": numbers}),
        own_code={key: _bare(name) for key, name in own.items()},
        withheld=tuple(key for key in options if key not in numbers),
    ).model_dump(mode="json", exclude_defaults=True)
    newer = own or any(share[part].keys() & keys.keys() for part, keys in _VERSION_1.items())
    # Seeing this, a client of version 1 tells its user to upgrade.
    return share | dict([_THIS_VERSION] if newer else [])


def _without(usual: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in given.items() if k not in usual or v not in (usual[k], None)}


def _holds_text(value: Any) -> bool:
    return (
        any(map(_holds_text, value)) if isinstance(value, list) else isinstance(value, str | dict)
    )


def _bare(import_path: str) -> str:
    return import_path.rpartition(":")[2]


@dataclass
class Learners:
    """Makes learners from a server's share and this host's own choices, which win.

    Only the training code that this host names is for the runs that call for it, and no others.
    """

    changes: Mapping[str, Any] = field(default_factory=dict)
    """Dotted keys of TaskSettings."""
    own_data: bool = False
    """Train on all of the data, not on a share of its partition."""

    def __post_init__(self) -> None:
        self.changes = dict(_dotted(self.changes))
        # A slip on this host shows now, not when a server turns up.
        self._own = own = validate(with_changes({}, self.changes), TaskSettings, "command line")
        if own.data.path and not own.data.path.exists():
            raise InputError(f"{own.data.path}: no such file or folder")
        model = None if own.model.built_in else own.model.name
        for code in (own.data.loader, model, *own.local.own_code.values()):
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
        settings = validate(with_changes(given, self._changes_for(share)), TaskSettings, place)
        if self.own_data:
            return cache(lambda client: own_learner(settings, client))
        task = Task(settings, share.clients, share.seed)

        def learner(client: str) -> Learner:
            if client not in share.clients:
                names = name_list(share.clients)
                raise InputError(f"this run has no client named {client!r}; it has {names}")
            return task.learner(client)

        return learner

    def _changes_for(self, share: _Share) -> dict[str, Any]:
        here = self._own.local
        for key, name in share.own_code.items():
            if _bare(here.own_code.get(key, "")) != name:
                raise InputError(
                    f"this run has a local.{key} of its own: give --set local.{key}=FILE.py:{name}"
                )
        if missing := [key for key in share.withheld if key not in here.options]:
            raise InputError(
                f"this run has an option that no server sends, since it holds text: "
                f"give --set local.options.{missing[0]}=VALUE"
            )
        unused = [f"local.{key}" for key in here.own_code if key not in share.own_code]
        if not share.own_code:
            unused.append("local.options")
        return {
            key: value
            for key, value in self.changes.items()
            if ".".join(key.split(".")[:2]) not in unused
        }


def _dotted(changes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """`local: {train: ...}` as `local.train`, so that it leaves the server's other keys alone."""
    for key, value in changes.items():
        if key in ("local", "local.options") and isinstance(value, dict):
            yield from _dotted({f"{key}.{name}": item for name, item in value.items()})
        else:
            yield key, value


def _checked(given: dict[str, Any] | None) -> _Share:
    if given is None:
        # As when `pinchlab doctor` tries the port. A client goes on waiting.
        raise Malformed("it offers no run")
    known = {key: value for key, value in given.items() if (key, value) != _THIS_VERSION}
    share = validate(known, _Share, _PLACE)
    for section, allowed in _SHARED_KEYS.items():
        if forbidden := sorted(set(getattr(share, section) or ()) - allowed):
            raise InputError(f"{_PLACE}: a server may not choose {forbidden[0]!r:.60} in {section}")
    if share.model is not None and share.model.get("name") not in _BUILT_IN_MODELS:
        raise InputError(f"{_PLACE}: a server may name only a built-in model")
    for key, built_in in {"optimizer": OPTIMIZERS, "loss": LOSSES}.items():
        if key in share.local and share.local[key] not in built_in:
            raise InputError(f"{_PLACE}: a server may name only a built-in {key}")
    options = share.local.get("options", {})
    if not isinstance(options, dict) or any(map(_holds_text, options.values())):
        raise InputError(f"{_PLACE}: a server may send only numbers as options")
    return share
