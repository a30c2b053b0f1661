"""Turns a policy's state into JSON and arrays, and back into values of the same types."""

import hashlib
import json
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict, deque, Counter)}


def pack(value: Any) -> Any:
    """Copy a value into lists that name its types. Raise TypeError if it could not be restored."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _COLLECTIONS.values():
        return [kind.__name__, list(map(pack, value))]
    if kind in _MAPPINGS.values():
        return [kind.__name__, [[pack(key), pack(each)] for key, each in value.items()]]
    if kind is defaultdict and value.default_factory in _FACTORIES.values():
        return ["defaultdict", pack(dict(value)), value.default_factory.__name__]
    if kind is deque:
        return ["deque", pack(list(value)), value.maxlen]
    if kind is np.str_:
        return str(value)
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        return ["array" if kind is np.ndarray else "scalar", value.flatten(), list(value.shape)]
    if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return ["generator", pack(value.bit_generator.state)]
    raise TypeError(f"a checkpoint cannot hold a {kind.__name__}")


def unpack(packed: Any) -> Any:
    """Rebuild the value that `pack` was given."""
    match packed:
        case ["defaultdict", items, factory]:
            return defaultdict(_FACTORIES[factory], unpack(items))
        case ["deque", items, most]:
            return deque(unpack(items), most)
        case ["array", values, shape]:
            return values.reshape(shape).copy()
        case ["scalar", values, _]:
            return values[0]
        case ["generator", state]:
            generator = np.random.default_rng(0)
            generator.bit_generator.state = unpack(state)
            return generator
        case [kind, items] if kind in _MAPPINGS:
            return _MAPPINGS[kind]({unpack(key): unpack(each) for key, each in items})
        case [kind, items]:
            return _COLLECTIONS[kind](map(unpack, items))
    return packed


def fingerprint(packed: Any) -> str:
    """Return a hash of a packed value, to tell whether it has changed."""
    text = json.dumps(packed, default=lambda array: [array.dtype.str, array.tobytes().hex()])
    return hashlib.sha256(text.encode()).hexdigest()
