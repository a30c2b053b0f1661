"""Whole runs and commands."""

import shutil
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load_file
from typer.testing import CliRunner

import pinchlab
from pinchlab._errors import InputError
from pinchlab.controller.cli import client as client_command
from pinchlab.controller.cli import experiments
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.controller.preflight import resources
from pinchlab.controller.preflight.forecast import check_experiment, forecast
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.fl_runtime.checkpoint import write_checkpoint
from pinchlab.fl_runtime.codecs.recipe import Recipe
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from tests.controller.experiment.support import FEDRAW, QUICK, model_bytes, run_quick, sets, start
from tests.fl_runtime.codecs.support import own
from tests.fl_runtime.network.support import PATIENCE_S
from tests.support import blocks, run_json

PARAMETERS = 784 * 64 + 64 + 64 * 10 + 10
AROUND = 2 * 4 + 4
"""The MLP's two buffers, and the checksum."""
FOUR_BITS = {"codec": {"name": "quantize", "bits": 4}}
FOUR_BIT_BYTES = PARAMETERS // 2 + 4 * 199 + AROUND
TOP_K = {"codec": {"name": "top_k"}}
TYPED_RIG = """
waveguide: {length_m: 4}
link: {bandwidth_hz: 1.0e6}
clients:
  - {name: a, u_m: 2, r_m: 1, snr_at_1m_db: 0}
  - {name: b, u_m: 2, r_m: 1, snr_at_1m_db: 0}
"""
LAB = """
from torch import nn

def tuned():
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 30), nn.ReLU(), nn.Linear(30, 10))
    model[1].requires_grad_(False)
    return model.bfloat16()
"""
FEW = {"rig.physics.clients": 4}


def test_the_plan_the_probes_and_the_clock_all_go_by_the_encoded_bytes(experiment):
    changes = FEW | {"rig.link.access": "shared", "rig.physics.bandwidth_hz": 5e4, "rounds": 25}
    run = run_quick(experiment, changes=changes | FOUR_BITS)
    assert {probe["bits"] for probe in run.table("probe")} == {8 * FOUR_BIT_BYTES}
    assert {arrival["bytes"] for arrival in run.table("arrival")} == {FOUR_BIT_BYTES}
    planned_s = run.last("plan")["latency_s"]
    for arrival in run.table("arrival"):
        alone_s = arrival["compute_s"] + arrival["air_s"]
        assert alone_s == pytest.approx(planned_s[arrival["client"]], rel=0.1) and alone_s > 1


def test_the_forecast_and_the_doctor_go_by_them_too(experiment):
    changes = QUICK | FEW | {"local.compute_s": None}
    plain, packed = (load_experiment(experiment, changes | more) for more in ({}, FOUR_BITS))
    ratio = 4 * (PARAMETERS + 2) / FOUR_BIT_BYTES
    assert forecast(plain).train_s / forecast(packed).train_s == pytest.approx(ratio, rel=1e-3)
    assert "An update is 26.3 kB" in check_experiment(packed)[0].message


@pytest.mark.parametrize("strategy", ["fedavg", "fedraw"])
def test_a_frozen_half_precision_model_uploads_its_head_and_learns_the_same(
    experiment, strategy, monkeypatch
):
    (experiment.parent / "lab.py").write_text(LAB)
    (experiment.parent / "rig.yaml").write_text(TYPED_RIG)
    changes = {"model.name": "lab.py:tuned", "strategy": {"name": strategy, "sample_size": 2}}
    # On so wide a band, the order of arrivals does not depend on their size.
    changes |= {"rig.link.bandwidth_hz": 1e11, "sampling": "data", "arrivals": 12}
    packed = run_quick(experiment, "packed", changes)
    monkeypatch.setattr(Recipe, "is_plain", True)
    whole = run_quick(experiment, "whole", changes)
    sizes = [{arrival["bytes"] for arrival in run.table("arrival")} for run in (packed, whole)]
    assert sizes == [{2 * 310 + 4}, {4 * (785 * 30 + 310)}]
    models = [(run.folder / "model.safetensors").read_bytes() for run in (packed, whole)]
    assert models[0] == models[1]


def test_a_lengthened_run_with_error_feedback_is_the_longer_run(experiment):
    changes = FEW | FEDRAW | TOP_K | {"data.partition": "iid", "adapt.every": 0}
    whole = run_quick(experiment, "whole", changes | {"arrivals": 24})
    part = run_quick(experiment, "part", changes | {"arrivals": 12})
    resume_experiment(part.folder, ["arrivals=24"], report=False)
    assert model_bytes(part.folder) == model_bytes(whole.folder)


