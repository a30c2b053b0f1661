"""Make the shipped subset from Fashion-MNIST's IDX files (Debian: dataset-fashion-mnist).

python scripts/make_fashion_subset.py [FOLDER] [--out FILE]
"""

import argparse
from pathlib import Path

import numpy as np

from pinchlab.fl_runtime.learning.data import SHIPPED
from pinchlab.fl_runtime.learning.readers import read_arrays

PER_LABEL = {"train": 600, "test": 200}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    arguments = parser.parse_args()

    full, subset = read_arrays(arguments.folder), {}
    for split, count in PER_LABEL.items():
        images, labels = full[f"x_{split}"], full[f"y_{split}"]
        first = np.sort(np.concatenate([np.flatnonzero(labels == n)[:count] for n in range(10)]))
        subset |= {f"x_{split}": images[first], f"y_{split}": labels[first]}
    np.savez_compressed(arguments.out, **subset)
    print(f"{arguments.out}: {arguments.out.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
