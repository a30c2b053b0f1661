"""Random streams that depend on the seed and their purpose alone.

No generator has state to save, and runs that share a seed share their random numbers whatever
the strategy, the placement or the number of probes.
"""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """What a random stream is for. Runs depend on these numbers, so never change one."""

    PARTITION = 1
    MODEL = 2
    MEAN_COMPUTE = 3
    DRAWS = 4
    TASK = 5
    PROBE = 6
    REPLAY = 7
    POLICY = 8
    CODEC = 9


def stream(seed: int, purpose: Purpose, *place: int) -> np.random.Generator:
    """Return the generator for a seed, a purpose and a place, such as a client and a round."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *place)))
