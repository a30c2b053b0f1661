"""The list of commands, and the one place where errors become exit statuses."""

import importlib
import io
import os
import sys

import typer

from pinchlab._errors import Interrupted, PinchlabError
from pinchlab.controller.cli.output import stderr

# Each module holds a `commands` Typer, and imports what is slow inside its functions.
_MODULES = (
    "experiments",
    "reports",
    "watch",
    "study",
    "client",
    "sweep",
    "calibrate",
    "optimize",
    "bring_up",
    "carriage",
    "radio",
    "modem",
    "mock",
)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Federated learning over a pinching antenna, on a real rig or its mocks.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in _MODULES:
        app.add_typer(importlib.import_module(f"{__package__}.{name}").commands)
    return app


def main() -> None:
    # Our matrices are small: more threads only spin, and take the cores from the clients.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="pinchlab")
    except KeyboardInterrupt:
        sys.exit(Interrupted.exit_status)
    except (PinchlabError, OSError) as error:
        stderr.print(f"error: {error}", style="red")
        sys.exit(getattr(error, "exit_status", 1))
