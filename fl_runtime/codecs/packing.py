"""A trained model as the bytes that are uploaded: exact tensors, the codec's payload, a CRC-32."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pinchlab.fl_runtime.codecs.loading import make_codec
from pinchlab.fl_runtime.codecs.precision import WIDTH, Precision, narrow, rounded, widen
from pinchlab.fl_runtime.codecs.protocol import BadUpdate, Memory
from pinchlab.fl_runtime.codecs.recipe import Recipe, Route
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.own_code import fault_text
from pinchlab.fl_runtime.strategies.vectors import norm
from pinchlab.fl_runtime.transport import NOT_FINITE, Packed, Weights

_CRC_BYTES = 4
_SPARE_BYTES = 2**20


class _Span(NamedTuple):
    """One tensor's place in the flat vector, and the precision in which it is sent."""

    place: slice
    precision: Precision

    @property
    def size(self) -> int:
        return int(self.place.stop - self.place.start)


class Packing:
    """Turns a trained model into the bytes of an upload and back, as a recipe says."""

    def __init__(self, recipe: Recipe, here: CodecSettings) -> None:
        """`here` is the codec that this host's user named."""
        self.recipe, self._here, self._codec = recipe, here, make_codec(recipe, here)
        self._spans: dict[Route, list[_Span]] = {"frozen": [], "encoded": [], "exact": []}
        self.size = 0
        for shape, precision, route in recipe.tensors:
            place = slice(self.size, self.size + math.prod(shape))
            self._spans[route].append(_Span(place, precision))
            self.size = place.stop
        self._encoded_size = sum(span.size for span in self._spans["encoded"])
        self._exact_bytes = sum(span.size * WIDTH[span.precision] for span in self._spans["exact"])

    @property
    def has_codec(self) -> bool:
        """Whether a codec is in use. If so, `unpack` needs the model that was trained from."""
        return self._codec is not None

    def twin(self) -> "Packing":
        """Return a copy with a codec object of its own, as another host would have."""
        return Packing(self.recipe, self._here)

    def update(self, start: Weights, trained: Weights) -> Weights:
        """Return the change in the encoded tensors, which is what the codec is given."""
        update = rest = np.empty(self._encoded_size, np.float32)
        for span in self._spans["encoded"]:
            # From the model as the client held it: error feedback would pile up its rounding.
            held = rounded(start[span.place], span.precision)
            np.subtract(trained[span.place], held, out=rest[: span.size])
            rest = rest[span.size :]
        return update

    def pack(
        self, start: Weights, trained: Weights, memory: Memory, rng: np.random.Generator
    ) -> Packed:
        """Return the upload for a model that was trained from `start`."""
        if not math.isfinite(norm(trained)):
            raise BadUpdate(NOT_FINITE)
        for place, precision in self._spans["frozen"]:
            if not np.array_equal(trained[place], rounded(start[place], precision)):
                raise BadUpdate(
                    "training changed a frozen parameter, and those are not uploaded; "
                    "build the model with requires_grad on for all that is trained"
                )
        parts = [narrow(trained[place], precision) for place, precision in self._spans["exact"]]
        body = b"".join([*parts, self._encode(start, trained, memory, rng)])
        return np.frombuffer(body + _crc(body), np.uint8)

    def unpack(self, packed: Packed, start: Weights) -> Weights:
        """Return the trained model that an upload stands for. It may still hold NaN."""
        body, crc = packed.data[:-_CRC_BYTES], packed.data[-_CRC_BYTES:]
        if _crc(body) != crc.tobytes():
            raise BadUpdate("its update is damaged: the checksum does not match")
        rest = len(body) - self._exact_bytes
        if rest < 0 or (rest and not self._codec) or rest > self._most_bytes:
            raise BadUpdate(f"its update of {packed.size:,} bytes has the wrong size")
        weights = start.copy()
        for span in self._spans["exact"]:
            length = span.size * WIDTH[span.precision]
            weights[span.place], body = widen(body[:length], span.precision), body[length:]
        with np.errstate(over="ignore", invalid="ignore"):
            update = self._decode(body.tobytes())
            for span in self._spans["encoded"]:
                weights[span.place] += update[: span.size]
                update = update[span.size :]
        return weights

    @property
    def _most_bytes(self) -> int:
        return 8 * self._encoded_size + _SPARE_BYTES

    def _encode(
        self, start: Weights, trained: Weights, memory: Memory, rng: np.random.Generator
    ) -> bytes:
        if not self._codec:
            return b""
        update = self.update(start, trained)
        with self._codec_at_fault("encode"):
            payload = self._codec.encode(update, memory, rng)
            if not isinstance(payload, bytes | bytearray):
                raise BadUpdate(f"it must return bytes, not {type(payload).__name__}")
            if len(payload) > self._most_bytes:
                raise BadUpdate(f"{len(payload):,} bytes is over the limit of {self._most_bytes:,}")
        return payload

    def _decode(self, payload: bytes) -> Weights:
        if not self._codec:
            return np.empty(0, np.float32)
        with self._codec_at_fault("decode"):
            update = np.asarray(self._codec.decode(payload, self._encoded_size))
            if update.shape != (self._encoded_size,) or update.dtype.kind not in "fiu":
                raise BadUpdate(
                    f"it must return {self._encoded_size:,} real numbers in one row, "
                    f"not {update.dtype} of shape {update.shape}"
                )
        return update.astype(np.float32, copy=False)

    @contextmanager
    def _codec_at_fault(self, doing: str) -> Iterator[None]:
        what = f"codec {self._here.name if self.recipe.own else self.recipe.codec}"
        try:
            yield
        except BadUpdate as error:
            raise BadUpdate(f"{what}: {doing}: {error}") from error
        except (Exception, SystemExit) as error:
            raise BadUpdate(fault_text(what, error, doing)) from error


def _crc(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CRC_BYTES, "little")
