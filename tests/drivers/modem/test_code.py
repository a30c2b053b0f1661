"""The LDPC code and the constellations, against Sionna's implementation of the standard."""

import importlib

import numpy as np
import pytest
import torch

from pinchlab.drivers.modem import ldpc, qam
from tests.drivers.modem.channel import noise

CASES = [(66, -3.6), (43, -1.2), (26, 3.8)]
"""Columns sent, and an SNR for each bit that is about 1 dB over the code's threshold."""


@pytest.fixture
def phy():
    """Imported late, since it takes seconds."""
    return importlib.import_module("sionna.phy")


def noisy_ratios(words, snr_db, rng):
    snr = 10 ** (snr_db / 10)
    heard = 1 - 2.0 * words + rng.normal(0, (2 * snr) ** -0.5, words.shape)
    assert np.mean((heard < 0) != words) > 0.01
    return np.ascontiguousarray(4 * snr * heard, np.float32)


def decoded(ratios):
    return np.array([ldpc.decode(word) for word in ratios])


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "snr_db"), CASES)
def test_an_outside_decoder_decodes_our_words(columns, snr_db, phy, rng):
    messages = rng.integers(0, 2, (2, 8448), np.uint8)
    ratios = noisy_ratios(ldpc.encode(messages, 384 * columns), snr_db, rng)
    encoder = phy.fec.ldpc.LDPC5GEncoder(8448, 384 * columns)
    decoder = phy.fec.ldpc.LDPC5GDecoder(encoder, num_iter=25)
    assert np.array_equal(decoder(torch.from_numpy(-ratios)), messages)


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "snr_db"), CASES)
def test_an_outside_encoder_gives_our_words_and_we_decode_them(columns, snr_db, phy, rng):
    messages = rng.integers(0, 2, (5, 8448), np.uint8)
    encoder = phy.fec.ldpc.LDPC5GEncoder(8448, 384 * columns)
    words = encoder(torch.from_numpy(messages).float()).numpy()
    assert np.array_equal(ldpc.encode(messages, 384 * columns), words)
    ratios = noisy_ratios(words, snr_db, rng)
    # One word is far beyond the decoder's fixed point, and one is only noise.
    ratios[1], ratios[3] = 1e9 * (1 - 2 * words[1]), rng.normal(0, 3, words.shape[1])
    assert (decoded(ratios) == messages).all(axis=1).tolist() == [1, 1, 1, 0, 1]


def test_a_hopeless_word_is_given_up_early_and_a_slow_one_is_not(monkeypatch, rng):
    iterations, final_beliefs = [], ldpc._final_beliefs

    def counted(*given):
        beliefs, count = final_beliefs(*given)
        iterations.append(count)
        return beliefs, count

    monkeypatch.setattr(ldpc, "_final_beliefs", counted)
    messages = rng.integers(0, 2, (4, 8448), np.uint8)
    words = ldpc.encode(messages, 384 * 44)

    decoded(noisy_ratios(words, -4, rng))
    assert np.array_equal(decoded(noisy_ratios(words, -1.9, rng)), messages)
    assert np.array_equal(decoded(noisy_ratios(words, 2, rng)), messages)
    hopeless, slow, easy = np.reshape(iterations, (3, -1)).max(axis=1)
    assert hopeless < 12 < slow and easy < 6


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_the_constellations_and_their_soft_bits_are_those_of_5g(ranks, phy, rng):
    bits = rng.integers(0, 2, (ranks, 2000, 2), np.uint8)
    cells = qam.to_cells(bits)
    mapper = phy.mapping.Mapper("qam", 2 * ranks)
    theirs = mapper(torch.from_numpy(bits.swapaxes(0, 1).reshape(1, -1)).float())
    np.testing.assert_allclose(cells, theirs[0], atol=1e-6)

    heard = cells + noise(rng, len(cells), 0.1)
    ratios = qam.to_ratios(heard, np.full(len(cells), 10, np.float32), ranks)
    demapper = phy.mapping.Demapper("maxlog", "qam", 2 * ranks)
    theirs = demapper(torch.from_numpy(heard[None]), torch.tensor(0.1))
    np.testing.assert_allclose(ratios.swapaxes(0, 1).ravel(), -theirs[0], atol=0.05)
