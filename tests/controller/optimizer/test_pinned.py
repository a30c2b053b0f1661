"""A q that is the data's or typed, against every round that it can draw."""

import itertools
import json
import math

import numpy as np
import pytest
import yaml

from pinchlab._errors import InputError
from pinchlab._settings import load_yaml
from pinchlab.calibration.result import Calibration, ClientFit
from pinchlab.controller.optimizer.explain import reasons
from pinchlab.controller.optimizer.problem_file import pose, solve_posed
from pinchlab.controller.optimizer.solve import with_profile
from pinchlab.controller.settings.problem import ProblemSettings
from tests.support import run_cli

CLIENTS = [
    {"name": "ann", "u_m": 1, "r_m": 1.0, "compute_s": 0.3, "p": 0.6, "c": 0.3},
    {"name": "bob", "u_m": 4, "r_m": 2.0, "compute_s": 0.1, "p": 0.3, "c": 0.05},
    {"name": "cat", "u_m": 9, "r_m": 1.5, "compute_s": 0.2, "p": 0.1, "c": 0.02},
]
PROBLEM = {
    "waveguide": {"length_m": 10},
    "link": {"bandwidth_hz": 1e6, "upload_bits": 1e6},
    "sample_size": 3,
    "convergence": {"omega": 2.0, "nu": 0.4},
    "coverage": 1.0,
    "sampling": "optimal",
    "clients": [client | {"snr_at_1m_db": 15} for client in CLIENTS],
}
P = [client["p"] for client in CLIENTS]
ACCESS = pytest.mark.parametrize("access", ["dedicated", "shared"])


@pytest.fixture
def problem_file(tmp_path):
    (tmp_path / "problem.yaml").write_text(yaml.safe_dump(PROBLEM))
    return tmp_path / "problem.yaml"


def planned(problem_file, *changes, calibration=None):
    posed = pose(load_yaml(problem_file, ProblemSettings, changes), calibration)
    return with_profile(posed.problem, solve_posed(posed))


def round_time_s(x_m, q, access):
    total_s = 0.0
    for draws in itertools.product(range(3), repeat=3):
        end_s = 0.0
        for client in sorted((CLIENTS[i] for i in set(draws)), key=lambda c: c["compute_s"]):
            snr = 10**1.5 / ((x_m - client["u_m"]) ** 2 + client["r_m"] ** 2)
            start_s = max(client["compute_s"], end_s if access == "shared" else 0)
            end_s = max(end_s, start_s + 1 / math.log2(1 + snr))
        total_s += end_s * math.prod(q[i] for i in draws)
    return total_s


def factor(q):
    return 2 * sum(client["c"] / each for client, each in zip(CLIENTS, q, strict=True)) + 0.4


@ACCESS
@pytest.mark.parametrize(
    ("sampling", "q", "why"),
    [
        ("DATA", P, "its share of the data"),
        ("{cat: 0.8, ann: 0.1, bob: 0.1}", [0.1, 0.1, 0.8], "as typed"),
        ("{ann: 0.33, bob: 0.33, cat: 0.33}", [1 / 3] * 3, "as typed"),
    ],
)
def test_the_place_is_the_best_for_the_pinned_q(problem_file, access, sampling, q, why):
    plan = planned(problem_file, f"sampling={sampling}", f"link.access={access}")
    assert list(plan.q.values()) == pytest.approx(q, rel=1e-12)
    best_s = min(round_time_s(x_m, q, access) for x_m in np.linspace(0, 10, 201))
    assert round_time_s(plan.x_m, q, access) <= best_s * 1.0002
    assert plan.objective == pytest.approx(round_time_s(plan.x_m, q, access) * factor(q), rel=1e-3)
    assert min(plan.profile.objective) == pytest.approx(plan.objective, rel=1e-3)
    assert (plan.biased, set(reasons(plan).values())) == (False, {why})


