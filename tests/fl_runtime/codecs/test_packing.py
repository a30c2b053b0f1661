"""What is uploaded of a model, and what is refused."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

import pinchlab
from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab.fl_runtime.codecs.protocol import BadUpdate
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.codecs.trial import CodecTrial
from pinchlab.fl_runtime.layout import Layout
from pinchlab.fl_runtime.learning.flat_model import FlatModel
from pinchlab.fl_runtime.transport import Order
from tests.fl_runtime.codecs.support import CODECS, name_of, own, packing_of, sealed
from tests.fl_runtime.toys import LAYOUT, ToyLearner, ToyTask

START = ToyTask().initial_weights()
TRAINED = ToyLearner("c").train(Order("c", 0, START, 0)).weights
ALL = [{"name": "none"}, *CODECS]


def pack(packing, start=START, trained=TRAINED, memory=None):
    return packing.pack(start, trained, {} if memory is None else memory, np.random.default_rng(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_only_what_is_trained_travels_and_in_its_own_precision(dtype):
    module = nn.Sequential(nn.Linear(30, 20), nn.BatchNorm1d(20), nn.Linear(20, 3)).to(dtype)
    module[0].requires_grad_(False)
    flat = FlatModel(module)
    start = flat.weights()
    with torch.no_grad():
        module(torch.ones(4, 30, dtype=dtype).cumsum(0))
        module[2].weight += 0.37
    packing = packing_of({"name": "none"}, flat.layout)
    packed = pack(packing, start, flat.weights())
    assert packed.size == dtype.itemsize * (4 * 20 + 20 * 3 + 3) + 4 + 4
    assert np.array_equal(packing.unpack(packed, start), flat.weights())

    module[0].bias += 1
    with pytest.raises(BadUpdate, match="changed a frozen parameter"):
        pack(packing, start, flat.weights())


def test_the_rounding_of_a_half_precision_model_is_not_taken_for_an_update():
    flat = FlatModel(nn.Linear(9, 1).half())
    start = np.linspace(0.1, 0.9, 10, dtype=np.float32)
    flat.load(start)
    packing = packing_of({"name": "top_k", "fraction": 0.2}, flat.layout)
    packed = pack(packing, start, flat.weights(), memory := {})
    assert np.array_equal(packing.unpack(packed, start), start) and not memory["residual"].any()


@pytest.mark.parametrize("codec", ALL, ids=name_of)
def test_buffers_arrive_exact(codec):
    packing = packing_of(codec)
    assert np.array_equal(packing.unpack(pack(packing), START)[5:], TRAINED[5:])


@pytest.mark.slow
@given(st.sampled_from(ALL), st.integers(0, 40), st.integers(0, 40), st.binary(max_size=8))
def test_any_damage_to_an_upload_is_refused(codec, at, cut, noise):
    packing = packing_of(codec)
    whole = pack(packing).tobytes()
    assume((damaged := whole[:at] + noise + whole[at + cut :]) != whole)
    with pytest.raises(BadUpdate):
        packing.unpack(np.frombuffer(damaged, np.uint8), START)


@pytest.mark.parametrize("codec", ALL[:3], ids=name_of)
def test_a_flip_of_any_bit_and_a_cut_at_any_byte_are_refused(codec):
    packing = packing_of(codec)
    whole = pack(packing)
    flips = np.packbits(np.eye(8 * whole.size, dtype=bool), axis=1) ^ whole
    cuts = [sealed(whole.tobytes()[:length]) for length in range(whole.size - 4)]
    for damaged in [*flips, *cuts, whole[:0], sealed(whole.tobytes())]:
        with pytest.raises(BadUpdate):
            packing.unpack(damaged, START)


class Faulty(pinchlab.Codec):
    def __init__(self, shapes, fault):
        assert shapes == [(5,)]
        self.fault, self.calls = fault, 0

    def encode(self, update, memory, rng):
        self.calls += 1
        memory["kept"] = {"keeps a set": {1}, "numbers its keys": [{3: 1}]}.get(self.fault, 1)
        self.sent = update * (self.calls if self.fault == "counts" else 1)
        faults = {"gives an array": update, "bloats": bytes(2**21)}
        return faults.get(self.fault, self.sent.tobytes())

    def decode(self, payload, size):
        if self.fault == "peeks":
            return self.sent
        faults = {"expands": np.zeros(size + 1), "gives NaN": np.full(size, np.nan)}
        return faults.get(self.fault, np.frombuffer(payload, np.float32))


def trial(codec, layout=LAYOUT):
    return CodecTrial.of(CodecSettings(**codec), layout, ToyLearner("c"), Order("c", 0, START, 0))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("gives an array", "Faulty: encode: it must return bytes, not ndarray"),
        ("bloats", "over the limit"),
        ("expands", r"Faulty: decode: it must return 5 real numbers in one row, not .* \(6,\)"),
        ("gives NaN", "NaN"),
        ("peeks", "decode: AttributeError"),
        ("counts", "keep its state in `memory`"),
        ("keeps a set", "cannot be checkpointed: set is"),
        ("numbers its keys", "keys must be text, not 3"),
    ],
)
def test_a_faulty_codec_is_named_before_the_run(fault, words):
    assert trial({"name": f"{__name__}:Faulty", "options": {"fault": None}}).upload_bytes == 36
    with pytest.raises(InputError, match=words):
        trial({"name": f"{__name__}:Faulty", "options": {"fault": fault}})


@pytest.mark.parametrize(
    ("codec", "words"),
    [({"name": "builtins:object"}, "derive it from"), (own("Signs", gian=1), "'gian'")],
)
def test_a_codec_that_cannot_be_made_is_named(codec, words):
    with pytest.raises(InputError, match=words):
        trial(codec)


def test_a_frozen_parameter_that_the_model_moves_by_hand_is_still_uploaded():
    moved = trial({"name": "none"}, Layout(LAYOUT.entries, frozen=["weight"]))
    assert (moved.upload_bytes, moved.packing) == (32, None)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"bits": 4}, "give its name too"),
        ({"name": "quantize", "bits": 1}, "bits: should be greater than or equal to 2"),
        ({"name": "top_k", "fraction": 5}, "fraction: should be less than or equal to 1"),
        ({"name": "quantize", "options": {"bits": 4}}, "quantize takes none"),
        ({"name": "mine:Codec", "bits": 4}, "bits is for a built-in codec"),
        ("gzip", "not one of: none, quantize, top_k, file.py:name"),
    ],
)
def test_a_setting_that_would_not_do_what_it_says_is_refused(given, words):
    with pytest.raises(InputError, match=words):
        validate(given, CodecSettings, "codec")
