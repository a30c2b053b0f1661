"""Finds which keys hold the input and the target, in samples that are dicts."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinchlab._errors import InputError
from pinchlab.fl_runtime.settings import DataSettings

# A target's word must end its name: `fine_label` is one, and `class_weight` is not.
_INPUT_NAME = re.compile("img|image|input|feature|pixel", re.IGNORECASE)
_TARGET_NAME = re.compile("(label|target|class)(e?s)?$", re.IGNORECASE)


def input_and_target_keys(sample: Mapping[Any, Any], settings: DataSettings) -> tuple[Any, Any]:
    """Return the keys of a sample's input and target. Neither is guessed if it is unclear."""
    place, listed = f"data loader {settings.loader}", ", ".join(map(str, sample))
    named = {"input_key": settings.input_key, "target_key": settings.target_key}
    for setting, key in named.items():
        if key is not None and key not in sample:
            raise InputError(f"{place}: data.{setting} is {key}, but a sample's keys are {listed}")
    free = [key for key in sample if key not in named.values() and _is_numeric(sample[key])]
    # Beside a third key, x and y may well be coordinates.
    pair = len([*free, *filter(None, named.values())]) == 2
    x = settings.input_key or _only(free, _INPUT_NAME, "x" if pair else None)
    others = [key for key in sample if key != x]
    y = settings.target_key or _only(others, _TARGET_NAME, "y" if pair else None)
    if y is not None and not _is_numeric(sample[y]):
        raise InputError(
            f"{place}: a sample's {y} is not a number; number the labels from 0, or name "
            f"another of its keys ({listed}) with data.target_key"
        )
    rest = [key for key in free if key not in (x, y)]
    rivals = y is None and any(_TARGET_NAME.search(str(key)) for key in others)
    if pair and len(rest) == 1 and not rivals:
        x, y = (rest[0] if key is None else key for key in (x, y))
    if x is None or y is None or x == y:
        unclear = [s for s, key in zip(named, (x, y), strict=True) if key is None or x == y]
        raise InputError(
            f"{place}: a sample's keys are {listed}; say which to use with "
            + " and ".join(f"data.{setting}" for setting in unclear)
        )
    return x, y


def _is_numeric(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


def _only(keys: list[Any], name: re.Pattern[str], letter: str | None) -> Any:
    """Return the one key that matches `name` or equals `letter`, or None unless there is one."""
    found = [key for key in keys if str(key).lower() == letter or name.search(str(key))]
    return found[0] if len(found) == 1 else None
