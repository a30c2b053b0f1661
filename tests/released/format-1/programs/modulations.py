"""Your own data and model: tell four modulations apart from bursts of noisy IQ samples."""

import numpy as np
from numpy.typing import NDArray
from torch import nn

LEVELS = np.array([-3, -1, 1, 3]) / np.sqrt(10)
CONSTELLATIONS = [
    np.exp(2j * np.pi * np.arange(2) / 2),  # BPSK
    np.exp(2j * np.pi * np.arange(4) / 4),  # QPSK
    np.exp(2j * np.pi * np.arange(8) / 8),  # 8-PSK
    (LEVELS[:, None] + 1j * LEVELS).ravel(),  # 16-QAM
]
Bursts = tuple[NDArray[np.float64], NDArray[np.int64]]


def load(snr_db: float = 15.0) -> tuple[Bursts, Bursts]:
    """Returns (train, test). Every host calls this, so it must give the same data each time."""
    rng = np.random.default_rng(0)
    labels = rng.integers(len(CONSTELLATIONS), size=3000)
    symbols = np.array([rng.choice(CONSTELLATIONS[label], 64) for label in labels])
    inputs = np.stack([symbols.real, symbols.imag], axis=1)
    inputs += rng.normal(scale=np.sqrt(10 ** (-snr_db / 10) / 2), size=inputs.shape)
    return (inputs[:2400], labels[:2400]), (inputs[2400:], labels[2400:])


class Classifier(nn.Sequential):
    """`input_shape` and `classes` are filled in from the data, and `width` from `options`."""

    def __init__(self, input_shape: tuple[int, ...], classes: int, width: int = 32) -> None:
        super().__init__(
            nn.Conv1d(input_shape[0], width, 1),
            nn.ReLU(),
            nn.Conv1d(width, width, 1),
            nn.ReLU(),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.BatchNorm1d(width),
            nn.Linear(width, classes),
        )
