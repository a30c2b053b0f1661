import json

import pytest

from tests.controller.experiment.pinned import NUMBERS, RUNS, numbers_of, run_pinned


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_seeded_run_gives_the_pinned_numbers(name, tmp_path):
    pinned = json.loads(NUMBERS.read_text())[name]
    assert numbers_of(run_pinned(name, tmp_path)) == pytest.approx(pinned, rel=1e-5)
