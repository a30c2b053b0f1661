"""Puts the name of the device at fault into an error's message."""

from collections.abc import Iterator
from contextlib import contextmanager

from pinchlab._errors import HardwareError, InputError, Interrupted, PinchlabError


@contextmanager
def blamed_on(label: str) -> Iterator[None]:
    """Raise any error inside as a `HardwareError` or `InputError` that starts with `label`.

    Plug-ins and vendors' bindings may raise any type, and the user gets one kind of message.
    """
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        cause = error if isinstance(error, PinchlabError) else f"{type(error).__name__}: {error}"
        kind = InputError if isinstance(error, InputError) else HardwareError
        raise kind(f"{label}: {cause}") from error
