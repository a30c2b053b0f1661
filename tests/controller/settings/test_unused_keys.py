"""A key that the user set to no effect says so, and no other key does."""

from pathlib import Path

import pytest

from pinchlab._settings import validate
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.optimizer.problem_file import pose, solve_posed
from pinchlab.controller.preflight.forecast import forecast
from pinchlab.controller.preflight.inputs import keys_unused_by_all, unused_keys
from pinchlab.controller.settings.experiment import ExperimentSettings, load_experiment
from pinchlab.controller.settings.problem import ProblemSettings
from pinchlab.controller.settings.starter import demo_settings
from tests.controller.experiment.support import FEDRAW, QUICK, model_bytes, run_quick
from tests.controller.experiment.test_link import TYPED_RIG

EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("*/experiment.yaml"))
SPARE_RADIO = {"source": "tcp://127.0.0.1:5556", "sample_rate_hz": 1e6}
MOCK = {"rig.physics.clients": 4}
# The fixture asks for stops, which would be an unused key where nothing is swept.
TYPED = {"rig": TYPED_RIG, "sweep.method": "auto"}
BUDGETED = {**TYPED, "rig.clients.0.snr_at_1m_db": None, "rig.link.carrier_hz": 1e9}
BUDGET = {"rig.link.power_dbm": 0, "rig.waveguide.gain_dbi": 3, "rig.link.noise_figure_db": 5}
PATTERN = {"rig.waveguide.pattern": [[0, 3], [90, -5]]}

VIRTUAL_CASES = {
    "mock": (
        MOCK,
        BUDGET
        | {"rig.waveguide.loss_db_per_m": 2, "rig.waveguide.height_m": 3, "rig.link.noise_db": -90}
        | {"arrivals": 7, "strategy.fairness": 3, "strategy.cap": 0.5, "data.rare_holders": 3}
        | {"local.rare_slowdown": 4, "server.task_timeout_s": 0.01, "rig.physics.air.clock_ppm": 1}
        | {"rig.physics.carriage.time_scale": 2, "optimizer.min_arrival_share": 0.9},
    ),
    "pinned": (
        MOCK | {"placement": 3.0, "sampling": "uniform", "rig.physics.efficiency": 0.6},
        {"sweep.ripple_stops": 9, "sweep.regret": 1e-9, "optimizer.coverage": 0.9}
        | {"optimizer.nu_over_omega": "pilot", "rig.link.efficiency": 0.3},
    ),
    "offline and asynchronous": (
        {**TYPED, **FEDRAW, "strategy.sample_size": 2, "rounds": 30, "arrivals": 6}
        | {"data.rare_holders": 1},
        {"rounds": 2, "sampling": "data", "strategy.deadline_s": 0.01, "data.alpha": 9}
        | {"sweep.min_stops": 6, "adapt.every": 1, "calibration.model": "friis"}
        | {"calibration.probes": 9, "strategy.server_rate": 3, "optimizer.coverage": 0.9},
    ),
}


def keys_of(experiment, changes):
    return {each.key for each in unused_keys(load_experiment(experiment, changes))}


@pytest.mark.parametrize("case", VIRTUAL_CASES)
def test_keys_that_are_said_to_have_no_effect_have_none(experiment, case):
    base, idle = VIRTUAL_CASES[case]
    assert keys_of(experiment, QUICK | base) == set()
    assert keys_of(experiment, QUICK | base | idle) == set(idle)
    plain = run_quick(experiment, "plain", base)
    run = run_quick(experiment, "run", base | idle, warn_of_unused_keys=True)
    assert model_bytes(run.folder) == model_bytes(plain.folder)
    assert [run.summary[key] for key in ("x_m", "train_s")] == [
        plain.summary[key] for key in ("x_m", "train_s")
    ]
    said = [text for text in run.summary["warnings"] if text not in plain.summary["warnings"]]
    assert {text.split()[0] for text in said} == set(idle)
    assert forecast(load_experiment(experiment, QUICK | base | idle)).warnings == said


@pytest.mark.parametrize(
    ("changes", "unused"),
    [
        (BUDGETED | BUDGET, set()),
        (TYPED | PATTERN, set()),
        (PATTERN, set(PATTERN)),
        ({"uplink": "native", "rig.link.efficiency": 0.5, "calibration.probes": 3}, set()),
        ({"uplink": "native", "calibration.efficiency": 0.5}, {"calibration.efficiency"}),
        ({"uplink": "paced", "rig.link.efficiency": 0.5, "server.task_timeout_s": 9}, set()),
        ({"uplink": "paced", "rig.physics.efficiency": 0.5}, {"rig.physics.efficiency"}),
        ({"codec": {"name": "top_k", "bits": 4, "fraction": 0.1}}, {"codec.bits"}),
        ({"adapt.every": 0, "adapt.hold_s": 5}, {"adapt.hold_s"}),
        ({"placement": "centre", "sweep.ripple_stops": 0}, set()),
        ({"rig": "real-rig.yaml"}, set()),
        (
            {"rig": "real-rig.yaml", "rig.radios.spare": SPARE_RADIO},
            {"rig.radios.spare"},
        ),
    ],
)
def test_each_mode_has_its_own_unused_keys(experiment, changes, unused):
    assert keys_of(experiment, changes) == unused


def test_the_shipped_files_are_silent_also_once_stored():
    shipped = [demo_settings(mode, 1) for mode in ("sync", "fedraw", "follow", "radio")]
    shipped += map(load_experiment, EXAMPLES)
    assert len(shipped) > 4
    for settings in shipped:
        stored = validate(settings.model_dump(mode="json"), ExperimentSettings, "run.json")
        assert unused_keys(settings) == unused_keys(stored) == []


def test_a_study_warns_only_of_keys_that_no_condition_uses(experiment):
    variants = [{"strategy.name": "fedfa"}, {"rig.link.power_dbm": 10}]
    conditions = [load_experiment(experiment, {"rounds": 5} | each) for each in variants]
    assert [each.key for each in keys_unused_by_all(conditions)] == ["rig.link.power_dbm"]


def test_a_resume_warns_only_of_what_it_sets(experiment):
    run = run_quick(experiment, changes=TYPED | {"rig.link.power_dbm": 3}, warn_of_unused_keys=True)
    resumed = resume_experiment(run.folder, ["arrivals=9"], report=False)
    keys = [warning["message"].split()[0] for warning in resumed.table("warning")]
    assert keys == ["rig.link.power_dbm", "arrivals"]


def test_a_problem_notes_its_unused_keys():
    idle = {"coverage": 0.5, "gap": 0.01, "link": TYPED_RIG["link"] | {"power_dbm": 10}}
    plain, plan = (
        solve_posed(pose(validate(given, ProblemSettings, "problem")))
        for pins in [TYPED_RIG | {"sampling": "data", "placement": 0.5}]
        for given in (pins, pins | idle)
    )
    said = {note.split()[0] for note in plan.notes if note not in plain.notes}
    assert said == {"coverage", "gap", "link.power_dbm"}
    assert (plan.q, plan.objective) == (plain.q, plain.objective)
