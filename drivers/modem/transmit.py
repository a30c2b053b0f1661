"""Modulates packets into the samples of one burst."""

from collections.abc import Sequence

import numpy as np

from pinchlab._errors import InputError
from pinchlab.drivers.modem import coding, header, ofdm
from pinchlab.drivers.modem.frame import CHIRP, Complexes, grid_of
from pinchlab.drivers.modem.schemes import Scheme

BURST_POWER = 0.125
"""Every burst's mean power: 9 dB under that of a full-scale tone."""
_PEAK = 0.999


def modulate(packets: Sequence[bytes], scheme: Scheme) -> Complexes:
    """Return one burst, of mean power `BURST_POWER`, with no sample past full scale at 1."""
    if not 1 <= len(packets) <= scheme.most_packets:
        raise InputError(
            f"a burst in {scheme.name} holds 1 to {scheme.most_packets} packets, not {len(packets)}"
        )
    longest = max(map(len, packets))
    if longest > scheme.packet_bytes:
        raise InputError(f"a packet holds at most {scheme.packet_bytes:,} bytes, not {longest:,}")
    cells = [header.encode(scheme, len(packets)), coding.encode(packets, scheme).ravel()]
    samples = np.concatenate([CHIRP, ofdm.to_samples(grid_of(np.concatenate(cells)))])
    samples *= np.sqrt(BURST_POWER / np.mean(np.abs(samples) ** 2))
    # About one sample in 3,000 is cut, which is too few to matter to the fastest scheme.
    samples *= _PEAK / np.maximum(np.abs(samples), _PEAK)
    return samples
