"""A policy that never returns must not outlive the user's wish to stop."""

import signal
import time

from pinchlab import load_run
from pinchlab.controller.experiment.running import resume_experiment
from tests.controller.experiment.support import QUICK, sets, start, wait_until
from tests.controller.policies.support import own
from tests.controller.policies.test_over_the_wire import WIRED

STUCK = """
def place(self, now, clients):
    if now.step == 1 and not self.options["mended"]:
        open(self.options["flag"], "w").close()
        while True:
            pass
    return [(name, 9.5) for name in clients]
"""


def start_stuck(experiment, changes):
    folder, flag = experiment.parent / "run", experiment.parent / "stuck"
    policy = own(experiment, STUCK, mended=False, flag=str(flag))
    process = start("run", experiment, "--out", folder, *sets(QUICK | changes | policy))
    wait_until(flag.exists, process)
    return process, folder


def test_a_second_ctrl_c_ends_the_run_with_the_carriage_braked(experiment):
    # So slow that it is still on its way while the policy is stuck.
    slow = {"rig.carriage.speed_m_per_s": 0.05, "adapt.every": 100, "checkpoint_every_s": 1e6}
    process, folder = start_stuck(experiment, WIRED | slow)
    process.send_signal(signal.SIGINT)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    run = load_run(folder)
    assert (process.returncode, run.summary["outcome"]) == (130, "interrupted"), errors
    assert run.last("travel")["to_m"] < 9
    assert run.last("checkpoint")["step"] == 1


def test_one_sigterm_is_enough_and_the_run_resumes(experiment):
    process, folder = start_stuck(experiment, {"rig.physics.clients": 4})
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    assert process.returncode == 130
    resumed = resume_experiment(folder, ["policy.options.mended=true"], report=False)
    assert [each["round"] for each in resumed.table("round")] == [1, 2, 3]
