"""How a run's updates are to be packed. A server offers this, so it holds no path and no code."""

import hashlib
import json
from collections.abc import Collection
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from pinchlab._plugins import source_digest
from pinchlab.fl_runtime.codecs.precision import Precision
from pinchlab.fl_runtime.codecs.settings import CodecSettings, Tuning
from pinchlab.fl_runtime.layout import Entry, Layout

Route = Literal["frozen", "encoded", "exact"]
"""How a tensor is uploaded: not at all, through the codec, or as the values themselves."""
_HALVES: dict[str, Precision] = {"float16": "float16", "bfloat16": "bfloat16"}


class Tensor(NamedTuple):
    """How one tensor of the model is uploaded."""

    shape: tuple[Annotated[int, Field(ge=0)], ...]
    precision: Precision
    route: Route


class Recipe(Tuning):
    """A run's codec, and how each tensor of its model is uploaded."""

    codec: Literal["none", "quantize", "top_k", "own"]
    own: str = Field("", pattern=r"^[\w ]*$", max_length=200)
    """The signature of a codec of the user's own."""
    code: str = Field("", max_length=64)
    """The digest of that codec's files."""
    tensors: tuple[Tensor, ...]
    """In the order of the flat vector."""

    @classmethod
    def of(cls, codec: CodecSettings, layout: Layout, frozen: Collection[str]) -> Self:
        def route(entry: Entry) -> Route:
            if entry.name in frozen:
                return "frozen"
            # A lossy codec could make a variance negative, or a counter a fraction.
            return "encoded" if entry.role == "parameter" and codec.name != "none" else "exact"

        tensors = [(e.shape, _HALVES.get(e.dtype, "float32"), route(e)) for e in layout.entries]
        named = {"codec": "own", "own": signature(codec)} if codec.is_own else {"codec": codec.name}
        named["code"] = source_digest(codec.name)
        tuning = codec.model_dump(include=set(Tuning.model_fields))
        return cls.model_validate(named | tuning | {"tensors": tensors})

    @property
    def is_plain(self) -> bool:
        """Whether an update is the whole model as float32."""
        return all((each.precision, each.route) == ("float32", "exact") for each in self.tensors)

    @property
    def digest(self) -> str:
        """Identifies the recipe in a checkpoint. A codec's file may be mended before a resume."""
        return _digest(self.model_dump(mode="json", exclude={"code"}))


def signature(codec: CodecSettings) -> str:
    """Return a user's codec's class name, and a digest of its options."""
    return f"{codec.name.rpartition(':')[2]} {_digest(codec.options)}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