@ACCESS
def test_the_centre_is_also_judged_with_q_as_the_data(problem_file, access):
    centre = planned(problem_file, f"link.access={access}", "coverage=0").baselines["centre_data"]
    expected = 5, round_time_s(5, P, access), factor(P)
    found = centre.x_m, centre.round_time_s, centre.convergence_factor
    assert found == pytest.approx(expected, rel=1e-3)


@ACCESS
@pytest.mark.parametrize("q", [[0, 0, 1], [0.5, 0.5, 0]])
def test_a_q_that_leaves_a_client_out_is_judged_by_time_alone(problem_file, access, q):
    typed = f"sampling.cat={q[2]}", f"sampling.ann={q[0]}", f"sampling.bob={q[1]}"
    plan = planned(problem_file, *typed, f"link.access={access}", "convergence.nu=0")
    best_s = min(round_time_s(x_m, q, access) for x_m in np.linspace(0, 10, 2001))
    assert plan.objective == plan.round_time_s == pytest.approx(best_s, rel=1e-3)
    assert plan.baselines["centre_data"].objective == pytest.approx(
        round_time_s(5, P, access), 1e-3
    )
    assert {each.convergence_factor for each in [plan, *plan.baselines.values()]} == {None}
    assert "biased towards the other clients, and the convergence bound does not" in plan.notes[0]
    assert [why == "never drawn" for why in reasons(plan).values()] == [not each for each in q]
    json.dumps(plan.model_dump(), allow_nan=False)


@pytest.mark.parametrize(
    ("sampling", "cause"),
    [
        ("{anne: 1}", "no client is named 'anne'; did you mean ann?"),
        ("{x: 1}", "there are ann, bob and cat"),
        ("{ann: 1}", "no probability is given for bob and cat; give 0"),
        ("{ann: -0.5, bob: 1.5}", "sampling.ann: should be greater than or equal to 0"),
        ("{ann: .nan}", "sampling.ann: should be a finite number"),
        ("{ann: true}", "not true or false"),
        ("{ann: 0.5, bob: 0.4}", "sampling: the probabilities must sum to 1, not 0.9$"),
        ("{}", "must sum to 1, not 0"),
        ("{ann: 1, bob: 1.0e-320}", "give bob 0"),
        ("date", "sampling: should be 'optimal', 'uniform' or 'data'"),
    ],
)
def test_a_bad_q_is_refused(problem_file, sampling, cause):
    with pytest.raises(InputError, match=cause):
        planned(problem_file, f"sampling={sampling}")


def test_a_silent_client_s_chance_goes_to_the_others(problem_file):
    fits = {c["name"]: ClientFit(u_m=c["u_m"], r_m=c["r_m"], snr_at_1m_db=15) for c in CLIENTS}
    fits["cat"] = ClientFit(verdict="no_signal")
    fit = Calibration(model="guided", swept_m=(0, 10), clients=fits)
    skipping = "clients=null", "skip_no_signal=true"
    typed = "sampling={ann: 0.1, bob: 0.4, cat: 0.5}"
    plan = planned(problem_file, *skipping, typed, calibration=fit)
    assert plan.q == pytest.approx({"ann": 0.2, "bob": 0.8})
    assert any("names cat, from which there is no signal" in note for note in plan.notes)
    with pytest.raises(InputError, match="draws only cat, from which there is no signal"):
        planned(problem_file, *skipping, "sampling={ann: 0, bob: 0, cat: 1}", calibration=fit)


@pytest.mark.slow
def test_the_command_shows_and_draws_a_plan_with_no_g(problem_file):
    figure = problem_file.with_suffix(".svg")
    typed = "sampling={ann: 0, bob: 1, cat: 0}"
    shown = run_cli("optimize", problem_file, "--set", typed, "--plot", figure).stdout
    assert "centre, q = p" in shown
    assert "never drawn" in shown
    assert "Round time (s)" in figure.read_text()
