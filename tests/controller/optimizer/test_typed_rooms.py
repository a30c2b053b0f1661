"""Typed rooms with a pattern and shadows, against a formula written out here."""

import json
import math

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab._settings import load_yaml, validate
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.problem_file import pose, solve_posed
from pinchlab.controller.settings.problem import ProblemSettings
from pinchlab.controller.settings.rig import ClientSettings
from tests.support import run_json

BEAM = [(0, -15), (30, 0), (60, -8), (180, -20)]
NEEDLE = [(0, -10), (63.2, -10), (63.25, 12), (63.3, -10), (180, -10)]
PLACES = [(3.0, 1.0), (6.1, 1.5), (8.0, 2.0)]
WINDOW = [[0, 1.2341, 25], [1.2349, 10, 25]]


def room(pattern=None, shadows=None, **keys):
    clients = [
        {"name": f"c{i}", "u_m": u_m, "r_m": r_m, "snr_at_1m_db": 25}
        for i, (u_m, r_m) in enumerate(PLACES)
    ]
    clients[1]["shadows"] = shadows
    guide = {"length_m": 10, "loss_db_per_m": 0.5, "pattern": pattern}
    return {"waveguide": guide, "link": {"bandwidth_hz": 1e6}, "clients": clients} | keys


def latencies(x_m, pattern, shadows):
    columns = []
    for index, (u_m, r_m) in enumerate(PLACES):
        d_m = np.hypot(u_m - x_m, r_m)
        db = 25 - 0.5 * x_m - 20 * np.log10(d_m)
        if pattern:
            db += np.interp(np.arccos((u_m - x_m) / d_m) * 180 / math.pi, *np.transpose(pattern))
        for low_m, high_m, loss_db in (shadows or []) if index == 1 else []:
            db -= loss_db * ((low_m <= x_m) & (x_m <= high_m))
        columns.append(0.1 + 16 / np.log2(1 + 10 ** (db / 10)))
    return np.column_stack(columns)


@pytest.mark.slow
@pytest.mark.parametrize("access", ["dedicated", "shared"])
@pytest.mark.parametrize(
    ("pattern", "shadows"),
    [(BEAM, None), (NEEDLE, None), (None, WINDOW), (BEAM, [[1, 4, 9], [3, 5.2, 6]])],
)
def test_the_plan_is_the_best_of_a_fine_grid(access, pattern, shadows):
    given = room(pattern, shadows, link={"bandwidth_hz": 1e6, "access": access})
    posed = pose(validate(given, ProblemSettings, "test"))
    plan, band = solve_posed(posed), band_of(posed.problem)
    t = latencies(np.arange(0, 10, 1e-4), pattern, shadows)
    uniform = band.sample(t, "uniform")[1]
    least = band.sample(t[np.union1d(uniform.argsort()[:300], range(0, len(t), 50))], "optimal")[1]
    here = latencies(np.array([plan.x_m]), pattern, shadows)[0]
    assert list(plan.latency_s.values()) == pytest.approx(here, rel=1e-4)
    assert plan.objective <= least.min() * 1.0002
    assert not any("too rough" in note for note in plan.notes)


@pytest.mark.slow
def test_following_can_rest_in_a_window_between_shadows():
    given = room(None, WINDOW, carriage={"speed_m_per_s": 10, "acceleration_m_per_s2": 1000})
    given["link"] |= {"access": "shared"}
    following = solve_posed(pose(validate(given, ProblemSettings, "test"))).following
    assert 1.2341 < following.best_m["c1"] < 1.2349
    assert following.step_s < 1.1 * following.no_travel_step_s < following.parked_step_s


@pytest.fixture
def file(tmp_path):
    (tmp_path / "room.yaml").write_text(json.dumps(room("beam.csv")))
    return tmp_path / "room.yaml"


@pytest.mark.parametrize(
    "text",
    [
        "angle_deg,gain_db\n0,-15\n30,0\n60,-8\n180,-20\n",
        "\ufeffA beam\r\nGain (dB);Angle (°)\r\n-20,0;180\r\n-8,0;60\r\n0;30\r\n-15;0\r\n\r\n",
    ],
)
def test_a_pattern_is_read_from_beside_the_file_that_names_it(file, text):
    file.with_name("beam.csv").write_text(text, newline="")
    assert load_yaml(file, ProblemSettings).waveguide.pattern == tuple(BEAM)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("angle_deg,gain_db\n-10,0\n10,0\n", "0 to 180 degrees"),
        ("angle_deg,gain_db\n10,\n20,0\n", "expected a gain"),
        ("angle_deg,gain_db\n10,0\n10,1\n", "two gains"),
        ("angle_deg,gain_db\n10,0\n", "from 2 to"),
        ("angle,gain_db\n0.1,0\n3.1,1\n", "expected degrees"),
        ("angle_deg,gain\n10,0.5\n20,1\n", "in dB"),
    ],
)
def test_a_bad_pattern_is_refused(file, text, message):
    file.with_name("beam.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_yaml(file, ProblemSettings)


@pytest.mark.parametrize("shadow", [[4, 3, 6], [3, 4, -6], [3, 4]])
def test_a_bad_shadow_is_refused(shadow):
    with pytest.raises(InputError, match=r"clients\.1\.shadows"):
        validate(room(None, [shadow]), ProblemSettings, "test")


def test_a_measured_client_takes_no_shadows():
    client = {"name": "a", "radio": "r", "tone_hz": 1e3, "shadows": [[1, 2, 3]]}
    with pytest.raises(InputError, match="mixes the keys"):
        validate(client, ClientSettings, "test")


@pytest.mark.slow
def test_vary_shows_that_a_forward_beam_moves_the_antenna_towards_the_feed(file):
    beam = file.with_name("beam.csv")
    beam.write_text("angle_deg,gain_db\n" + "".join(f"{a},{g}\n" for a, g in BEAM))
    plain, beamed = run_json("optimize", file, "--vary", f"waveguide.pattern=null,{beam}")["rows"]
    assert beamed["x_m"] < plain["x_m"] - 1
