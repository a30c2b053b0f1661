"""Packings of the toy model, and codecs as a user would write them."""

import zlib

import numpy as np

import pinchlab
from pinchlab.fl_runtime.codecs.packing import Packing
from pinchlab.fl_runtime.codecs.recipe import Recipe
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from tests.fl_runtime.toys import LAYOUT


class Signs(pinchlab.Codec):
    """One bit a value, with error feedback that changes its memory in place."""

    def __init__(self, gain=1.0):
        self.gain = gain

    def encode(self, update, memory, rng):
        owed = memory.setdefault("owed", np.zeros_like(update))
        owed += update
        payload = np.abs(owed).mean().tobytes() + np.packbits(owed > 0).tobytes()
        owed -= self.decode(payload, update.size)
        return payload

    def decode(self, payload, size):
        signs = np.unpackbits(np.frombuffer(payload[4:], np.uint8), count=size) * 2.0 - 1
        return self.gain * np.frombuffer(payload[:4], np.float32) * signs


class Growing(pinchlab.Codec):
    """Lossless, and longer each time that a client's update is used."""

    def encode(self, update, memory, rng):
        memory["sent"] = memory.get("sent", 0) + 1
        return update.tobytes() * min(memory["sent"], 2) + bytes(memory["sent"])

    def decode(self, payload, size):
        return np.frombuffer(payload, np.float32, size)


def own(name, **options):
    return {"name": f"{__name__}:{name}", "options": options}


CODECS = [
    {"name": "quantize", "bits": 4},
    {"name": "top_k", "fraction": 0.4},
    own("Signs"),
    own("Growing"),
]


def name_of(settings):
    return settings["name"].rpartition(":")[2]


def packing_of(codec, layout=LAYOUT):
    settings = CodecSettings(**codec)
    return Packing(Recipe.of(settings, layout, layout.frozen), settings)


def sealed(body):
    """With a true checksum, as a faulty client would send it."""
    return np.frombuffer(body + zlib.crc32(body).to_bytes(4, "little"), np.uint8)
