"""Samples that are dicts, as Hugging Face's and Flower's data sets give them."""

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.fl_runtime.learning.loaders import as_splits
from pinchlab.fl_runtime.settings import DataSettings


def read(keys, **settings):
    """Each key holds its own place in `keys`, unless it is named as text."""
    text = ("path", "text")
    sample = {key: "a" if key.startswith(text) else at for at, key in enumerate(keys.split())}
    train = as_splits(([sample] * 3, None), DataSettings(loader="my:load", **settings), "")["train"]
    return [keys.split()[array[0]] for array in (train.inputs, train.targets)]


@pytest.mark.parametrize(
    ("keys", "settings", "chosen"),
    [
        ("img label", {}, ["img", "label"]),
        ("label img", {}, ["img", "label"]),
        ("y x", {}, ["x", "y"]),
        ("path Labels iq", {}, ["iq", "Labels"]),
        ("digit image", {}, ["image", "digit"]),
        ("id pixel_values label", {}, ["pixel_values", "label"]),
        ("b a", {"target_key": "b"}, ["a", "b"]),
        ("img label coarse_label", {"target_key": "coarse_label"}, ["img", "coarse_label"]),
        ("x y snr", {"input_key": "snr", "target_key": "x"}, ["snr", "x"]),
    ],
)
def test_the_input_and_the_target_are_found(keys, settings, chosen):
    assert read(keys, **settings) == chosen


@pytest.mark.parametrize(
    ("keys", "settings", "cause"),
    [
        ("a b", {}, "keys are a, b; say which to use with data.input_key and data.target_key"),
        ("img label coarse_label", {}, "with data.target_key$"),
        ("input_ids attention_mask input_type label", {}, "with data.input_key$"),
        ("x y snr", {"target_key": "snr"}, "with data.input_key$"),
        ("img y class_weight", {}, "with data.target_key$"),
        ("features price class_id", {}, "with data.target_key$"),
        ("image text_label idx", {}, "text_label is not a number"),
        ("image text_label text_class idx", {}, "with data.target_key$"),
        ("img label", {"target_key": "lable"}, "target_key is lable, but .* are img, label"),
    ],
)
def test_nothing_is_guessed_where_it_is_unclear(keys, settings, cause):
    with pytest.raises(InputError, match=cause):
        read(keys, **settings)


def test_splits_by_name_and_columns_by_name():
    columns = {"label": [1, 0], "img": np.eye(2)}
    given = {"train": columns, "test": [{"img": [5, 6], "label": 1}]}
    splits = as_splits(given, DataSettings(), "")
    assert {name: (s.inputs.tolist(), s.targets.tolist()) for name, s in splits.items()} == {
        "train": ([[1, 0], [0, 1]], [1, 0]),
        "test": ([[5, 6]], [1]),
    }
