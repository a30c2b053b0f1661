"""Refuses to resume a run on other data than it began with."""

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.controller.records.manifest import Manifest, TaskFacts
from pinchlab.controller.records.run import Run
from pinchlab.fl_runtime.learning.task import Task


def check_same_data(run: Run, task: Task) -> None:
    """Raises an InputError if the data that `task` has loaded are not those of the stored run."""
    change = _change(run.manifest, task)
    if change is None:
        return
    message = (
        f"{run.folder} began on other data than {task.origin} gives now: {change}. "
        "Restore the data and resume, or start a new run."
    )
    if task.settings.data.loader:
        message += (
            " If you changed nothing that the loader reads or imports, it may give other data "
            "each time: seed any generator that it makes, as in default_rng(0), sort any set or "
            "list of files, and start a new run."
        )
    raise InputError(message)


def _change(manifest: Manifest, task: Task) -> str | None:
    """Describes how the data differ from the run's, if they do."""
    stored = manifest.data_fingerprints
    if not stored:
        return _change_in_counts(manifest.trained, task) if manifest.trained else None
    # A part is on one side only if a client has changed hosts, or a mended model takes other keys.
    changed = [
        part
        for part, found in task.fingerprints_by_part.items()
        if part in stored and not stored[part].matches(found)
    ]
    return f"there is a change in {name_list(changed)}" if changed else None


def _change_in_counts(stored: TaskFacts, task: Task) -> str | None:
    """Compares the counts, which are all that a run with no fingerprints knows of its data."""
    if stored.labels != task.classes:
        return f"the number of labels was {stored.labels} and is {task.classes}"
    held = task.held_counts({})
    # The stored total then includes what clients reported of data that the server cannot see.
    if stored.unlike_their_shares or len(held) < len(task.clients):
        return None
    samples = sum(map(sum, held.values()))
    if stored.samples != samples:
        return f"the number of training samples was {stored.samples} and is {samples}"
    return None
