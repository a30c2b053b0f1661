"""Reads standard input in such a way that Ctrl-C ends the wait."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread

from pinchlab._errors import InputError, check_cancel
from pinchlab.controller.cli.output import stderr

MAX_LINE = 200
_POLL_S = 0.1


def typed(cancel: Event) -> Iterator[str]:
    """Yield text as it is typed, and "" every `_POLL_S` while nothing is."""
    chunks: Queue[bytes] = Queue(16)

    def read() -> None:
        with suppress(OSError):
            while chunk := os.read(0, 4096):
                chunks.put(chunk)
        chunks.put(b"")

    Thread(target=read, name="keyboard", daemon=True).start()
    while True:
        check_cancel(cancel)
        try:
            chunk = chunks.get(timeout=_POLL_S)
            if not chunk:
                return
            yield chunk.decode(errors="replace")
        except Empty:
            yield ""


def lines(cancel: Event) -> Iterator[str]:
    """Yield each line of input, without its ending."""
    rest = ""
    for text in typed(cancel):
        *whole, rest = (rest + text).split("\n")
        yield from whole
        if len(rest) > MAX_LINE:
            raise InputError(f"a line is longer than the limit of {MAX_LINE} characters")
    if rest:
        yield rest


def asker(cancel: Event) -> Callable[[str], str]:
    """Return a function like `input`, which prints its prompts on standard error."""
    answers = lines(cancel)

    def ask(prompt: str) -> str:
        stderr.print(prompt, end="")
        answer = None
        try:
            answer = next(answers, None)
            if answer is None:
                raise EOFError
            return answer
        finally:
            # A terminal shows what is typed, and ends the line itself.
            if answer is None or not os.isatty(0):
                stderr.print(answer or "")

    return ask
