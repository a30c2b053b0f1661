"""What every command shares: its options, its two output streams and the cancel flag."""

import _thread
import json
import signal
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from pinchlab._files import plain

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting; dots join nested keys."),
]
OutOption = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Folder to write.")]

# Markup is off because client names and paths are users' text.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_json(result: Any) -> None:
    print(json.dumps(plain(result)), flush=True)


def warn(message: str) -> None:
    stderr.print(f"warning: {message}", style="yellow")


def table_of(*words: str, numbers: Sequence[str] = ()) -> Table:
    """Return a plain table with columns of text, followed by right-aligned columns of numbers."""
    columns = [Column(title, overflow="fold") for title in words]
    columns += [Column(title, justify="right", no_wrap=True) for title in numbers]
    return Table(*columns, box=None, pad_edge=False)


def new_folder(name: str) -> Path:
    """Return an unused path under runs/, named with the date and time. It is not created."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (Path("runs", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def cancel_on_signals() -> Event:
    """Return a flag that Ctrl-C, SIGTERM and SIGHUP set, so that a command can stop cleanly."""
    cancel = Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is None:
            continue
        # Under nohup the user has asked that a closed terminal not end the run.
        if name != "SIGHUP" or signal.getsignal(number) is not signal.SIG_IGN:
            # From a thread: a handler that interrupts cancel.wait() would deadlock on its lock.
            signal.signal(number, lambda *_: _thread.start_new_thread(cancel.set, ()))
    return cancel
