"""The `pinchlab watch` command, which serves a live page of a run."""

from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from pinchlab.controller.cli.output import stderr, stdout
from pinchlab.controller.cli.signals import cancel_on_signals

commands = typer.Typer()


@commands.command()
def watch(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder; it need not exist yet.")
    ],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 picks a free one.")
    ] = 0,
) -> None:
    """Follow a run on a live page. It only reads the folder."""
    from pinchlab.controller.reporting.live.server import LiveServer

    cancel = cancel_on_signals()
    with LiveServer(folder, port) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        stdout.print(server.url)
        stderr.print(f"Open that address to watch {folder}. Ctrl-C ends the page, not the run.")
        while not cancel.wait(0.2):
            pass
        server.shutdown()
