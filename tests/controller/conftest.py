import pytest

from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.virtual import Echo


@pytest.fixture
def untrained(monkeypatch):
    """Virtual clients return the model as it came, for tests of anything but what is learned."""

    def echo(task, client):
        learner = Echo()
        learner.label_counts = task.label_counts(client)
        return learner

    monkeypatch.setattr(Task, "learner", echo)
