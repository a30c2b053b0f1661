"""The resamplers against closed forms, and the choice of a device's rate."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from pinchlab import InputError
from pinchlab.drivers.radio.devices import DEVICES, DeviceKind, factors_to_try
from pinchlab.drivers.radio.resampling import FILTER_SPAN, Decimator, Interpolator
from pinchlab.drivers.radio.settings import RadioSettings

CASES = [(2, 0.0), (3, 0.625), (8, 0.625), (11, 0.625)]
DELAY = FILTER_SPAN // 2


def wave(turns, count):
    return np.exp(2j * np.pi * turns * np.arange(count))


def tones(count, factor=1, offset=0.0):
    """Three tones across the link's band, as a device at this factor and offset would have them."""
    return 0.2 * sum(wave((turns + offset) / factor, count * factor) for turns in (-0.47, 0, 0.31))


def in_pieces(resampler, samples):
    cuts = np.sort(np.random.default_rng(0).integers(len(samples), size=9))
    pieces = np.split(samples.astype(np.complex64), [0, 1, *cuts[cuts > 0]])
    return np.concatenate([resampler.feed(piece) for piece in pieces])


def error_db(got, wanted):
    """The worst error against the mean power, after the one phase that no receiver knows."""
    turn = np.vdot(got, wanted) / abs(np.vdot(got, wanted))
    return 20 * np.log10(np.abs(got * turn - wanted).max() / np.sqrt(np.mean(np.abs(wanted) ** 2)))


@pytest.mark.parametrize(("factor", "offset"), CASES)
def test_the_band_is_kept_and_all_beside_it_is_dropped(factor, offset):
    beside = 0.1 * sum(wave((offset + turns) / factor, 5000 * factor) for turns in (-0.625, 0.53))
    got = in_pieces(Decimator(factor, offset), tones(5000, factor, offset) + beside)
    assert error_db(got, tones(5000)[DELAY:-DELAY]) < -60


@pytest.mark.parametrize(("factor", "offset"), CASES)
def test_a_transmitter_gets_the_band_with_no_image(factor, offset):
    got = in_pieces(Interpolator(factor, offset), tones(5000))[FILTER_SPAN * factor :]
    assert error_db(got, tones(5000, factor, offset)[DELAY * factor : -DELAY * factor]) < -60


def test_white_noise_stays_white_up_to_the_band_s_edge():
    noise = np.random.default_rng(0).normal(0, 0.1, (2**19, 2)) @ [1, 1j]
    got = in_pieces(Decimator(4, 0.625), noise)[: 500 * 256].reshape(-1, 256)
    density = np.mean(np.abs(np.fft.fft(got)) ** 2, axis=0) / 256 / (0.02 / 4)
    assert density.mean() == pytest.approx(1, abs=0.01)
    assert np.abs(density - 1).max() < 0.2


def test_a_peak_between_samples_never_passes_full_scale():
    samples = 0.95 * np.tile([1, 1, -1, -1], 200)
    assert np.abs(resample_poly(samples, 4, 1)).max() > 1.3
    assert np.abs(in_pieces(Interpolator(4, 0.0), samples).real).max() < 1


def test_no_sample_is_made_from_both_sides_of_a_gap():
    decimator = Decimator(3, 0.0)
    decimator.feed(np.full(1000, 0.5, np.complex64))
    decimator.restart()
    assert not decimator.feed(np.zeros(1000, np.complex64)).any()


@pytest.mark.parametrize(
    ("driver", "link_hz", "factor"),
    [
        ("hackrf", 3e6, 3),
        ("hackrf", 7e6, 2),
        ("hackrf", 20e6, 1),
        ("rtlsdr", 250e3, 4),
        ("rtlsdr", 1.024e6, 2),
        ("rtlsdr", 3.2e6, 1),
        ("plutosdr", 1e5, 6),
        ("plutosdr", 10e6, 1),
        ("uhd", 1e6, 1),
    ],
)
def test_the_first_rate_that_is_tried(driver, link_hz, factor):
    assert factors_to_try(DEVICES[driver], link_hz, None, [(4e6, 4e6)])[0] == factor


def test_an_unknown_device_keeps_to_the_rates_that_it_lists():
    listed = [(2.5e6, 2.5e6), (10e6, 10e6)]
    assert factors_to_try(DeviceKind(), 5e5, None, listed) == [5, 20]
    with pytest.raises(InputError, match="lists no rate that is a multiple of 3,000,000"):
        factors_to_try(DeviceKind(), 3e6, None, listed)


@pytest.mark.parametrize(
    ("source", "converter", "words"),
    [
        ("tcp://127.0.0.1:5555", {"lo_hz": 26e9}, "give only converter.inverts"),
        ("tcp://127.0.0.1:5555", {}, "give lo_hz, inverts, or both"),
        ("radio://127.0.0.1:5560", {"inverts": True}, "where a live source's samples are taken"),
    ],
)
def test_a_converter_that_could_do_nothing_is_refused(source, converter, words):
    with pytest.raises(ValueError, match=words):
        RadioSettings(source=source, sample_rate_hz=1e6, converter=converter)
