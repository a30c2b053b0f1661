"""Makes the codec that a recipe names. A user's code runs only if this host's user named it."""

from pinchlab._errors import InputError
from pinchlab._plugins import source_digest
from pinchlab.fl_runtime.codecs.protocol import Codec
from pinchlab.fl_runtime.codecs.quantize import Quantize
from pinchlab.fl_runtime.codecs.recipe import Recipe, signature
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.codecs.top_k import TopK
from pinchlab.fl_runtime.own_code import blaming, call_own, check_same_source


def make_codec(recipe: Recipe, here: CodecSettings) -> Codec | None:
    """Return the recipe's codec, or None if it has none. `here` is this host's own setting."""
    match recipe.codec:
        case "none":
            return None
        case "quantize":
            return Quantize(recipe.bits)
        case "top_k":
            return TopK(recipe.fraction, recipe.error_feedback)
        case "own":
            return _own(recipe, here)


def check_own_codec(recipe: Recipe, here: CodecSettings) -> None:
    """Refuse a client's copy of a user's codec if its files are not the server's."""
    if recipe.codec == "own":
        check_same_source("codec", here.name, source_digest(here.name), recipe.code)


def _own(recipe: Recipe, here: CodecSettings) -> Codec:
    name = recipe.own.partition(" ")[0]
    if not here.name.endswith(f":{name}"):
        raise InputError(f"this run has a codec of its own: give --codec FILE.py:{name}")
    if signature(here) != recipe.own:
        raise InputError(
            f"the options of codec {name} are not the server's: "
            "give the same with --set codec.options.KEY=VALUE"
        )
    shapes = [tensor.shape for tensor in recipe.tensors if tensor.route == "encoded"]
    with blaming(f"codec {here.name}", InputError):
        codec = call_own(here.name, {"shapes": shapes}, here.options)
    if not isinstance(codec, Codec):
        raise InputError(f"codec {here.name}: derive it from pinchlab.Codec")
    return codec
