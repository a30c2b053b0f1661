"""What Windows does differently, simulated. None of this has run on Windows itself."""

import errno
import os
import subprocess

import pytest

from pinchlab import InputError, RunError, _children, _files
from pinchlab.drivers.carriage.carriage import open_carriage
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.carriage.device import MockCarriage
from pinchlab.mocks.carriage.settings import MockCarriageSettings

SAYS_WHAT_A_THREAD_FINDS = """
import os, threading

def start(thread, start=threading.Thread.start):
    os.write(report, b"%d\\n" % os.path.samestat(os.fstat(0), os.stat(os.devnull)))
    start(thread)

report = os.dup(1)
"""
WAITS = {
    "mock or client": """
from pinchlab._children import watch_parent
threading.Thread.start = start
watch_parent((parent_gone := threading.Event()).set)
parent_gone.wait()
""",
    "study worker": """
from pinchlab.controller.studies.worker import main
threading.Thread.start = start
main()
""",
}


@pytest.mark.slow
def test_the_mock_s_carriage_needs_no_pseudo_terminal(monkeypatch):
    monkeypatch.delattr(os, "openpty")
    with (
        MockCarriage(MockCarriageSettings(), 1.0, seed=1) as mock,
        open_carriage(CarriageSettings(**mock.driver_settings()), 1.0) as carriage,
    ):
        carriage.home()
        carriage.move_to(0.4)
        assert mock.true_position_m == pytest.approx(0.4, abs=2e-4)
    with pytest.raises(InputError, match="transport: socket"):
        MockCarriage(MockCarriageSettings(transport="pty"), 1.0, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WAITS)
def test_a_child_waits_for_its_parent_without_reading_standard_input(kind, tmp_path):
    (tmp_path / "child.py").write_text(SAYS_WHAT_A_THREAD_FINDS + WAITS[kind])
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    child = _children.start_child("child", environment={"PYTHONPATH": path})
    assert child.stdout.readline() == b"1\n" and child.poll() is None
    child.communicate()
    assert child.returncode == 0


def test_a_child_gets_a_process_group_of_its_own(monkeypatch):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(_children, "Popen", lambda _, **options: options)
    assert _children.start_child("child")["creationflags"] == 0x200


def held_open(monkeypatch, tries):
    """Refuse to replace a file this many times, as Windows does while a viewer has it open."""
    refusals, replace = [PermissionError(errno.EACCES, "Access is denied")] * tries, os.replace

    def refusing(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)


def test_a_file_is_replaced_once_its_viewer_lets_go(tmp_path, monkeypatch):
    (path := tmp_path / "run.json").write_text("old")
    monkeypatch.setattr(_files, "_REPLACE_WAIT_S", 60)
    held_open(monkeypatch, tries=3)
    _files.write_atomically(path, "new")
    assert path.read_text() == "new" and list(tmp_path.iterdir()) == [path]


def test_a_file_that_stays_open_is_kept_and_the_cause_is_named(tmp_path, monkeypatch):
    (path := tmp_path / "results.csv").write_text("old")
    monkeypatch.setattr(_files, "_REPLACE_WAIT_S", 0.05)
    held_open(monkeypatch, tries=100)
    with pytest.raises(RunError, match=r"results\.csv: Access is denied; close any program"):
        _files.write_atomically(path, "new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
