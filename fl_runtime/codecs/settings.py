"""The `codec` key of an experiment."""

from pinchlab._settings import Settings


class CodecSettings(Settings):
    name: str = "none"