@pytest.mark.parametrize("name", ["fedfa", "fedbuff", "ca2fl", "fedraw"])
def test_an_asynchronous_rule_trains_a_real_network_on_the_top_hundredth(experiment, name):
    changes = {"strategy": {"name": name, "sample_size": 2}, "data.partition": "iid"}
    changes |= {"arrivals": 100, "local.steps": 5, "adapt.every": 0}
    run = run_quick(experiment, changes=FEW | TOP_K | changes)
    assert run.summary["accuracy"] > 0.55


def test_updates_that_outgrow_the_plan_are_reported(experiment):
    run = run_quick(experiment, changes=FEW | {"codec": own("Growing"), "rounds": 6})
    [warning] = [w for w in run.table("warning") if "trial update" in w["message"]]
    assert warning["message"].startswith("updates average 1.")


@pytest.mark.slow
def test_the_manuals_codec_runs_on_a_local_and_a_remote_client(tmp_path):
    for _, file, body in blocks("codecs.md"):
        if file:
            (tmp_path / file).write_text(body)
    (tmp_path / "rig.yaml").write_text(TYPED_RIG)
    (tmp_path / "run.yaml").write_text("rig: rig.yaml\ncodec: {name: 'signs.py:Signs'}")
    with Server(ServerSettings(), ["b"], "", 1) as unused:
        address = unused.address
    changes = QUICK | {"strategy.sample_size": 8, "local.compute_s": 0}
    changes |= {"placement": "centre", "sampling": "data"}
    paced = changes | {"uplink": "paced", "server": {"bind": address, "remote_clients": ["b"]}}
    with start("client", address, "b", "--once", f"--codec={tmp_path}/signs.py:Signs") as remote:
        try:
            run_json("run", "run.yaml", "--out=real", *sets(paced), cwd=tmp_path)
            assert remote.wait(PATIENCE_S) == 0
        finally:
            remote.kill()
    real = pinchlab.load_run(tmp_path / "real")
    virtual = run_quick(tmp_path / "run.yaml", changes=changes)
    assert {arrival["client"] for arrival in real.table("arrival")} == {"a", "b"}
    count = 4 + -(-PARAMETERS // 8) + AROUND
    # At 0 dB, a megahertz carries a megabit a second.
    assert min(each["air_s"] for each in real.table("arrival")) == pytest.approx(8 * count / 1e6)
    assert model_bytes(real.folder) == model_bytes(virtual.folder)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--codec missing.py:Mine", "cannot load"),
        ("--codec quantize", "the server chooses"),
        ("--set codec.bits=4", "the server chooses"),
    ],
)
def test_a_clients_slip_is_named_at_once(flags, words, monkeypatch):
    monkeypatch.setattr(client_command, "cancel_on_signals", client_command.Event)
    with Server(ServerSettings(), ["a"], "", 1) as server:
        result = CliRunner().invoke(client_command.commands, [server.address, "a", *flags.split()])
    assert isinstance(result.exception, InputError) and words in str(result.exception)


@pytest.mark.parametrize(
    "changes",
    [
        FEDRAW,
        FEDRAW | TOP_K,
        TOP_K | {"sampling": "uniform", "rounds": 8},
        {"strategy.name": "ca2fl", "strategy.sample_size": 4} | FOUR_BITS,
    ],
)
def test_the_stated_checkpoint_size_is_near_the_real_one_and_not_below(experiment, changes):
    changes = {"arrivals": 60, "adapt.every": 0} | changes
    stated = forecast(load_experiment(experiment, QUICK | changes)).needs.checkpoint_bytes
    run = run_quick(experiment, changes=changes)
    real = sum(each.nbytes for each in load_file(run.folder / "checkpoint.safetensors").values())
    assert 0.65 * stated < real <= stated


def test_what_cannot_fit_is_refused_before_anything_is_written(experiment, monkeypatch):
    with monkeypatch.context() as small:
        small.setattr(resources, "host_memory_bytes", lambda: 2e6)
        with pytest.raises(
            InputError, match=r"need about \S+ MB of memory, and this host has 2 MB"
        ):
            run_quick(experiment, changes=FEDRAW)
    usage = shutil.disk_usage(experiment)._replace(free=300_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match="checkpoints need about 407 kB, and 300 kB is free"):
        run_quick(experiment)
    assert not (experiment.parent / "run").exists()
    result = CliRunner().invoke(experiments.commands, ["run", str(experiment), "--dry-run"])
    assert "checkpoints need" in str(result.exception)


def test_writing_a_checkpoint_does_not_double_the_memory(tmp_path):
    state = {"models": [np.ones(2**17, np.float32) for _ in range(20)]}
    tracemalloc.start()
    write_checkpoint(tmp_path / "saved", state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "saved").stat().st_size / 4
