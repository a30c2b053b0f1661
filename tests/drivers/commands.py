"""Runs a pinchlab command inside the test's own process, which saves starting an interpreter.

Use `tests.support.run_cli` where the process itself matters: for signals, for what is imported,
or for a library that reads the environment when it is loaded.
"""

import contextlib
import io
import json
import signal
import subprocess
import sys
from unittest import mock

import pytest

from pinchlab.controller.cli.main import main


def run_here(*arguments, status=0, cwd="."):
    """Run a command and check its exit status. Any exception that it lets out fails the test."""
    arguments = [*map(str, arguments)]
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["pinchlab", *arguments]),
        # The command must not take Ctrl-C away from pytest.
        mock.patch.object(signal, "signal"),
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    assert ended.value.code == status, stderr.getvalue()
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def json_here(*arguments, **options):
    return json.loads(run_here(*arguments, "--json", **options).stdout)
