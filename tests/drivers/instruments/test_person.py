"""A pinch moved by hand, and a meter read by eye."""

import json
import math
import re
import signal
import subprocess

import numpy as np
import pytest
import yaml
from skrf.vi.vna.rohde_schwarz import ZNA

import pinchlab
from pinchlab.calibration.files.saved_sweep import load_sweep
from pinchlab.controller.experiment.lone_sweep import sweep_settings, sweep_to_folder
from pinchlab.controller.rig.opening import open_carriage_alone
from pinchlab.controller.rig.room import room_of
from pinchlab.controller.settings.rig import load_rig
from pinchlab.drivers.instruments.person import ManualMeter, ManualPositioner, Person
from pinchlab.mocks.running import mock_rig_up
from pinchlab.mocks.settings import MockSettings
from tests import forked
from tests.drivers.instruments.support import QUIET_BENCH, mock_instrument, saved, scripted, typing
from tests.support import PINCHLAB, blocks, complete_rig

BY_EYE = {
    "waveguide": {"length_m": 2.0},
    "link": {"bandwidth_hz": 1e6},
    "moved_by": "hand",
    "instruments": {"meter": {"driver": "eye", "unit": "dBm"}},
    "clients": [{"name": name, "instrument": "meter"} for name in "ab"],
}


def saying(*answers):
    left, prompts = list(answers), []

    def ask(prompt):
        prompts.append(prompt)
        if not left:
            raise EOFError
        return left.pop(0)

    ask.left, ask.prompts = left, prompts
    return ask


def sweep(keys, folder, ask, stops=5, resume=False):
    rig = complete_rig(keys, "rig")
    given = rig, sweep_settings(rig, stops, None), folder
    return sweep_to_folder(*given, resume=resume, emit=lambda *_: None, cancel=None, ask=ask)


def rows(folder):
    return [(r.x_m, r.client, r.snr_db) for r in load_sweep(folder / "sweep.csv").readings()]


@pytest.mark.parametrize(
    ("typed", "x_m"),
    [
        ("", 0.5),
        (" 1,25\r", 1.25),
        ("125cm", 1.25),
        ("1250,5 MM", 1.2505),
        ("0", 0),
        ("1,250", 1.25),
    ],
)
def test_a_position_as_people_write_it(typed, x_m):
    assert ManualPositioner(Person(saying(typed)), ((0, 2),), 2).move_to(0.5) == x_m


@pytest.mark.parametrize(
    "typo", ["1250", "-0.1", "1.2.3", "nan", "1 ft", "1,250 mm", "1e99", "1 2"]
)
def test_a_mistyped_position_is_asked_again(typo):
    assert ManualPositioner(Person(saying(typo, "0.7")), ((0, 2),), 2).move_to(0.5) == 0.7


@pytest.mark.parametrize(
    ("answers", "level_db"),
    [
        (["\N{MINUS SIGN}43,2 dBm"], -43.2),
        (["10 \N{MICRO SIGN}W"], -20),
        (["", "-4o", "-3 dB", "-1 W", "-4000", "43.2", "-43.2"], -43.2),
        (["12", "+12"], 12),
        (["none"], math.nan),
    ],
)
def test_a_level_as_people_write_it(answers, level_db):
    ask = saying(*answers)
    assert ManualMeter(Person(ask)).read("a", "dBm", 0).snr_db == pytest.approx(
        level_db, nan_ok=True
    )
    assert not ask.left


def test_a_slipped_decimal_point_is_pointed_out():
    eye = ManualMeter(Person(ask := saying("-43.2", "-41", "-4.1", "-41")))
    assert [eye.read("a", "dBm", 0).snr_db for _ in range(4)] == [-43.2, -41, -4.1, -41]
    assert ["+37 dB from the last" in prompt for prompt in ask.prompts] == [0, 0, 0, 1]


