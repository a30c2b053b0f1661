"""Runs `python -m pinchlab` in a fork of a process that has imported the large libraries.

That saves seconds a command. pinchlab's own modules are still imported anew each time.
"""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "jinja2",
        "matplotlib.backends.backend_agg",
        "matplotlib.backends.backend_svg",
        "matplotlib.figure",
        "pydantic.main",
        "rich.console",
        "scipy.optimize",
        "scipy.ndimage",
        "scipy.stats",
        "torch",
        "typer",
        "zmq",
    ]
)


def run_forked(arguments, cwd, timeout):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _FORKS.Process(target=_be_the_command, args=(arguments, cwd, outputs))
        process.start()
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(arguments, timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *map(Path.read_text, outputs)
        )


def _be_the_command(arguments, cwd, outputs):
    # The collector would write to, and so copy, every page of the libraries.
    gc.freeze()
    for descriptor, path in enumerate(outputs, start=1):
        with path.open("w") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd or ".")
    sys.path.insert(0, os.getcwd())
    sys.argv[1:] = arguments
    runpy.run_module("pinchlab", run_name="__main__", alter_sys=True)
