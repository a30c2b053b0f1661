"""How long a report takes, and how the live page copes with a long log."""

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

from benchmarks._experiments import starter_run
from pinchlab.controller.records.folder import EVENTS
from pinchlab.controller.records.run import Run
from pinchlab.controller.reporting.live.state import FolderWatcher
from pinchlab.controller.reporting.report import write_report

LONG_LOG = 300_000


def timed(title: str, work: Callable[[], object], target: str = "") -> None:
    began = time.perf_counter()
    work()
    print(f"{title:<50}{time.perf_counter() - began:8.3f} s  {target}", flush=True)


def lengthen(run: Run) -> None:
    """Repeats the run's own training events, with the counters running on."""
    training = [e for e in run.events if e["event"] in ("arrival", "aggregate", "evaluate")]
    with (run.folder / EVENTS).open("a") as log:
        for seq, event in enumerate(islice(cycle(training), LONG_LOG), len(run.events)):
            print(json.dumps(event | {"seq": seq, "t_s": seq / 100}), file=log)


def catch_up(follower: FolderWatcher) -> None:
    while follower.poll()["run"]["catching_up"]:
        pass


def main() -> None:
    for clients in (10, 100):
        with starter_run(0, {"rig.physics.clients": clients, "rounds": 30}) as run:
            timed(f"report, {clients} clients", partial(write_report, run.folder), "(about 2 s)")
    fedraw = {"rig.physics.clients": 100, "strategy.name": "fedraw", "data.partition": "rare"}
    with starter_run(0, fedraw) as run:
        lengthen(run)
        follower, size = FolderWatcher(run.folder), f"100 clients, {LONG_LOG:,} events"
        timed(f"report, {size}", partial(write_report, run.folder))
        timed(f"live page's first read, {size}", partial(catch_up, follower))
        timed("each later poll", lambda: json.dumps(follower.poll()), "(well under 1 s)")


if __name__ == "__main__":
    main()