def test_back_walks_through_the_entries_and_a_resume_asks_only_for_what_is_missing(tmp_path):
    script = ["back", "0.1", "-40", "-50", "back", "-51", "0.9", "back", "0.6", "-41", "b", "-42"]
    with pytest.raises(pinchlab.Interrupted, match="input ended"):
        sweep(BY_EYE, tmp_path, saying(*script))
    so_far = [(0.1, "a", -40), (0.1, "b", -51), (0.6, "a", -42)]
    assert rows(tmp_path) == so_far

    with pytest.raises(pinchlab.InputError, match="a's noise_db was not given when the sweep"):
        sweep(
            BY_EYE | {"link": {"bandwidth_hz": 1e6, "noise_db": -90}}, tmp_path, None, resume=True
        )
    relative = BY_EYE | {"instruments": {"meter": {"driver": "eye", "unit": "dB"}}}
    with pytest.raises(pinchlab.InputError, match="a's unit was dBm when the sweep"):
        sweep(relative, tmp_path, saying(), resume=True)
    ask = saying(
        *["-48", "1", "-45", "-44", "1.5", "-48", "-41", "2", "-52", "-34", "back", "-43", ""]
    )
    readings, calibration = sweep(BY_EYE, tmp_path, ask, resume=True)
    assert "Level of b at 0.6 m" in ask.prompts[0] and not ask.left
    assert rows(tmp_path)[:4] == [*so_far, (0.6, "b", -48)] and rows(tmp_path)[-1] == (2, "b", -43)
    assert (len(readings), readings.level, calibration.level) == (10, "dbm", "dbm")


@pytest.mark.slow
@pytest.mark.parametrize("instrument", ["meter", None])
def test_a_hand_with_a_live_meter_or_with_radios(instrument, tmp_path):

    physics = MockSettings(**QUIET_BENCH, instrument=instrument, reflection_db=None)
    with (
        mock_rig_up(physics, tmp_path) as mock,
        open_carriage_alone(load_rig(mock.rig_file)) as arm,
    ):
        keys = yaml.safe_load(mock.rig_file.read_text()) | {"moved_by": "hand"}
        for key in ("mock", "physics", "mock_address", "carriage"):
            del keys[key]
        arm.home()
        reached = []

        def clumsy(prompt):
            if len(reached) == 6:
                return "done"
            asked_m = float(re.search(r"Put the pinch at (\S+) m", prompt)[1])
            reached.append(arm.set(round(asked_m + 0.06, 3)))
            return f"{1000 * reached[-1]:.0f} mm"

        readings, _ = sweep(keys, tmp_path / "out", clumsy, stops=8)
        assert readings.x_m.tolist() == pytest.approx(np.repeat(reached, 3))
        truth = mock.snr_db(reached).ravel()
        assert readings.levels_in(2e6) == pytest.approx(truth, abs=0.3)


@pytest.mark.mock_rig(**QUIET_BENCH)
def test_a_motor_with_a_meter_read_by_eye_goes_back_for_a_correction(mock_rig, tmp_path):
    keys = yaml.safe_load(mock_rig.rig_file.read_text())
    keys = BY_EYE | {"moved_by": "carriage", "carriage": keys["carriage"]}
    keys["clients"], asked = keys["clients"][:1], []

    def reader(prompt):
        asked.append(prompt)
        if "finish, or" in prompt:
            return ""
        return {2: "-99", 3: "back"}.get(len(asked), f"{-40 - 10 * mock_rig.true_position_m}")

    readings, _ = sweep(keys, tmp_path, reader)
    assert len(asked) == 5 + 2 + 1
    assert readings.snr_db == pytest.approx(-40 - 10 * readings.x_m, abs=0.01)


