"""Converts streams between a link's sample rate and a device's, which is a whole multiple of it.

The link's band lies `offset` above the device's centre, counted in link sample rates. Both
directions use one polyphase low-pass filter, applied by FFT. It is flat over 96% of the band, and
70 dB down from 3% beyond each edge.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Complexes = NDArray[np.complex64]

FILTER_SPAN = 128
"""The filter's length, in samples of the link."""
_FFT_SIZE = 1024
BLOCK = _FFT_SIZE - FILTER_SPAN
"""Pieces that hold a multiple of so many link samples cost the least."""
_CUTOFF = 0.504  # Half the power passes at the band's edge, so that folded noise stays white.
_KAISER_BETA = 7.0
_CLIP_LEVEL = 0.99
_HIGHEST_SENT = 0.999


class Decimator:
    """Takes the link's band out of a receiver's stream."""

    def __init__(self, factor: int, offset: float, full_scale: float = 1.0) -> None:
        self._factor, self._full_scale = factor, full_scale
        self._response = _spectra(_taps(factor, -offset)[:, ::-1])
        self._mixer = _Mixer(-offset)
        self._held: Complexes = np.empty(0, np.complex64)

    def restart(self) -> None:
        """Forget the samples so far, because the next ones do not follow them."""
        self._held = self._held[:0]

    def feed(self, piece: Complexes) -> Complexes:
        """Return the link samples that this piece completes. The first come after `FILTER_SPAN`."""
        samples = np.concatenate([self._held, piece])
        count = max(len(samples) // self._factor - FILTER_SPAN, 0)
        self._held = samples[count * self._factor :]
        if not count:
            return samples[:0]
        phases = samples[: (count + FILTER_SPAN) * self._factor].reshape(-1, self._factor).T
        summed = np.einsum("pbf,pf->bf", _block_spectra(phases), self._response)
        result = self._mixer.mix(_joined(summed, count))
        self._keep_clipping(phases[0, FILTER_SPAN // 2 :][:count], result)
        return result

    def _keep_clipping(self, before: Complexes, after: Complexes) -> None:
        """Raise to full scale each sample that the converter clipped, which the filter hides."""
        clipped = _extent(before) >= _CLIP_LEVEL * self._full_scale
        if clipped.any():
            direction = np.exp(1j * np.angle(after[clipped]))
            least = self._full_scale / _extent(direction)
            after[clipped] = direction * np.maximum(np.abs(after[clipped]), least)


class Interpolator:
    """Puts the link's samples into a transmitter's stream."""

    def __init__(self, factor: int, offset: float) -> None:
        self._response = _spectra(factor * _taps(factor, offset))
        self._mixer = _Mixer(offset)
        self._held: Complexes = np.zeros(FILTER_SPAN, np.complex64)

    def feed(self, piece: Complexes) -> Complexes:
        """Return the device's samples for this piece. `FILTER_SPAN` zeros push the last out."""
        samples = np.concatenate([self._held, self._mixer.mix(piece)])
        self._held = samples[-FILTER_SPAN:]
        phases = _joined(_block_spectra(samples) * self._response[:, None], len(piece))
        result = phases.T.ravel()
        # The filter can lift a peak over full scale, which a HackRF and a Pluto would wrap round.
        parts = result.view(np.float32)
        np.clip(parts, -_HIGHEST_SENT, _HIGHEST_SENT, out=parts)
        return result


class _Mixer:
    """Shifts a stream's frequency by so many turns a sample, with no jump between pieces."""

    def __init__(self, turns: float) -> None:
        self._turns, self._phase = turns, 0.0
        self._wave: Complexes = np.empty(0, np.complex64)

    def mix(self, piece: Complexes) -> Complexes:
        if len(self._wave) < len(piece):
            turns = self._turns * np.arange(len(piece))
            self._wave = np.exp(2j * np.pi * turns).astype(np.complex64)
        start = np.complex64(np.exp(2j * np.pi * self._phase))
        self._phase = (self._phase + self._turns * len(piece)) % 1
        return np.asarray(piece * self._wave[: len(piece)] * start, np.complex64)


def _taps(factor: int, centre: float) -> NDArray[np.complex128]:
    """Return a filter for the link's band about `centre`, with a row for each of its phases."""
    time = np.arange(FILTER_SPAN * factor + 1) / factor - FILTER_SPAN / 2
    low_pass = np.sinc(2 * _CUTOFF * time) * np.kaiser(len(time), _KAISER_BETA)
    taps = low_pass / low_pass.sum() * np.exp(2j * np.pi * centre * time)
    return np.pad(taps, (0, factor - 1)).reshape(-1, factor).T


def _spectra(taps: NDArray[np.complex128]) -> Complexes:
    return np.fft.fft(taps, _FFT_SIZE).astype(np.complex64)


def _block_spectra(samples: Complexes) -> Complexes:
    """Cut the last axis into blocks that overlap by `FILTER_SPAN`, and return their spectra."""
    length = samples.shape[-1]
    blocks = max(-(-(length - FILTER_SPAN) // BLOCK), 1)
    padded = np.zeros((*samples.shape[:-1], blocks * BLOCK + FILTER_SPAN), np.complex64)
    padded[..., :length] = samples
    windows = sliding_window_view(padded, _FFT_SIZE, axis=-1)[..., ::BLOCK, :]
    # NumPy stays in single precision, which is faster, only if it also scales.
    return np.asarray(np.fft.fft(windows, norm="ortho"), np.complex64)


def _joined(spectra: Complexes, count: int) -> Complexes:
    """Undo `_block_spectra`: drop each block's overlap, and return the first `count` samples."""
    blocks = np.fft.ifft(spectra, norm="ortho")[..., FILTER_SPAN:]
    return np.asarray(blocks.reshape(*spectra.shape[:-2], -1)[..., :count], np.complex64)


def _extent(samples: Complexes) -> NDArray[np.float32]:
    return np.asarray(np.maximum(np.abs(samples.real), np.abs(samples.imag)))
