"""A process that runs the virtual cells that its parent names, a line each."""

import json
import os
import sys
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.studies.results import run_cell


def main() -> None:
    # A user's model may print, and standard output is the channel to the parent.
    done = os.dup(1)
    os.dup2(2, 1)
    lines: SimpleQueue[str] = SimpleQueue()
    cancel = Event()

    def listen() -> None:
        for line in sys.stdin:
            lines.put(line)
        cancel.set()
        lines.put("")

    Thread(target=listen, daemon=True).start()
    for line in iter(lines.get, ""):
        settings, folder = json.loads(line)
        run_cell(ExperimentSettings.model_validate(settings), Path(folder), cancel)
        if not cancel.is_set():
            os.write(done, b"\n")


if __name__ == "__main__":
    main()
