"""Starts pinchlab's processes as forks of a server that has already imported what they need.

A new interpreter spends seconds on imports, and the tests start hundreds. A fork is a process of
its own, with its own streams, signals and exit status, but it is not its starter's child. So a
test of the process tree, or of what gets imported, uses `subprocess` instead.
"""

import atexit
import functools
import gc
import importlib
import json
import multiprocessing
import os
import runpy
import select
import shlex
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
from pathlib import Path

_PRELOADED = (
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_svg",
    "pinchlab.controller.experiment.running",
    "pinchlab.controller.reporting.report",
    "pinchlab.controller.studies.worker",
    "pinchlab.fl_runtime.learning.trainer",
    "pinchlab.fl_runtime.network.local_process",
    "pinchlab.mocks.host",
)
_LARGEST_REQUEST_BYTES = 1 << 17


def _relevant(environment):
    set_by_libraries = ("PYTEST_", "TORCHINDUCTOR_")
    return {key: text for key, text in environment.items() if not key.startswith(set_by_libraries)}


_FIRST_ENVIRONMENT = dict(os.environ)


def popen(command, **options):
    """Start `python [-P] -m MODULE ...` as `subprocess.Popen` would, in a fork where possible."""
    # Only a new interpreter would heed a test's own variables, such as PYTHONPATH.
    usual = _relevant(options.get("env") or os.environ) == _relevant(_FIRST_ENVIRONMENT)
    return (_Fork if usual else subprocess.Popen)(command, **options)


def fork_children():
    """Make the product start its mocks, clients and workers as forks too."""
    importlib.import_module("pinchlab._children").Popen = popen


@functools.cache
def command_folder():
    """Return a folder with a `pinchlab` command for shell scripts, which runs in a fork.

    It imports pinchlab's own modules anew, in the order in which the installed command would.
    """
    address = _server_address()
    script = Path(address).with_name("pinchlab")
    command = shlex.join([sys.executable, "-P", "-S", __file__, "command", address])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o700)
    return script.parent


class _Fork(subprocess.Popen):
    """A `Popen` whose process is forked by the server, which also reports its exit status."""

    def __init__(self, command, *, cwd=None, start_new_session=False, import_anew=False, **options):
        self._request = {
            "command": [str(part) for part in command],
            "cwd": str(Path(cwd or ".").resolve()),
            "new_session": start_new_session,
            "import_anew": import_anew,
        }
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        pipes = arguments[10:16]
        stdin, _, _, stdout, _, stderr = pipes
        streams = [
            own if given == -1 else given for own, given in enumerate([stdin, stdout, stderr])
        ]
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(_server_address())
            socket.send_fds(connection, [json.dumps(self._request).encode()], streams)
            self._replies = connection.makefile("rb", buffering=0)
        self._close_pipe_fds(*pipes)
        self.pid = int(self._replies.readline())

    def poll(self):
        try:
            return self.wait(0)
        except subprocess.TimeoutExpired:
            return None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._replies], [], [], timeout and max(timeout, 0))[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._replies:
                self.returncode = int(self._replies.readline())
        return self.returncode


@functools.cache
def _server_address():
    """Start the server, which ends when this process does, and return its socket's path."""
    if __name__ == "__main__":
        return _GIVEN_ADDRESS
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    address = os.path.join(folder, "forks")
    server = subprocess.Popen(
        [sys.executable, "-P", __file__, "serve", address],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_FIRST_ENVIRONMENT,
    )
    atexit.register(server.communicate)
    assert server.stdout.readline() == b"ready\n", "the fork server did not start"
    return address


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = 1000

    def finish_request(self, connection, _):
        """Run the requested process, and reply with its id and then with its exit status."""
        text, streams, *_ = socket.recv_fds(connection, _LARGEST_REQUEST_BYTES, 3)
        process = multiprocessing.get_context("fork").Process(
            target=_become, args=(streams, [connection, self.socket]), kwargs=json.loads(text)
        )
        process.start()
        for stream in streams:
            os.close(stream)
        connection.sendall(b"%d\n" % process.pid)
        process.join()
        connection.sendall(b"%d\n" % process.exitcode)

    def handle_error(self, *_):
        """Say nothing, since a test may kill a starter before it hears the exit status."""


def _become(streams, inherited_sockets, command, cwd, new_session, import_anew):
    """Turn this fork into the process that `command` would have started."""
    for inherited in inherited_sockets:
        inherited.close()
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
        os.close(stream)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    if new_session:
        os.setsid()
    os.chdir(cwd)
    if command[1] != "-P":
        sys.path.insert(0, cwd)
    if import_anew:
        for name in [name for name in sys.modules if name.partition(".")[0] == "pinchlab"]:
            del sys.modules[name]
        fork_children()
    module, *sys.argv[1:] = command[command.index("-m") + 1 :]
    if module != "pinchlab":
        # runpy warns of a module that has been imported already.
        sys.modules.pop(module, None)
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _serve(address):
    fork_children()
    for module in _PRELOADED:
        importlib.import_module(module)
    importlib.import_module("pinchlab.controller.cli.main").build_app()
    # The collector would write to, and so copy, every page of the libraries.
    gc.freeze()
    server = _Server(address, None)
    print("ready", flush=True)
    while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
        server.handle_request()
        server.collect_children()
    os._exit(0)


if __name__ == "__main__":
    _ROLE, _GIVEN_ADDRESS, *_ARGUMENTS = sys.argv[1:]
    if _ROLE == "serve":
        _serve(_GIVEN_ADDRESS)
    else:
        _COMMAND = [sys.executable, "-P", "-m", "pinchlab", *_ARGUMENTS]
        sys.exit(_Fork(_COMMAND, import_anew=True).wait())
