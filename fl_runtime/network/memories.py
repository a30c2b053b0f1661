"""Keeps each real client's codec memory, such as error feedback, so that a run can resume.

A memory is named by the task that left it. Every order names the memory to start from, and the
one that the last checkpoint refers to. A remote client holds on to both. A local client dies with
the controller, so it writes each memory to a folder, from which the server fills its checkpoint.
"""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from pinchlab.fl_runtime.checkpoint import checkpoint_bytes, read_state
from pinchlab.fl_runtime.codecs.protocol import Memory
from pinchlab.fl_runtime.strategies.protocol import State


class ClientMemories:
    """The memories that one client's server may still ask it to start from."""

    def __init__(self, folder: Path | None = None) -> None:
        """A local client is given its server's `MemoryLedger.folder`."""
        self._folder = folder
        self._by_task: dict[int, Memory] = {}

    def get(self, task: int | None) -> Memory | None:
        """Return the memory that a task left, or None if it is lost. No task leaves it empty."""
        if task is None:
            return {}
        if task not in self._by_task and (memory := _read(self._folder, task)) is not None:
            self._by_task[task] = memory
        return self._by_task.get(task)

    def put(self, task: int, memory: Memory) -> None:
        self._by_task[task] = memory
        if self._folder and memory:
            _write(self._folder, task, memory)

    def forget_all_but(self, used: int | None, checkpointed: int | None) -> None:
        # The checkpoint itself holds a local client's memory.
        needed: Collection[int | None] = [used] if self._folder else [used, checkpointed]
        for task in self._by_task.keys() - needed:
            del self._by_task[task]
            if self._folder:
                _file(self._folder, task).unlink(missing_ok=True)


class MemoryLedger:
    """The server's record of which memory each client is to start from."""

    def __init__(self, has_codec: bool) -> None:
        self.used: dict[str, int] = {}
        """Each client's last task whose update the strategy took."""
        self.checkpointed: dict[str, int] = {}
        """What `used` was at the last checkpoint."""
        self.folder = Path(tempfile.mkdtemp(prefix="pinchlab-codec-")) if has_codec else None
        """Where the local clients write their memories."""

    def state(self) -> State:
        """Return what a checkpoint holds. No order may be sent until that has been written."""
        self.checkpointed = dict(self.used)
        memories = {client: _read(self.folder, task) for client, task in self.used.items()}
        return {"used": self.checkpointed, "memories": memories}

    def restore(self, state: State) -> None:
        self.used, self.checkpointed = dict(state["used"]), dict(state["used"])
        for client, memory in state["memories"].items():
            if self.folder and memory:
                _write(self.folder, self.used[client], memory)

    def close(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


def _file(folder: Path, task: int) -> Path:
    return folder / f"{task}.safetensors"


def _read(folder: Path | None, task: int) -> Memory | None:
    return read_state(_file(folder, task)) if folder and _file(folder, task).exists() else None


def _write(folder: Path, task: int, memory: Memory) -> None:
    # Nothing reads it before its update has arrived, so it needs no rename and no slow fsync.
    with _file(folder, task).open("wb") as file:
        file.writelines(checkpoint_bytes(memory))
