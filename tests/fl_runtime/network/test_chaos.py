"""A slice of benchmarks.chaos, and proof that its checks can fail."""

import copy

import numpy as np
import pytest

from benchmarks import chaos
from benchmarks._chaos_run import mark_of


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_run_survives_kills_and_cuts(seed, tmp_path):
    night, logged = chaos.survive(seed, tmp_path)
    assert night.faults["kill server"] and any(event["event"] == "resume" for event in logged)

    model = np.load(tmp_path / "model.npy")
    with pytest.raises(AssertionError, match="not the log's"):
        chaos.check(night.strategy, night.witnessed, logged, model + mark_of("c0") / 6)
    altered = copy.deepcopy(logged)
    altered[night.witnessed[5]["seq"]]["t_s"] += 1
    with pytest.raises(AssertionError, match="an event was lost"):
        chaos.check(night.strategy, night.witnessed, altered, model)
