"""Runs virtual cells on this host's cores. A worker that dies fails only the cell that it held."""

import json
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event

from pinchlab._children import start_child, stop_child
from pinchlab.controller.studies.cells import Cell
from pinchlab.controller.studies.results import CellResult

_WORKER = "pinchlab.controller.studies.worker"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

Worker = subprocess.Popen[bytes]


def run_locally(
    cells: Sequence[Cell], workers: int, cancel: Event, ended: Callable[[Cell], None]
) -> None:
    """Run the cells in up to `workers` processes, and call `ended` as each one ends."""
    waiting = list(reversed(cells))
    busy: dict[Future[bytes], tuple[Worker, Cell]] = {}
    idle: list[Worker] = []
    with ThreadPoolExecutor(workers) as readers:
        try:
            while (waiting or busy) and not cancel.is_set():
                while waiting and len(busy) < workers:
                    worker = idle.pop() if idle else start_child(_WORKER, environment=_ONE_THREAD)
                    cell = waiting.pop()
                    busy[readers.submit(_hand_over(worker, cell))] = worker, cell
                for reply in wait(busy, timeout=0.1, return_when=FIRST_COMPLETED).done:
                    worker, cell = busy.pop(reply)
                    if reply.result():
                        idle.append(worker)
                    else:
                        stop_child(worker)
                        error = f"its process died with status {worker.returncode} (out of memory?)"
                        result = CellResult.of(cell.settings, outcome="failed", error=error)
                        result.save(cell.folder)
                    ended(cell)
        finally:
            for worker in idle + [worker for worker, _ in busy.values()]:
                stop_child(worker)


def _hand_over(worker: Worker, cell: Cell) -> Callable[[], bytes]:
    """Send a cell to a worker. Returns a function that waits for its reply: empty if it died."""
    assert worker.stdin and worker.stdout
    order = {
        "settings": cell.settings.model_dump(mode="json"),
        "fingerprint": cell.fingerprint.model_dump(mode="json"),
        "folder": str(cell.folder),
    }
    with suppress(OSError):
        worker.stdin.write(json.dumps(order).encode() + b"\n")
        worker.stdin.flush()
    return worker.stdout.readline
