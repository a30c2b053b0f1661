"""A process that runs the virtual cells that its parent sends it."""

import json
import os
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from pinchlab._children import take_parent_pipe
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.studies.fingerprint import Fingerprint
from pinchlab.controller.studies.results import run_cell


def main() -> None:
    """Run a cell for each line of standard input, and answer each with an empty line."""
    # A user's model may print, and standard output is the channel to the parent.
    done = os.dup(1)
    os.dup2(2, 1)
    pipe = take_parent_pipe()
    lines: SimpleQueue[str] = SimpleQueue()
    cancel = Event()

    def listen() -> None:
        with open(pipe, encoding="utf-8") as orders:
            for line in orders:
                lines.put(line)
        cancel.set()
        lines.put("")

    Thread(target=listen, daemon=True).start()
    for line in iter(lines.get, ""):
        order = json.loads(line)
        settings = ExperimentSettings.model_validate(order["settings"])
        fingerprint = Fingerprint.model_validate(order["fingerprint"])
        run_cell(settings, fingerprint, Path(order["folder"]), cancel)
        if not cancel.is_set():
            os.write(done, b"\n")


if __name__ == "__main__":
    main()
