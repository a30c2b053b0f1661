"""scikit-rf's driver, over a pseudo-terminal to a stand-in for the firmware's registers."""

import os
import pty
import struct
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np
import pytest

from pinchlab import HardwareError
from tests.drivers.instruments.support import levels, opened

ASKED = {"a": "S21", "b": "S11"}
V2, PLUS4, LITE = {0xF2: 2, 0xF3: 1}, {0xF2: 4, 0xF3: 1}, {0xF2: 2, 0xF3: 2}


@contextmanager
def nanovna(model):
    """Give the address and the registers of a device that, like the real one, takes any band."""
    ours, theirs = pty.openpty()
    registers = {0xF0: 2} | model

    def firmware():
        with suppress(OSError), os.fdopen(ours, "rb") as port:
            while code := port.read(1):
                if code == b"\x10":
                    os.write(ours, bytes([registers[port.read(1)[0]]]))
                elif code == b"\x18":
                    for point in range(port.read(2)[1]):
                        waves = 1000, 0, 500, 0, 0, 10 * (1 + point % 2)
                        os.write(ours, struct.pack("<6iH6x", *waves, point))
                elif code != b"\x00":
                    at = port.read(1)[0]
                    registers[at] = int.from_bytes(port.read(2 ** (code[0] - 0x20)), "little")

    Thread(target=firmware, daemon=True).start()
    try:
        yield f"ASRL{os.ttyname(theirs)}::INSTR", registers
    finally:
        os.close(theirs)


@pytest.mark.parametrize(
    ("model", "name", "high_hz"),
    [(V2, "NanoVNA V2", 3e9), (PLUS4, "NanoVNA V2 Plus4", 4.4e9), (LITE, "LiteVNA", 6.3e9)],
)
def test_each_model_is_read_up_to_its_highest_frequency_and_no_further(model, name, high_hz):
    keys = {"driver": "nanovna", "points": 4}
    with nanovna(model) as (address, registers):
        with opened(address, ASKED, band_hz=(high_hz - 3e8, high_hz), **keys) as vna:
            assert levels(vna) == pytest.approx(10 * np.log10([(1e-4 + 4e-4) / 2, 0.25]))
            assert [registers[at] for at in (0x00, 0x10, 0x20)] == [high_hz - 3e8, 1e8, 4]
            assert vna.describe()["it"]["identity"] == name
        with pytest.raises(HardwareError, match=f"a {name} covers 50000 to"):
            opened(address, ASKED, band_hz=(1e9, high_hz + 1e6), **keys).__enter__()


@pytest.mark.parametrize(
    ("model", "keys", "cause"),
    [
        (PLUS4, {"frequency_hz": 28e9}, r"to 4.4e\+09 Hz, not 2.8e\+10"),
        (V2, {"band_hz": (1e3, 1e9)}, "not 1000 to"),
        (V2, {"frequency_hz": 1e9, "points": 1025}, "at most 1024 points"),
        (V2 | {0xF3: 0xFF}, {"frequency_hz": 1e9}, "firmware update"),
        (V2 | {0xF0: 0x63}, {"frequency_hz": 1e9}, "does not answer as a NanoVNA V2"),
    ],
)
def test_what_it_cannot_measure_is_refused(model, keys, cause):
    with nanovna(model) as (address, _), pytest.raises(HardwareError, match=cause):
        opened(address, ASKED, driver="nanovna", **keys).__enter__()
