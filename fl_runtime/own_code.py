"""A fault in a user's model, data loader, strategy or policy becomes a message that locates it."""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pinchlab._errors import PinchlabError
from pinchlab._plugins import load_object


@contextmanager
def blaming(what: str, kind: type[PinchlabError]) -> Iterator[None]:
    """`what` holds the import path, so that the user's own line can be picked out."""
    try:
        yield
    except PinchlabError:
        raise
    except (Exception, SystemExit) as error:
        raise kind(fault_text(what, error)) from error


def fault_text(what: str, error: BaseException, doing: str = "") -> str:
    own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in what]
    line = f", line {own[-1].lineno}" if own else ""
    kind = "" if isinstance(error, PinchlabError) else type(error).__name__
    return ": ".join(filter(None, (what + line, doing, kind, str(error))))


def call_own(import_path: str, offered: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """Call it with the user's options, and with those of `offered` that it names."""
    function = load_object(import_path)
    named = inspect.signature(function).parameters
    return function(**{key: offered[key] for key in offered if key in named} | dict(options))
