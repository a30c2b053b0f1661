"""Each built-in codec against its error bound and its documented format."""

import math
import struct

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pinchlab.fl_runtime.codecs.precision import rounded
from pinchlab.fl_runtime.codecs.protocol import BadUpdate
from pinchlab.fl_runtime.codecs.quantize import Quantize
from pinchlab.fl_runtime.codecs.top_k import TopK

BITS = st.integers(2, 8)
FRACTIONS = st.sampled_from([1e-9, 0.01, 0.3, 1.0])
BFLOAT_ERROR = 2**-8


@st.composite
def updates(draw, sizes=(1, 7, 255, 256, 257, 1000, 2**16 + 3)):
    rng, size = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from(sizes))
    kinds = [rng.normal(size=size), rng.standard_cauchy(size), rng.integers(-1, 2, size)]
    values = kinds[draw(st.integers(0, 2))] * draw(st.sampled_from([0, 1e-20, 1e-3, 1e9]))
    return values.astype(np.float32)


def through(codec, update, memory=None, seed=0):
    payload = codec.encode(update, {} if memory is None else memory, np.random.default_rng(seed))
    return codec.decode(payload, update.size)


def steps_of(update, bits):
    peaks = [abs(update[at : at + 256]).max() for at in range(0, update.size, 256)]
    return np.repeat(peaks, 256)[: update.size].astype(float) / (2 ** (bits - 1) - 1)


@given(updates(), BITS)
def test_a_quantised_value_is_within_one_step_and_zero_stays_zero(update, bits):
    decoded = through(Quantize(bits), update)
    assert (abs(decoded - update) <= steps_of(update, bits) * (1 + 1e-4)).all()
    assert not decoded[update == 0].any()


@pytest.mark.slow
@given(updates(sizes=[256]), BITS)
def test_quantisation_has_no_bias(update, bits):
    """A draw's sd is at most half a step. Rounding to the nearest would miss by 40 of these."""
    draws = 2000
    mean = through(Quantize(bits), np.tile(update, draws)).reshape(draws, -1).mean(0, float)
    assert (abs(mean - update) <= 5 * steps_of(update, bits) / 2 / math.sqrt(draws)).all()


@given(updates(sizes=[1, 7, 257, 600]), BITS)
def test_a_quantised_payload_is_as_documented(update, bits):
    payload = Quantize(bits).encode(update, {}, np.random.default_rng(0))
    blocks, top = math.ceil(update.size / 256), 2 ** (bits - 1) - 1
    assert len(payload) == 4 * blocks + math.ceil(update.size * bits / 8)
    scales = struct.unpack_from(f"<{blocks}f", payload)
    codes = int.from_bytes(payload[4 * blocks :], "little")
    by_hand = [
        ((codes >> bits * at) % 2**bits - top) / top * scales[at // 256]
        for at in range(update.size)
    ]
    np.testing.assert_allclose(Quantize(bits).decode(payload, update.size), by_hand, rtol=1e-6)


@given(updates(), FRACTIONS)
def test_top_k_keeps_the_largest_and_so_loses_at_most_the_rest(update, fraction):
    count = max(1, round(fraction * update.size))
    largest = np.argsort(-abs(update), kind="stable")[:count]
    expected = np.zeros_like(update)
    expected[largest] = torch.tensor(update[largest]).bfloat16().float()
    decoded = through(TopK(fraction, True), update)
    assert np.array_equal(decoded, expected)
    lost, whole = (np.square(each, dtype=float).sum() for each in (decoded - update, update))
    assert lost <= (1 - count / update.size + BFLOAT_ERROR**2) * whole * (1 + 1e-6)


@pytest.mark.slow
@given(st.integers(0, 99), FRACTIONS)
def test_error_feedback_delays_an_update_but_loses_none_of_it(seed, fraction):
    updates, memory = np.random.default_rng(seed).normal(size=(12, 50)).astype(np.float32), {}
    sent = sum(through(TopK(fraction, True), update, memory) for update in updates)
    sent += sum(through(TopK(fraction, True), 0 * updates[0], memory) for _ in range(150))
    np.testing.assert_allclose(sent, updates.sum(0), atol=1e-4)


def test_without_error_feedback_nothing_is_kept():
    through(TopK(0.5, False), np.arange(4, dtype=np.float32), memory := {})
    assert memory == {}


@given(updates(sizes=[1000]), st.sampled_from(["float16", "bfloat16"]))
def test_halves_round_as_torch_does(values, precision):
    ties = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11], np.float32)
    values = np.concatenate([values, ties])
    expected = torch.tensor(values).to(getattr(torch, precision)).float()
    assert np.array_equal(rounded(values, precision), expected)


def top_two(counts=(2,), places=(0, 3), values=(0x3F80, 0xC000)):
    return struct.pack(f"<{len(counts)}I4H", *counts, *places, *values)


def test_a_top_k_payload_is_as_documented():
    assert TopK(0.5, True).decode(top_two(), 4).tolist() == [1, 0, 0, -2]


@pytest.mark.parametrize(
    ("codec", "payload", "words"),
    [
        (TopK(0.5, True), top_two()[:-1], "11 bytes instead of 12"),
        (TopK(0.5, True), top_two(counts=(2**32 - 1,)), "4,294,967,295 values instead of 2"),
        (TopK(0.5, True), top_two(places=(0, 4)), "beyond the model"),
        (TopK(0.5, True), top_two(places=(3, 3)), "repeated"),
        (TopK(0.5, True), top_two(values=(0, 0x7FC0)), "not finite"),
        (Quantize(4), struct.pack("<f3B", 1, 0, 0, 0), "7 bytes instead of 6"),
        (Quantize(4), struct.pack("<f2B", math.inf, 0, 0), "not finite"),
        (Quantize(4), struct.pack("<f2B", -1, 0, 0), "negative"),
        (Quantize(4), struct.pack("<f2B", 1, 0, 0xF0), "beyond the last level"),
    ],
)
def test_a_decoder_names_what_is_wrong(codec, payload, words):
    with pytest.raises(BadUpdate, match=words):
        codec.decode(payload, 4)


@given(updates(sizes=[7, 300]), BITS, st.booleans(), st.data())
def test_any_bytes_are_refused_or_give_a_finite_update_of_the_right_size(update, bits, top, data):
    codec = TopK(0.3, True) if top else Quantize(bits)
    payload = bytearray(codec.encode(update, {}, np.random.default_rng(0)))
    at, noise = data.draw(st.integers(0, len(payload) - 1)), data.draw(st.binary(max_size=6))
    payload[at : at + len(noise)] = noise
    try:
        decoded = codec.decode(bytes(payload), update.size)
    except BadUpdate:
        return
    assert decoded.shape == update.shape and np.isfinite(decoded).all()
