"""Helpers for tests that use pinchlab as a user does."""

import functools
import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from pinchlab._settings import validate
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.controller.settings.starter import write_starter
from tests import forked

ROOT = Path(__file__).resolve().parent.parent
PINCHLAB = [sys.executable, "-m", "pinchlab"]


def starter_by_stops(folder):
    """Write the starter files, for an empty room that is swept by stops. Return the experiment."""
    experiment = write_starter(folder)[0]
    for path, old, new in (
        (experiment, "method: auto", "method: stops"),
        (folder / "physics.yaml", "preset: lab", "preset: default"),
    ):
        path.write_text(path.read_text().replace(old, new))
    return experiment


def in_real_time(test):
    """Give a test of real-time signals three tries, since a busy host can spoil any one of them."""

    @functools.wraps(test)
    def tried(*arguments, **fixtures):
        for _ in range(2):
            with suppress(AssertionError):
                return test(*arguments, **fixtures)
        return test(*arguments, **fixtures)

    return tried


def run_cli(*arguments, status=0, cwd=None, typed=None, timeout=240):
    """Run a command, and check its exit status and that it showed no traceback."""
    command = [*PINCHLAB, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with forked.popen(command, text=True, cwd=cwd, **pipes) as process:
        try:
            outputs = process.communicate(typed, timeout)
        finally:
            process.kill()
    done = subprocess.CompletedProcess(command, process.returncode, *outputs)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


def public_data(name):
    """Third-party measurements are not ours to ship, so their tests skip without them."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the checkout")
    return path


def blocks(page):
    """The language, the file name and the text of each code block of a page of the manual."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def complete_rig(given, place, folder=Path()):
    return validate(given, RigSettings, place, folder)
