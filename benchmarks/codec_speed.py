"""Packing and unpacking a 4.8 MB update, with its checksum and its error feedback."""

import statistics
import sys
import time
from typing import Any

import numpy as np

from benchmarks._light_task import flat_layout
from pinchlab.fl_runtime.codecs.packer import UpdatePacker
from pinchlab.fl_runtime.codecs.packing import Packing
from pinchlab.fl_runtime.codecs.recipe import Recipe
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.transport import Order, Trained

SIZE = 1_200_000
TASKS = 30
ALLOWED_MS = 50
CODECS: list[dict[str, Any]] = [
    *({"name": "quantize", "bits": bits} for bits in range(2, 9)),
    *({"name": "top_k", "fraction": fraction} for fraction in (0.001, 0.01, 0.1)),
]
MOVED_SHARES = (1.0, 0.005)
"""Of the parameters. Ties among unmoved ones are a selection's worst case."""


def median_ms(codec: dict[str, Any], moved: float) -> float:
    settings, rng = CodecSettings(**codec), np.random.default_rng(0)
    packing = Packing(Recipe.of(settings, flat_layout(SIZE), ()), settings)
    sender, start = UpdatePacker(packing.twin()), rng.standard_normal(SIZE, np.float32)
    moves, taken_s = rng.random(SIZE) < moved, []
    for task in range(TASKS):
        trained = Trained(start + 0.01 * rng.standard_normal(SIZE, np.float32) * moves)
        began = time.perf_counter()
        packed = sender.pack(Order("a", task, start, task), trained).packed
        assert packed is not None
        packing.unpack(packed, start)
        sender.confirm(task)
        taken_s.append(time.perf_counter() - began)
    return 1000 * statistics.median(taken_s)


def main() -> None:
    slowest_ms = 0.0
    for codec in CODECS:
        dense_ms, sparse_ms = (median_ms(codec, moved) for moved in MOVED_SHARES)
        print(f"{codec}: {dense_ms:.1f} ms; if few parameters move, {sparse_ms:.1f} ms")
        slowest_ms = max(slowest_ms, dense_ms, sparse_ms)
    met = slowest_ms < ALLOWED_MS
    print(f"{'met' if met else 'MISSED'}: at most {slowest_ms:.1f} ms, under {ALLOWED_MS}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
