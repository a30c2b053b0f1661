"""Fine-tuning: a frozen network that knows PSK gets a new head for modulations it has never seen.

`python network.py` trains the frozen part anew, and writes backbone.safetensors.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

BACKBONE = Path(__file__).with_name("backbone.safetensors")
FEATURES = 48


def psk(points):
    return np.exp(2j * np.pi * np.arange(points) / points)


def qam(columns, rows):
    grid = np.add.outer(np.arange(columns), 1j * np.arange(rows)).ravel()
    return (grid - grid.mean()) / grid.std()


def bursts(constellations, count, snr_db):
    """Noisy IQ samples, and which constellation each burst was drawn from."""
    rng = np.random.default_rng(0)
    labels = rng.integers(len(constellations), size=count)
    symbols = np.array([rng.choice(constellations[label], 64) for label in labels])
    inputs = np.stack([symbols.real, symbols.imag], axis=1)
    inputs += rng.normal(scale=np.sqrt(10 ** (-snr_db / 10) / 2), size=inputs.shape)
    return inputs.astype(np.float32), labels


def load(snr_db=15.0):
    inputs, labels = bursts([qam(2, 2), qam(4, 1), qam(4, 2), qam(4, 4)], 3000, snr_db)
    return (inputs[:2400], labels[:2400]), (inputs[2400:], labels[2400:])


def backbone():
    return nn.Sequential(
        *(nn.Conv1d(2, FEATURES, 1), nn.ReLU()),
        *(nn.Conv1d(FEATURES, FEATURES, 1), nn.ReLU()),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.LayerNorm(FEATURES)),
    )


def with_new_head(classes):
    """What takes no gradient is never uploaded."""
    frozen = backbone().requires_grad_(False)
    frozen.load_state_dict(load_file(BACKBONE))
    return nn.Sequential(frozen, nn.Linear(FEATURES, classes))


def pretrain():
    torch.manual_seed(0)
    inputs, labels = map(torch.tensor, bursts([psk(2), psk(3), psk(4), psk(8)], 20_000, 15.0))
    model = nn.Sequential(backbone(), nn.Linear(FEATURES, 4))
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for x, y in zip(inputs.split(50), labels.split(50), strict=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    save_file(model[0].state_dict(), BACKBONE)


if __name__ == "__main__":
    pretrain()
