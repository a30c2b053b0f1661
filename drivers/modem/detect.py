"""Finds a burst in a stream: first its chirp, then its exact start and its carrier offset."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pinchlab.drivers.modem import ofdm
from pinchlab.drivers.modem.frame import (
    CHIRP,
    CHIRP_SAMPLES,
    KNOWN,
    OCCUPIED,
    PREFIX,
    SYMBOL,
    TRAINING_SYMBOLS,
    Complexes,
    Reals,
    median,
    power,
)
from pinchlab.drivers.modem.kernels import kernel

MAX_OFFSET = 0.09
"""The largest carrier offset, in cycles a sample. More would push carriers out of the band."""
REACH = round(MAX_OFFSET * CHIRP_SAMPLES / OCCUPIED) + PREFIX
"""How far a burst may start from where its chirp seems to, as an offset looks like a delay."""
BLOCK = 2048
"""The number of samples searched at once. A chirp can start at `BLOCK_STARTS` of them."""
BLOCK_STARTS = BLOCK - CHIRP_SAMPLES + 1

_MIN_CORRELATION = 0.04
"""The squared correlation that counts as a chirp. Noise passes it once in six million."""
_MAX_EXCURSION = 30
"""A sample this many times the usual size is a glitch, and is set to 0."""
_DC_EVIDENCE = 16
_CHIRP_FILTER = fft.fft(CHIRP, BLOCK).conj()
_TRAINING_FILTER = ofdm.to_samples(KNOWN[:TRAINING_SYMBOLS]).conj()
_DECIMATION = 4
"""The search for the start sums this many samples, which costs 2 dB at the largest offset."""
_COARSE_OFFSETS = 256
_OFFSETS = fft.fftshift(fft.fftfreq(BLOCK))
_OFFSET_BINS = fft.fftshift(np.arange(BLOCK))


def normalized(samples: Complexes, level_from: slice) -> Complexes:
    """Remove DC and glitches, and scale so that 90% of the samples in `level_from` are under 1."""
    powers = _wide_powers(samples[level_from])
    rank = int(0.9 * len(powers))
    powers.partition(rank)
    scaled, means = _scaled(samples, powers[rank] or 1.0, SYMBOL)
    # A median of means, so that a stretch of faulty or far stronger samples adds no DC of its own.
    dc = complex(median(means.real), median(means.imag))
    # A short burst has a chance mean of its own, and removing that would put a spur on a carrier.
    if abs(dc) ** 2 > _DC_EVIDENCE * median(power(means - dc)) / len(means):
        scaled -= dc
    return scaled


def find_chirp(block: Complexes) -> int | None:
    """Return the first index in the block at which a chirp seems to start, or None."""
    block = normalized(block, slice(None))
    matches = fft.ifft(fft.fft(block) * _CHIRP_FILTER, overwrite_x=True)
    found = _first_match(matches, block, CHIRP_SAMPLES)
    return found if found >= 0 else None


def find_training(samples: Complexes) -> tuple[int, float]:
    """Return the start, up to twice `REACH`, and the offset that best fit the training symbols."""
    products = _summed_products(samples, _TRAINING_FILTER, 2 * REACH + 1)
    start = int(np.abs(fft.fft(products, _COARSE_OFFSETS)).argmax()) // _COARSE_OFFSETS
    window = samples[start : start + len(_TRAINING_FILTER)]
    matches = np.abs(fft.fft(window * _TRAINING_FILTER, BLOCK))
    return start, interpolated_peak(matches[_OFFSET_BINS], _OFFSETS)


def interpolated_peak(heights: Reals, places: np.ndarray) -> float:
    """Return where the heights peak, by a parabola through the highest three."""
    top = int(heights.argmax())
    if not 0 < top < len(heights) - 1:
        return float(places[top])
    before, at, after = map(float, heights[top - 1 : top + 2])
    shift = (after - before) / (2 * ((at - before) + (at - after)))
    return float(places[top] + shift * (places[1] - places[0]))


@kernel("(complex64[::1],)")
def _wide_powers(samples: Complexes) -> NDArray[np.float64]:
    """Return each sample's power in double precision, which no sample can overflow."""
    powers = np.empty(len(samples))
    for place in range(len(samples)):
        real, imag = np.float64(samples[place].real), np.float64(samples[place].imag)
        powers[place] = real * real + imag * imag
    return powers


@kernel("(complex64[::1], float64, intp)")
def _scaled(samples: Complexes, usual_power: float, span: int) -> tuple[Complexes, Complexes]:
    """Return the samples without glitches and at a usual power of 1, and each whole span's mean."""
    scaled = np.empty(len(samples), np.complex64)
    gain, most = usual_power**-0.5, _MAX_EXCURSION**2 * usual_power
    for place in range(len(samples)):
        real, imag = np.float64(samples[place].real), np.float64(samples[place].imag)
        factor = gain if real * real + imag * imag <= most else 0.0
        scaled[place] = complex(real * factor, imag * factor)
    means = np.empty(len(samples) // span, np.complex64)
    for index in range(len(means)):
        part, total = scaled[index * span :], np.complex64(0)
        for place in range(span):
            total += part[place]
        means[index] = total * (1 / span)
    return scaled, means


@kernel("(complex64[::1], complex64[::1], intp)")
def _first_match(matches: Complexes, block: Complexes, length: int) -> int:
    """Return the first start whose correlation with a chirp of this length counts, or -1."""
    # The floor keeps rounding errors in silence from passing for a match.
    energy = 1e-6
    for last in range(len(block)):
        energy += block[last].real ** 2 + block[last].imag ** 2
        start = last + 1 - length
        if start >= 0:
            match = matches[start].real ** 2 + matches[start].imag ** 2
            if match > _MIN_CORRELATION * length * energy:
                return start
            energy -= block[start].real ** 2 + block[start].imag ** 2
    return -1


@kernel("(complex64[::1], complex64[::1], intp)")
def _summed_products(samples: Complexes, factors: Complexes, starts: int) -> Complexes:
    """Return for each start the samples from there times `factors`, summed in short runs."""
    sums = np.empty((starts, len(factors) // _DECIMATION), np.complex64)
    for start in range(starts):
        window = samples[start:]
        for run in range(sums.shape[1]):
            total = np.complex64(0)
            for step in range(_DECIMATION):
                total += window[run * _DECIMATION + step] * factors[run * _DECIMATION + step]
            sums[start, run] = total
    return sums
