"""Times the demodulator of the source tree that is its argument, in a process of its own.

Each line of input names a NumPy file of samples. Each line of output is JSON: the processor
seconds that they took, and the CRC-32 of each packet that arrived.
"""

import importlib
import json
import sys
import time
import zlib
from pathlib import Path

import numpy as np

BLOCK = 4096
"""Samples in one read from a radio."""


def main() -> None:
    tree = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(tree))
    receive = importlib.import_module("pinchlab.drivers.modem.receive")
    if not Path(str(receive.__file__)).resolve().is_relative_to(tree):
        sys.exit(f"{tree} holds no pinchlab with a modem")
    # Earlier releases call it `Receiver`.
    demodulator = (getattr(receive, "Demodulator", None) or receive.Receiver)()
    for line in sys.stdin:
        stream, bursts = np.load(line.rstrip("\n")), []
        began = time.process_time()
        for start in range(0, len(stream), BLOCK):
            bursts += demodulator.feed(stream[start : start + BLOCK])
        bursts += demodulator.flush()
        took_s = time.process_time() - began
        arrived = [zlib.crc32(each) for burst in bursts for each in burst.packets if each]
        print(json.dumps([took_s, arrived]), flush=True)


if __name__ == "__main__":
    main()
