"""liquid-dsp's packet modems, through ctypes. `LIQUID_LIBRARY` names another build to load."""

import ctypes
import os
from ctypes import c_char_p, c_float, c_int, c_uint, c_void_p
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from pinchlab.drivers.modem.frame import REFERENCE_SPACING, Complexes

CARRIERS = (1, 64, 256)
MODULATIONS = ("bpsk", "qpsk", "qam16", "qam32", "qam64", "qam256")
BLOCK_CODES = ("none", "secded7264", "g2412")
LIBFEC_CODES = ("v29", "v29p23", "v29p34", "v29p56", "rs8")
PACKET_BYTES = (260, 1050, 4200)
_DATA, _PILOT = 2, 1


class _Statistics(ctypes.Structure):
    _fields_ = (("levels", c_float * 3), ("symbols", c_void_p), ("counts", c_uint * 6))


_Callback = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_uint, c_int, _Statistics, c_void_p)


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.environ.get("LIQUID_LIBRARY", "libliquid.so.1"))
    loaded.liquid_libversion.restype = c_char_p
    for kind, end in product(("flexframe", "ofdmflexframe"), ("gen", "sync")):
        getattr(loaded, f"{kind}{end}_create").restype = c_void_p
    return loaded


def codes() -> tuple[str, ...]:
    """Its best codes need libfec, which conda-forge's build has and Debian's lacks."""
    return BLOCK_CODES + LIBFEC_CODES * hasattr(library(), "create_viterbi27")


@dataclass(frozen=True)
class Liquid:
    carriers: int
    """One is `flexframe`, and more is `ofdmflexframe`."""
    modulation: str
    code: str
    packet_bytes: int
    most_packets = 1

    @property
    def name(self) -> str:
        return f"{self.carriers}, {self.modulation}, {self.code}, {self.packet_bytes}"

    def modulate(self, packets: list[bytes]) -> Complexes:
        [packet] = packets
        sender = self._create("gen", _properties(self.modulation, self.code))
        self._call("gen_assemble", sender, None, packet, len(packet))
        write = "gen_write" if self.carriers > 1 else "gen_write_samples"
        parts, ended = [], 0
        while not ended:
            parts.append(np.zeros(64, np.complex64))
            ended = self._call(write, sender, c_void_p(parts[-1].ctypes.data), len(parts[-1]))
        self._call("gen_destroy", sender)
        return np.trim_zeros(np.concatenate(parts), "b")

    def receive(self, samples: Complexes, offset: float) -> list[bytes | None]:
        """It is told the carrier offset, since its OFDM finds one only within a carrier."""
        heard: list[bytes | None] = []

        def arrived(_: int, __: int, payload: int, size: int, valid: int, *___: object) -> int:
            heard.append(ctypes.string_at(payload, size) if valid else None)
            return 0

        callback = _Callback(arrived)
        receiver = self._create("sync", callback, None)
        self._call("sync_decode_header_soft", receiver, 1)
        self._call("sync_decode_payload_soft", receiver, 1)
        if offset:
            samples = samples * np.exp(-2j * np.pi * offset * np.arange(len(samples)))
        tuned = np.ascontiguousarray(samples, np.complex64)
        self._call("sync_execute", receiver, c_void_p(tuned.ctypes.data), len(tuned))
        self._call("sync_destroy", receiver)
        return heard

    def _create(self, end: str, *arguments: object) -> c_void_p:
        layout = (self.carriers, self.carriers // 16, 0, _allocation(self.carriers))
        if self.carriers > 1:
            arguments = (*layout, *arguments)
        made = c_void_p(self._call(f"{end}_create", *arguments))
        self._call(f"{end}_set_header_len", made, 0)
        return made

    def _call(self, name: str, *arguments: object) -> int:
        kind = "ofdmflexframe" if self.carriers > 1 else "flexframe"
        return int(getattr(library(), kind + name)(*arguments))


def every_scheme() -> list[Liquid]:
    return [Liquid(*each) for each in product(CARRIERS, MODULATIONS, codes(), PACKET_BYTES)]


def _properties(modulation: str, code: str) -> "ctypes.Array[c_uint]":
    return (c_uint * 4)(
        library().liquid_getopt_str2crc(b"crc32"),
        library().liquid_getopt_str2fec(b"none"),
        library().liquid_getopt_str2fec(code.encode()),
        library().liquid_getopt_str2mod(modulation.encode()),
    )


def _allocation(carriers: int) -> bytes:
    """The same share of the band, and of pilots, as in our modem."""
    half = carriers * 13 // 32
    used, kinds = np.r_[-half:0, 1 : half + 1], np.zeros(carriers, np.uint8)
    kinds[used] = _DATA
    kinds[used[REFERENCE_SPACING // 2 :: REFERENCE_SPACING]] = _PILOT
    return kinds.tobytes()
