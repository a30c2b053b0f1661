import json
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from pinchlab.controller.settings.rig import load_rig
from pinchlab.mocks.physics import World
from tests.drivers.commands import json_here, run_here
from tests.support import PINCHLAB


@contextmanager
def mock_up(folder, *options):
    command = [*PINCHLAB, "mock", "up", "--json", "--out", folder, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            ready = json.loads(process.stdout.readline())
            yield process, ready, psutil.Process(process.pid).children()
        finally:
            process.terminate()


@pytest.mark.slow
def test_other_commands_work_on_its_rig_file_which_goes_when_it_does(tmp_path):
    physics = tmp_path / "physics.yaml"
    physics.write_text("scatter_db: 0\nseed: 1\ncarriage: {backlash_m: 0}\n")
    options = ["--physics", physics, "--seed", "7", "--transport", "socket", "--set", "clients=5"]
    with mock_up(tmp_path, *options) as (process, ready, children):
        rig = load_rig(tmp_path / "rig.yaml")
        assert (rig.mock, rig.physics.seed, len(rig.clients)) == (True, 7, 5)
        assert rig.carriage.port == ready["port"] and ready["port"].startswith("socket://")

        assert json_here("carriage", "move", 4, "--rig", ready["rig"])["x_m"] == pytest.approx(4)
        tone = ["--sample-rate-hz", 1e6, "--tone-hz", rig.clients[2].tone_hz]
        reading = json_here("snr", ready["radios"]["feed"], *tone)
        true_db = World(rig.physics).snr_db(4.0)[0, 2]
        assert reading["snr_db"] == pytest.approx(true_db + 3.01, abs=0.3)

        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert len(children) == 1 and not children[0].is_running()
    assert list(tmp_path.iterdir()) == [physics]


@pytest.mark.slow
def test_the_mock_dies_with_a_killed_parent_and_the_next_one_takes_over(tmp_path):
    with mock_up(tmp_path) as (process, _, [child]):
        process.kill()
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        psutil.wait_procs([child], 0.05)
    assert len(load_rig(tmp_path / "rig.yaml").clients) == 12
    with mock_up(tmp_path, "--preset", "bench"):
        assert list(load_rig(tmp_path / "rig.yaml").radios) == ["sdr1", "sdr2", "sdr3"]


def test_it_never_overwrites_a_labs_own_rig_file(tmp_path):
    (tmp_path / "rig.yaml").write_text("mock: true\n")
    assert "left as it is" in run_here("mock", "up", "--out", tmp_path, status=2).stderr
    assert (tmp_path / "rig.yaml").read_text() == "mock: true\n"
