"""The live page's view of a folder that is not a run: a sweep alone, or a list of runs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from pinchlab._errors import PinchlabError
from pinchlab.calibration.files.saved_sweep import load_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import LEVEL_LABELS, Sweep
from pinchlab.controller.records import folder as names
from pinchlab.controller.records.manifest import Manifest
from pinchlab.controller.records.run import load_manifest
from pinchlab.controller.reporting.live.fit import curves_view
from pinchlab.controller.reporting.live.live_summary import STOPS_SHOWN
from pinchlab.controller.reporting.live.status import status_of

RUNS_SHOWN = 100
_MOST_FOLDERS = 3000
_DEEPEST = 5
"""Enough for the cells of a study with parts, from the folder above it."""

Stamp = tuple[int, int] | None


def stamp(path: Path) -> Stamp:
    """Return a value that changes whenever the file is replaced. None if there is no file."""
    status = path.stat() if path.exists() else None
    return (status.st_ino, status.st_mtime_ns) if status else None


def sweep_view(folder: Path) -> dict[str, Any]:
    """Return the readings, the fit and the status of a sweep that has no run."""
    writing = names.is_being_written(folder)
    fitted = stamp(folder / names.CALIBRATION)
    view = _sweep_view(folder, stamp(folder / names.SWEEP), None if writing else fitted)
    return view | {"status": _sweep_status(writing, bool(fitted))}


def _sweep_status(writing: bool | None, fitted: bool) -> str:
    if writing:
        return "running"
    if fitted:
        return "completed"
    return "unknown" if writing is None else "unfinished"


@lru_cache(maxsize=8)
def _sweep_view(folder: Path, _swept: Stamp, fitted: Stamp) -> dict[str, Any]:
    """Load a sweep for the page. The stamps are arguments so that a new file misses the cache."""
    sweep = load_sweep(folder / names.SWEEP)
    fit = Calibration.load(folder / names.CALIBRATION) if fitted else None
    bandwidth_hz = fit.noise_bandwidth_hz if fit else sweep.commonest_bandwidth_hz()
    verdicts = {name: each.verdict for name, each in fit.clients.items()} if fit else {}
    positions_m = np.unique(sweep.x_m).tolist()
    return {
        "level": LEVEL_LABELS[sweep.level],
        "noise_bandwidth_hz": bandwidth_hz,
        "length_m": max([*positions_m, 0.1]),
        "clients": [{"name": name, "verdict": verdicts.get(name)} for name in sweep.clients],
        "positions": len(positions_m),
        "stops": _mean_levels(sweep, bandwidth_hz),
        "fit": curves_view(fit, positions_m[0], positions_m[-1]) if fit and positions_m else None,
    }


def _mean_levels(sweep: Sweep, bandwidth_hz: float | None) -> list[dict[str, Any]]:
    """Return each client's mean level at each position, or over neighbours if there are many."""
    if not len(sweep):
        return []
    positions_m, position = np.unique(sweep.x_m, return_inverse=True)
    groups = np.array_split(positions_m, min(len(positions_m), STOPS_SHOWN))
    group = np.repeat(np.arange(len(groups)), [len(each) for each in groups])[position]
    heard = sweep.status == "ok"
    cells = group[heard], sweep.client_index[heard]
    totals, counts = np.zeros((2, len(groups), len(sweep.clients)))
    np.add.at(totals, cells, sweep.levels_in(bandwidth_hz)[heard])
    np.add.at(counts, cells, 1)
    means = (totals / counts.clip(min=1)).round(2).astype(object)
    means[counts == 0] = None
    return [
        {"x_m": float(x_m.mean()), "snr_db": levels}
        for x_m, levels in zip(groups, means.tolist(), strict=True)
    ]


def listing(folder: Path) -> dict[str, Any]:
    """List the runs and sweeps below a folder, the newest first. It is empty if there are none."""
    looked_at = list(islice(_below(folder), _MOST_FOLDERS))
    found = []
    for path in looked_at:
        with suppress(OSError):
            if record := _record(path):
                found.append((record.stat().st_mtime_ns, path))
    runs = []
    for _, path in sorted(found, reverse=True)[:RUNS_SHOWN]:
        below = path.relative_to(folder).as_posix()
        runs.append({"path": below, "link": f"?run={quote(os.fsencode(below))}", **_entry(path)})
    cut_short = len(found) > RUNS_SHOWN or len(looked_at) == _MOST_FOLDERS
    return {"runs": runs, "cut_short": cut_short} if runs else {}


def _record(folder: Path) -> Path | None:
    """Return the file that a run or a sweep writes last. None if the folder holds neither."""
    if os.path.exists(folder / names.MANIFEST):
        return folder / (names.EVENTS if (folder / names.EVENTS).exists() else names.MANIFEST)
    return folder / names.SWEEP if os.path.exists(folder / names.SWEEP) else None


def _below(folder: Path) -> Iterator[Path]:
    """Yield the folders below one, the nearest first. Links may lead outside, and are skipped."""
    level = [folder]
    for _ in range(_DEEPEST):
        parents, level = level, []
        for parent in parents:
            with suppress(OSError), os.scandir(parent) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                        path = Path(entry.path)
                        yield path
                        if not os.path.exists(path / names.MANIFEST):
                            level.append(path)


def _entry(folder: Path) -> dict[str, str]:
    try:
        if not (folder / names.MANIFEST).exists():
            writing = names.is_being_written(folder)
            fitted = (folder / names.CALIBRATION).exists()
            return {"kind": "sweep", "status": _sweep_status(writing, fitted)}
        manifest = _manifest(folder, stamp(folder / names.MANIFEST))
        return {"kind": manifest.strategy, "status": status_of(folder, manifest)}
    except (PinchlabError, OSError, KeyError):
        return {"kind": "run", "status": "unreadable"}


@lru_cache(maxsize=RUNS_SHOWN)
def _manifest(folder: Path, _stamp: Stamp) -> Manifest:
    return load_manifest(folder)