def test_from_a_hand_sweep_to_a_training_run(experiment):
    lab, places = experiment.parent, {"a": 1.3, "b": 1.5}
    [text] = [body for _, name, body in blocks("instruments.md") if name == "hand.yaml"]
    (rig := lab / "rig.yaml").write_text(text)
    command = ["sweep", "--rig", rig, "--out", lab / "swept", "--json"]

    def entries(stops_m):
        lines = []
        for x_m in stops_m:
            levels = (
                -75 - 1.3 * x_m - 10 * np.log10((x_m - u) ** 2 + 0.16) for u in places.values()
            )
            lines += [f"{100 * x_m:.0f} cm", *(f"{db:.2f}".replace(".", ",") for db in levels)]
        return "".join(f"{line}\n" for line in lines)

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with forked.popen([*PINCHLAB, *command], text=True, **pipes) as first:
        first.stdin.write(entries([0, 0.2, 0.4]))
        first.stdin.flush()
        next(line for line in first.stderr if "Stop 4 of 10" in line)
        first.send_signal(signal.SIGINT)
        said = first.stderr.read()
        assert (first.wait(), first.stdout.read()) == (130, "")
    assert "--resume" in said and "Traceback" not in said
    done = typing(entries([0.7, 1, 1.2, 1.4, 1.7, 2]) + "done\n", *command, "--resume")
    assert json.loads(done.stdout).items() >= {"stops": 9, "level": "dbm"}.items()

    few = {"rounds": 1, "strategy.sample_size": 2, "local.compute_s": None}
    with pytest.raises(pinchlab.InputError, match=r"pinchlab sweep .*--set uplink=virtual"):
        pinchlab.train(experiment, lab / "run", changes=few)
    few |= {"uplink": "virtual", "calibration.file": lab / "swept/calibration.json"}
    with pytest.raises(pinchlab.InputError, match=r"calibration.json holds levels.*link.noise_db"):
        pinchlab.train(experiment, lab / "run", changes=few)
    run = pinchlab.train(experiment, lab / "run", changes=few | {"rig.link.noise_db": -80})
    assert run.summary["outcome"] == "completed" and 1.25 < run.summary["x_m"] < 1.5
    assert run.calibration.clients["a"].snr_at_1m_db == pytest.approx(5, abs=0.2)


def test_a_curve_of_levels_takes_the_rig_s_noise_reference(tmp_path):
    x_m = np.linspace(0, 2, 9)
    lines = [f"{x},a,{-50 - 10 * np.log10((x - 1) ** 2 + 0.25)}\n" for x in x_m]
    (tmp_path / "levels.csv").write_text("x_m,client,level_dbm\n" + "".join(lines))
    pinchlab.calibrate(tmp_path / "levels.csv").save(tmp_path / "curves.json")

    keys = {"waveguide": {"length_m": 2}, "link": {"bandwidth_hz": 1e6, "noise_figure_db": 4}}
    keys["clients"] = [{"name": "a", "curve": "curves.json"}]
    room = room_of(load_rig(saved(tmp_path / "rig.yaml", keys)))
    assert room.channel.snr_db(1.0)[0, 0] == pytest.approx(-50 + 6.02 + 174 - 60 - 4, abs=0.05)


def test_a_band_changed_at_the_front_panel_is_not_resumed(tmp_path):
    with mock_instrument("zna") as bench:
        keys = BY_EYE | {"instruments": {"meter": {"driver": "zna", "address": bench.address}}}
        with pytest.raises(pinchlab.Interrupted):
            sweep(keys, tmp_path, saying("0.1"))
        ZNA(bench.address).freq_start = 27e9
        with pytest.raises(pinchlab.InputError, match=r"a's band_hz was \[26600000000"):
            sweep(keys, tmp_path, saying("0.5"), resume=True)
    assert [x_m for x_m, *_ in rows(tmp_path)] == [0.1, 0.1]


def test_a_sweep_warns_of_a_stale_or_shared_query_and_keeps_to_it(tmp_path):
    with scripted(lambda _: "-40") as address:
        meter = {"driver": "scpi", "address": address, "unit": "dBm", "query": "FETC?"}
        rig = saved(tmp_path / "rig.yaml", BY_EYE | {"instruments": {"meter": meter}})
        command = ("sweep", "--rig", rig, "--out", tmp_path / "swept")
        said = " ".join(typing("\n", *command, status=130).stderr.split())
        assert "FETC? starts no measurement" in said and "a and b share" in said
        other = ("--resume", "--set", "instruments.meter.query=READ2?")
        assert "a's query was FETC?" in typing("\n", *command, *other, status=2).stderr
