"""Upgrades of single records. tests/test_released_files.py resumes whole stored runs."""

import pytest

from pinchlab import load_run
from pinchlab.controller.records.checkpoints import load_checkpoint
from pinchlab.controller.records.migrations import (
    sent_whole_models,
    upgrade_checkpoint,
    upgrade_event,
)
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.fl_runtime.checkpoint import read_checkpoint
from tests.support import ROOT

RELEASED = ROOT / "tests" / "released"


def test_a_slip_that_a_released_run_detected_is_known_as_one():
    warnings = load_run(RELEASED / "0.2.0-format-1" / "runs" / "slipped").table("warning")
    assert ("steps_in_doubt", "slip") in [(each["code"], each["about"]) for each in warnings]


def test_a_released_warning_keeps_what_it_was_about():
    stored = {"event": "warning", "message": "3 of 3 rounds got no update", "about": "ending"}
    assert upgrade_event(stored, {}).items() >= (stored | {"code": "unclassified"}).items()


@pytest.mark.parametrize(("deadline_s", "predicted_s"), [(None, 9.0), (5.0, 5.0), (20.0, 9.0)])
def test_a_released_round_s_prediction_is_capped_at_its_deadline(deadline_s, predicted_s):
    stored, settings = (
        {"event": "round", "predicted_s": 9.0},
        {"strategy": {"deadline_s": deadline_s}},
    )
    assert upgrade_event(stored, settings)["predicted_s"] == predicted_s


@pytest.mark.parametrize(
    ("run", "whole"), [("format-1/fedraw", True), ("0.2.0-format-1/runs/fedraw-top-k", False)]
)
def test_only_the_earliest_checkpoints_sent_whole_models(run, whole):
    assert sent_whole_models(load_checkpoint(RELEASED / run, load_arrays=False)) == whole


def test_released_settings_are_the_present_format_once_read():
    assert load_experiment(RELEASED / "format-1" / "experiment.yaml").format_version == 2


def test_an_antenna_that_was_stopped_in_mid_move_goes_on_from_there():
    stored = read_checkpoint(RELEASED / "0.2.0-format-1/runs/following/checkpoint.safetensors")
    antenna = stored.header["state"]["exact"]["stepper"]["antenna"]
    antenna["progress"] |= {"away_m": 3.25, "until_s": 71.5}
    antenna["glide"] |= {"start_m": 3.0, "legs": [[70.0, 74.0, 3.0, 5.0]]}
    track = upgrade_checkpoint(stored)["antenna"]["track"]
    assert (track["link_setting"], track["link_until_s"]) == (3.25, 71.5)
    assert (track["start_m"], track["legs"]) == (3.0, [[70.0, 74.0, 3.0, 5.0]])
