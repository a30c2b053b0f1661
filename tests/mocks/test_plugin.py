"""Another project's tests, using the fixture through its documented surface alone."""

import os
import subprocess
import sys

import pytest

from tests.support import blocks

THEIR_TESTS = """
import sys
from pathlib import Path

import pytest
import serial
import zmq

import pinchlab

TRANSPORTS = [{"carriage": {"transport": name}} for name in ("pty", "socket")]


@pytest.mark.mock_rig(preset="bench", scatter_db=0)
@pytest.mark.parametrize("mock_rig", TRANSPORTS, indirect=True)
def test_with_pinchlabs_drivers(mock_rig):
    with pinchlab.open_rig(mock_rig.rig_file) as rig:
        rig.home()
        rig.move_to(1.5)
        mock_rig.inject("blockage", clients=["c02"], db=6)
        heard = {name: reading.snr_db - 3.01 for name, reading in rig.read_snr().items()}
    assert mock_rig.true_position_m == pytest.approx(1.5, abs=2e-4)
    assert heard == pytest.approx(mock_rig.true_snr_db(), abs=0.3)
    assert not {"torch", "scipy"} & set(sys.modules)


@pytest.mark.parametrize(
    ("mock_rig", "on_a_pty"), list(zip(TRANSPORTS, [True, False])), indirect=["mock_rig"]
)
def test_with_their_own_drivers(mock_rig, on_a_pty):
    assert Path(mock_rig.port).is_char_device() == on_a_pty != ("socket://" in mock_rig.port)
    with serial.serial_for_url(mock_rig.port, 115200, timeout=60) as port:
        assert port.read_until(b"for help]").strip().startswith(b"Grbl 1.1")
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe(b"")
        socket.connect(mock_rig.radios[mock_rig.tones["c01"][0]])
        assert socket.poll(60_000) and len(socket.recv()) % 8 == 0
"""


@pytest.mark.slow
def test_another_project_passes_under_xdist_without_torch_or_scipy(tmp_path):
    (tmp_path / "test_theirs.py").write_text(THEIR_TESTS)
    [example] = [body for _, file, body in blocks("ci.md") if file]
    (tmp_path / "test_documented.py").write_text(example)
    (absent := tmp_path / "absent").mkdir()
    for module in ("torch", "scipy"):
        (absent / f"{module}.py").write_text("raise ImportError('not on this host')")
    path = os.pathsep.join(filter(None, [str(absent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n2", "-q", "--strict-markers", "--basetemp=temp"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert "5 passed" in done.stdout, done.stdout + done.stderr
    assert not list(tmp_path.glob("temp/**/rig.yaml"))


@pytest.mark.slow
def test_loading_the_plugin_imports_nothing_heavy():
    code = "import sys, pinchlab.mocks.plugin; print({'numpy', 'zmq', 'pydantic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
