"""Whole commands on a rig whose clients are read by an instrument."""

import re

import numpy as np
import pytest
import yaml

import pinchlab
from pinchlab.calibration.files.saved_sweep import load_sweep
from pinchlab.controller.rig.checks import check_rig
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.rig import load_rig
from tests.drivers.commands import json_here, run_here
from tests.drivers.instruments.support import QUIET_BENCH, saved, typing
from tests.support import blocks, complete_rig

SHORT = {"rounds": 2, "strategy.sample_size": 2, "uplink": "virtual", "local.compute_s": None}


@pytest.mark.mock_rig(
    **QUIET_BENCH,
    instrument="zna",
    loss_db_per_m=1.3,
    faults=[{"kind": "hung_instrument", "at_move": 4}],
)
def test_a_vna_sweep_outlives_a_hang_and_nonsense(mock_rig, tmp_path):
    command = [
        "sweep",
        "--rig",
        mock_rig.rig_file,
        "--out",
        tmp_path,
        "--set",
        "link.noise_db=null",
    ]
    hung = run_here(*command, "--stops", 8, "--set", "instruments.vna.timeout_s=2", status=1).stderr
    assert re.search(r"error: instrument vna .* no answer within 2 s", hung) and "--resume" in hung
    before = load_sweep(tmp_path / "sweep.csv")
    assert len(before) >= 6

    mock_rig.clear_faults()
    mock_rig.inject("confused_instrument")
    assert "makes no sense" in run_here(*command, "--resume", status=1).stderr

    mock_rig.clear_faults()
    result = json_here(*command, "--resume")
    assert (result["stops"], result["level"]) == (8, "relative")
    sweep = load_sweep(tmp_path / "sweep.csv")
    assert sweep.snr_db[: len(before)].tolist() == before.snr_db.tolist()
    truth = mock_rig.snr_db(sweep.x_m[::3], ripple=False).ravel() + mock_rig.world.settings.noise_db
    assert sweep.level == "relative" and sweep.snr_db == pytest.approx(truth, abs=0.2)


@pytest.mark.mock_rig(**QUIET_BENCH, instrument="meter", reflection_db=10)
def test_with_a_noise_reference_a_meter_drives_a_run_onto_the_crest(mock_rig, experiment):
    lab, changes = experiment.parent, SHORT | {"rig": str(mock_rig.rig_file)}
    with pytest.raises(pinchlab.InputError, match=r"link.noise_db: the rig gives levels in dBm"):
        pinchlab.train(experiment, lab / "run", changes=changes | {"rig.link.noise_db": None})
    assert mock_rig.true_position_m == 0.25 and not (lab / "run").exists()

    in_watts = {"rig.instruments.meter.unit": "W", "rig.instruments.meter.setup": ["UNIT:POW W"]}
    run = pinchlab.train(experiment, lab / "run", changes=changes | in_watts)
    assert run.summary["outcome"] == "completed"
    x_m, period_m = mock_rig.true_position_m, mock_rig.world.ripple_period_m
    around = mock_rig.snr_db(x_m + np.linspace(-0.5, 0.5, 21) * period_m)[:, 0]
    assert np.ptp(around) > 3 and around[10] > around.max() - 0.2
    assert run.table("reading")[-1]["snr_db"] == pytest.approx(mock_rig.true_snr_db(), abs=0.1)


def simulated_run(experiment, vna=(), faults=(), **changes):
    physics = QUIET_BENCH | {"instrument": "pna", "faults": list(faults)}
    rig = {"mock": True, "physics": physics, "instruments": {"vna": dict(vna)}}
    saved(experiment.parent / "rig.yaml", rig)
    return pinchlab.train(experiment, experiment.parent / "run", changes=SHORT | changes)


@pytest.mark.parametrize(("vna", "scanned"), [({}, 0), ({"frequency_hz": 28e9}, 6)])
def test_only_one_frequency_has_a_ripple_to_scan(experiment, vna, scanned):
    run = simulated_run(experiment, vna)
    stops = [each for each in run.table("reading") if each["purpose"] == "scan"]
    assert len(stops) == scanned + 1
    assert any("hides the standing wave" in note for note in run.table("plan")[0]["notes"]) == (
        not scanned
    )


def test_radios_and_an_instrument_share_a_rig():
    clients = [
        {"name": "a", "instrument": "vna", "parameter": "S41", "uplink_offset_db": -5},
        {"name": "b", "radio": "sdr1", "tone_hz": 1e5},
    ]
    physics = QUIET_BENCH | {"instrument": "pna", "reflection_db": None}
    settings = complete_rig({"mock": True, "physics": physics, "clients": clients}, "rig")
    with open_rig(settings, simulated=True) as rig:
        sweep = pinchlab.sweep(rig, stops=6)
        truth = rig.mock.world.snr_db(sweep.x_m[::2])[:, [2, 0]] + [-5, 0]
    assert sweep.levels_in(2e6) == pytest.approx(truth.ravel(), abs=0.3)


def test_training_outlives_its_instrument(experiment):
    faults = [{"kind": "hung_instrument", "at_s": 1e-6}]
    run = simulated_run(experiment, faults=faults, **{"adapt.every": 1})
    assert run.summary["outcome"] == "completed"
    assert any("unwatched" in each["message"] for each in run.table("warning"))


@pytest.mark.parametrize(
    "mock_rig", [QUIET_BENCH, QUIET_BENCH | {"instrument": "meter"}], indirect=True
)
def test_doctor_and_console_show_one_snr_with_its_bandwidth_and_offset(mock_rig):
    rig, truth = load_rig(mock_rig.rig_file), mock_rig.true_snr_db()
    doctor = {each.subject.removeprefix("client "): each.message for each in check_rig(rig)}
    lines = typing("snr\n", "console", "--rig", mock_rig.rig_file).stdout.splitlines()
    console = dict(line.split(maxsplit=1) for line in lines)
    for client in rig.clients:
        offset = f"{client.uplink_offset_db:+g} dB of" if client.radio else "no"
        for shown in (doctor[client.name], console[client.name]):
            figure, words = shown.split(maxsplit=1)
            assert float(figure) == pytest.approx(truth[client.name], abs=0.3)
            assert words.startswith(f"dB SNR in 2,000,000 Hz, with {offset} uplink offset")


@pytest.mark.mock_rig(**QUIET_BENCH, instrument="meter", faults=[{"kind": "confused_instrument"}])
def test_doctor_names_a_faulty_instrument_and_a_missing_noise_reference(mock_rig):
    keys = yaml.safe_load(mock_rig.rig_file.read_text())
    del keys["link"]["noise_db"]
    faults = {f.subject: f for f in check_rig(complete_rig(keys, "rig")) if f.level != "ok"}
    assert faults["instrument meter"].level == "error"
    assert "'-1.#IND,@@'" in faults["instrument meter"].message
    assert "link.noise_db" in faults["levels"].message


def test_the_page_s_rig_files_are_valid():
    files = {name: yaml.safe_load(body) for _, name, body in blocks("instruments.md") if name}
    for name in ("vna.yaml", "meter.yaml"):
        assert complete_rig(files["vna.yaml"] | files[name], name).measured == ("a", "b")
