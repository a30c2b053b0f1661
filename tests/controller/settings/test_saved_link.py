"""Clients on saved curves keep the link that was timed with those curves."""

import math

import pytest

from pinchlab._settings import validate, with_changes
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.result import Calibration, ClientFit, Curve
from pinchlab.controller.optimizer.problem_file import pose
from pinchlab.controller.settings.problem import ProblemSettings
from tests.controller.experiment.support import run_quick

FLAT = ClientFit(curve=Curve(x_m=(0,), level_db=(10 * math.log10(15),), sd_db=(0,)))
SHANNON_BPS = 4e6


def room(folder, *fits):
    clients = []
    for index, latency in enumerate(fits):
        path = folder / f"calibration-{index}.json"
        Calibration(model="measured", clients={"a": FLAT}, latency=latency).save(path)
        clients.append({"name": f"c{index}", "curve": str(path), "curve_client": "a"})
    return {"waveguide": {"length_m": 2}, "link": {"bandwidth_hz": 1e6}, "clients": clients}


def timed(efficiency, uploads=6):
    return LatencyFit(efficiency=efficiency, overhead_s=0.02, uploads=uploads, bandwidth_hz=1e6)


@pytest.mark.parametrize(
    ("fits", "typed", "efficiency", "warned"),
    [
        ([timed(0.75), None], {}, 0.75, False),
        ([timed(0.75), timed(0.76)], {}, 0.75, False),
        ([timed(0.75), timed(0.5, uploads=20)], {}, 0.5, True),
        ([timed(0.75), timed(0.5)], {"link.efficiency": 0.9}, 0.9, False),
    ],
)
def test_runs_and_problems_take_the_saved_link(experiment, fits, typed, efficiency, warned):
    keys = with_changes(room(experiment.parent, *fits), typed)
    run = run_quick(experiment, changes={"rig": keys, "rounds": 1})
    arrival = run.table("arrival")[0]
    upload_s = 0.02 + 8 * arrival["bytes"] / (efficiency * SHANNON_BPS)
    assert arrival["upload_s"] == pytest.approx(upload_s)
    assert len(run.summary["warnings"]) == warned

    keys["link"]["upload_bits"] = 8 * arrival["bytes"]
    posed = pose(validate(keys, ProblemSettings, "problem"))
    assert posed.problem.times([1.0])[0] - posed.compute_s == pytest.approx([upload_s] * 2)
    assert any("disagree" in note for note in posed.notes) == warned
