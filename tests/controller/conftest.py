from types import SimpleNamespace

import pytest

from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.transport import Trained


@pytest.fixture
def untrained(monkeypatch):
    """Virtual clients return the model as it came, for tests of anything but what is learned."""

    def echo(task, client):
        return SimpleNamespace(
            label_counts=task.label_counts(client),
            layout_digest=task.layout.digest,
            train=lambda order: Trained(order.weights),
        )

    monkeypatch.setattr(Task, "learner", echo)
