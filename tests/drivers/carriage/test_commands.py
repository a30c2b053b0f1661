import json
import signal
import subprocess
import sys

import pytest

from tests import forked
from tests.drivers.carriage.support import wait_until
from tests.drivers.commands import json_here, run_here
from tests.support import PINCHLAB, run_json


def write_rig(tmp_path, mock, **keys):
    rig = {
        "waveguide": {"length_m": 1},
        "link": {"bandwidth_hz": 1e6},
        "carriage": mock.driver_settings() | keys,
        "clients": [{"name": "a", "u_m": 0.5, "r_m": 1, "snr_at_1m_db": 20}],
    }
    path = tmp_path / "rig.yaml"
    path.write_text(json.dumps(rig))
    return path


def start_slow_move(stack, tmp_path, mock):
    rig = write_rig(tmp_path, mock, speed_m_per_s=0.001)
    command = [*PINCHLAB, "carriage", "move", "0.9", "--rig", rig]
    process = stack.enter_context(forked.popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(process.kill)
    wait_until(lambda: mock.moves or process.poll() is not None)
    return process, rig


@pytest.mark.slow
def test_first_contact(start_mock):
    mock = start_mock(grbl_settings={10: 0, 13: 1, 23: 0}, work_offset_m=0.2)
    port = mock.driver_settings()["port"]
    done = run_here("carriage", "status", "--port", port)
    assert "Grbl 1.1h" in done.stdout and "not homed" in done.stdout
    assert "no keep-out zone applies" in done.stderr
    assert "0 to 1.002 m" in run_here("carriage", "move", "-0.1", "--port", port, status=2).stderr
    assert mock.take_visited_m() == (0.25, 0.25)
    assert json_here("carriage", "move", 0.3, "--port", port)["x_m"] == pytest.approx(0.3, abs=2e-5)
    assert mock.true_position_m == pytest.approx(0.7, abs=2e-5)


def test_the_factory_s_steps_per_mm_are_pointed_out(start_mock, tmp_path):
    mock = start_mock(grbl_settings={100: 250}, steps_per_mm=80, start_m=0)
    assert "ruler" in run_here("doctor", "--rig", write_rig(tmp_path, mock)).stdout
    port = mock.driver_settings()["port"]
    assert "ruler" in run_here("carriage", "home", "--port", port).stderr
    home_m = mock.true_position_m
    run_here("carriage", "move", 0.02, "--port", port)
    assert mock.true_position_m - home_m == pytest.approx(0.0625)


def test_homing_from_a_pressed_switch_must_be_asked_for(start_mock, tmp_path):
    mock = start_mock(start_m=0)
    mock._motor.rail.drive(-2.5)
    rig = write_rig(tmp_path, mock)
    assert "--on-home-switch" in run_here("carriage", "move", 0.1, "--rig", rig, status=1).stderr
    assert mock.true_position_m == pytest.approx(-0.0025)
    assert json_here("carriage", "home", "--on-home-switch", "--rig", rig)["homed"]
    assert mock.true_position_m == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_zeroing_by_hand_carries_over_to_the_next_command(start_mock, tmp_path):
    mock = start_mock(grbl_settings={20: 0, 22: 0})
    rig = write_rig(tmp_path, mock, homing="by_hand")
    assert run_json("carriage", "zero", 0.25, "--rig", rig)["homed"]
    assert json_here("carriage", "move", 0.1, "--rig", rig)["x_m"] == 0.1
    assert mock.true_position_m == pytest.approx(0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "firmware"),
    [(signal.SIGINT, "grbl"), (signal.SIGTERM, "zaber"), (signal.SIGHUP, "grblhal")],
)
def test_a_signal_in_mid_move_brakes(stack, start_mock, tmp_path, monkeypatch, number, firmware):
    mock = start_mock(firmware=firmware, time_scale=5, start_m=0, reboot_on_open=False)
    # A child inherits an ignored SIGHUP, as under nohup, and rightly keeps ignoring it.
    stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_DFL))
    process, _ = start_slow_move(stack, tmp_path, mock)
    speeds_at_halt, halt = [], mock._motor.halt
    monkeypatch.setattr(
        mock._motor, "halt", lambda: (speeds_at_halt.append(mock._motor.speed), halt())
    )
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert not mock.moving and mock.true_position_m < 0.9
    assert max(speeds_at_halt) == pytest.approx(0, abs=1e-5)


@pytest.mark.slow
def test_the_lock_dies_with_its_process_and_stop_ends_the_move(stack, start_mock, tmp_path):
    mock = start_mock(time_scale=5, start_m=0, reboot_on_open=False)
    process, rig = start_slow_move(stack, tmp_path, mock)
    assert f"process {process.pid}" in run_here("carriage", "home", "--rig", rig, status=1).stderr
    process.kill()
    process.wait()
    assert mock.moving
    assert json_here("carriage", "stop", "--rig", rig)["state"] == "Idle"
    assert not mock.moving and mock.true_position_m < 0.9


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["status"], 2, "either --rig"),
        (["status", "--port", "/dev/no-such-port"], 1, "no such port"),
        (["status", "--port", "/dev/null"], 1, "not a serial port"),
    ],
)
def test_bad_arguments(arguments, status, words):
    assert words in run_here("carriage", *arguments, status=status).stderr


@pytest.mark.slow
def test_a_forbidden_target_is_refused_with_no_heavy_import(start_mock, tmp_path):
    mock = start_mock()
    rig = write_rig(tmp_path, mock, keep_out_m=[[0.4, 0.5]])
    command = [sys.executable, "-X", "importtime", "-m", "pinchlab", "carriage", "move"]
    for x_m, status, true_m in [("0.45", 2, 0.25), ("0.3", 0, 0.3)]:
        done = subprocess.run([*command, x_m, "--rig", rig], capture_output=True, text=True)
        assert (done.returncode, mock.true_position_m) == (status, pytest.approx(true_m))
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported and not imported & {"torch", "scipy", "matplotlib"}
