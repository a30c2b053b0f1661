import os
import pty
import select
import signal
import subprocess
import time

import pytest
import yaml

from tests.support import PINCHLAB, run_cli, run_json

SLOW = {"time_scale": 1, "start_m": 0.0}


def edited(mock_rig, tmp_path, **sections):
    keys = yaml.safe_load(mock_rig.rig_file.read_text())
    for section, changes in sections.items():
        keys[section] |= changes
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(keys))
    return tmp_path / "rig.yaml"


def console(rig_file, script, status=0):
    return run_cli("console", "--rig", rig_file, typed=script, status=status)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_doctor_with_nothing_to_read_checks_the_installation(tmp_path):
    report = run_json("doctor", cwd=tmp_path)
    assert {"pinchlab", "torch", "serial port"} <= {each["subject"] for each in report["findings"]}


@pytest.mark.mock_rig(preset="bench")
def test_doctor_passes_a_sound_rig_then_names_every_fault_and_never_moves(mock_rig, tmp_path):
    assert "0 error(s)" in run_cli("doctor", mock_rig.rig_file).stdout
    assert mock_rig.true_position_m == 0.25

    mock_rig.inject("dead_radio", radio="sdr2")
    mock_rig.inject("clipping", radio="sdr3")
    hasty = {"source": mock_rig.radios["sdr2"], "sample_rate_hz": 1e6, "timeout_s": 0.3}
    rig = edited(
        mock_rig, tmp_path, carriage={"port": str(tmp_path / "tty")}, radios={"sdr2": hasty}
    )
    report = run_json("doctor", "--rig", rig, status=1)
    faults = [each for each in report["findings"] if each["level"] != "ok"]
    assert not report["ok"] and all(each["remedy"] for each in faults)
    for words in ("no such port", "sdr2", "clip"):
        assert any(words in each["subject"] + each["message"] for each in faults), faults
    assert not any("sdr1" in each["subject"] for each in faults)


@pytest.mark.mock_rig(preset="bench", scatter_db=0)
def test_console_jogs_sets_the_zero_and_reads_every_snr(mock_rig):
    script = "home\r\nMove 50cm\n\njog -5 mm  # back\nzero 0.6\nmove 1\nsnr\nquit\nmove 2\n"
    done = console(mock_rig.rig_file, script)
    assert mock_rig.true_position_m == pytest.approx(0.895, abs=2e-4)
    assert "carriage.offset_m to 0.105" in done.stderr
    lines = done.stdout.splitlines()
    assert lines[:3] == ["x = 0.0000 m", "x = 0.5000 m", "x = 0.4950 m"]
    heard = {line.split()[0]: float(line.split()[1]) for line in lines[-3:]}
    assert heard == pytest.approx(mock_rig.true_snr_db(), abs=0.3)


@pytest.mark.mock_rig(preset="bench")
def test_a_console_script_ends_at_its_first_error(mock_rig):
    done = console(mock_rig.rig_file, "home\nmove 0.1\njog 1\nmove 1.5\n", status=2)
    assert "line 3: a jog this long needs its unit" in done.stderr
    assert mock_rig.true_position_m == pytest.approx(0.1, abs=2e-4)


@pytest.mark.mock_rig(preset="bench", carriage=SLOW)
def test_on_a_terminal_keys_jog_and_stop_and_a_dead_radio_hides_no_other(mock_rig, tmp_path):
    mock_rig.inject("dead_radio", radio="sdr2")
    hasty = {"source": mock_rig.radios["sdr2"], "sample_rate_hz": 1e6, "timeout_s": 0.3}
    command = [*PINCHLAB, "console", "--rig", edited(mock_rig, tmp_path, radios={"sdr2": hasty})]
    terminal, their_end = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    process = subprocess.Popen(command, stdin=their_end, stdout=their_end, env=environment)

    def press(keys, *expected):
        os.write(terminal, keys)
        screen = b""

        def shown():
            nonlocal screen
            if select.select([terminal], [], [], 0.05)[0]:
                screen += os.read(terminal, 2**16)
            return all(each() if callable(each) else each.encode() in screen for each in expected)

        wait_until(shown)

    try:
        press(b"", "position unknown", " dB", "no samples")
        press(b"homx\x7fe\nmove 1mm\n", "x = 0.0010 m")
        press(b"\x1b[A\x1b[C\x1b[C", "x = 0.0060 m")
        press(b"move 2\nhome\n", "Space or Esc", lambda: mock_rig.true_position_m > 0.01)
        press(b" ", "stopped")
        stopped_m = mock_rig.true_position_m
        press(b"move 2\n", lambda: mock_rig.true_position_m > stopped_m + 0.005)
        process.send_signal(signal.SIGTERM)
        press(b"", lambda: process.poll() is not None)
    finally:
        process.kill()
        os.close(terminal)
        os.close(their_end)
    assert process.wait() == 130
    assert mock_rig.true_position_m == mock_rig.true_position_m < 1.9
