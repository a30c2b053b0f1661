import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab.fl_runtime.network import wire

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.binary(max_size=64), st.integers(0, 2**62), st.floats(), st.integers(0, 3))
def test_an_update_round_trips_bit_for_bit_at_any_alignment(raw, task, loss, offset):
    weights = np.frombuffer(raw[: len(raw) // 4 * 4], np.float32)
    head, body = wire.encode(wire.LanUpdate(token="t", task=task, compute_s=1, loss=loss), weights)
    shifted = memoryview(bytes(offset) + bytes(body))[offset:]
    header, payload = wire.decode([head, shifted])
    assert header.task == task
    assert header.loss == loss or (math.isnan(loss) and math.isnan(header.loss))
    received = wire.weights_in(payload, weights.size)
    assert received.flags.aligned and received.tobytes() == weights.tobytes()


def test_weights_are_copied_neither_out_nor_in():
    weights = np.ones(100, np.float32)
    body = wire.encode(wire.Train(task=1, seed=1), weights)[1]
    assert np.shares_memory(wire.weights_in(body, 100), weights)


@pytest.mark.slow
@given(st.sampled_from(list(wire.Hello.model_fields)), JSON)
def test_any_value_in_a_hello_is_either_refused_or_safe_to_log(key, value):
    hello = {"kind": "hello", "run": "r", "client": "a", "layout": "l", "label_counts": [1]}
    try:
        header, _ = wire.decode([json.dumps(hello | {key: value}).encode()])
    except wire.Malformed as error:
        assert str(error).isprintable() and len(str(error)) <= wire.MAX_TEXT
    else:
        assert (header.client + header.layout).isprintable()
        assert all(type(count) is int and count >= 0 for count in header.label_counts)


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([], "no header"),
        ([b" " * wire.MAX_HEADER_BYTES + b"{}"], "at most 4 MiB"),
        ([b'{"kind": "ping"}', b""], "2 frames instead of 1"),
        ([b'{"kind": "train", "task": 1, "seed": 1}'], "1 frames instead of 2"),
        ([b'{"kind": "train", "task": 1, "seed": 1, "compute_s": NaN}', b""], "compute_s"),
        ([b'{"kind": "offer", "format_version": 3}'], "version 3 and the other version 2"),
    ],
)
def test_a_malformed_message_is_named(frames, words):
    with pytest.raises(wire.Malformed, match=words):
        wire.decode(frames)
