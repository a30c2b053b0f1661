import re

import pytest

from pinchlab._errors import HardwareError, InputError
from pinchlab._settings import validate
from pinchlab.drivers.carriage.carriage import open_carriage
from pinchlab.drivers.carriage.settings import CarriageSettings
from tests.support import ROOT

STAGE = """
class Stage:
    travel_m, tolerance_m, homed = (0.0, 0.8), 1e-6, False

    def __init__(self, port, short_m=0.0):
        self.x_m, self.short_m, self.stops = 0.3, short_m, 0
    def home(self, cancel):
        self.x_m = 0.0
    def move_to(self, position_m, speed_m_per_s, cancel):
        self.x_m = position_m - self.short_m
    def position_m(self):
        return self.x_m
    def stop(self):
        self.stops += 1
    def describe(self):
        return {"firmware": "Acme"}
    def close(self):
        pass

class Unstoppable:
    def __init__(self, port):
        pass
"""


def open_stage(tmp_path, name="Stage", source=STAGE, **keys):
    (tmp_path / "acme.py").write_text(source)
    given = {"driver": f"acme.py:{name}", "port": "acme0", "settle_s": 0} | keys
    return open_carriage(validate(given, CarriageSettings, "rig.yaml", tmp_path), 1.0)


def test_a_plug_in_gets_the_rig_geometry_and_the_lock(tmp_path):
    with open_stage(tmp_path, offset_m=0.1) as carriage:
        carriage.home()
        assert (carriage.move_to(0.5), carriage.axis.x_m) == (0.5, 0.4)
        assert carriage.describe()["allowed_m"] == ((0.1, 0.9),)
        with pytest.raises(HardwareError, match="in use"):
            open_stage(tmp_path)


def test_a_plug_in_that_falls_short_is_stopped_and_latched(tmp_path):
    with open_stage(tmp_path, options={"short_m": 0.001}) as carriage:
        carriage.home()
        with pytest.raises(HardwareError, match=r"reports x = 0\.49900"):
            carriage.move_to(0.5)
        assert (carriage.axis.stops, carriage.homed) == (1, False)


@pytest.mark.parametrize(
    ("keys", "error", "words"),
    [
        ({"name": "Unstoppable"}, InputError, "lacks .*stop"),
        ({"name": "Missing"}, InputError, "cannot load"),
        ({"homing": "by_hand"}, InputError, "lacks zero"),
        ({"options": {"colour": "red"}}, HardwareError, "colour"),
        ({"source": STAGE.replace("(0.0, 0.8)", "0.8")}, InputError, "travel_m must be a pair"),
    ],
)
def test_a_bad_plug_in_is_refused_in_words(tmp_path, keys, error, words):
    with pytest.raises(error, match=words):
        open_stage(tmp_path, **keys)


def test_the_example_in_the_docs_works(tmp_path):
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/carriage.md").read_text(), re.S)
    with open_stage(tmp_path, "SimulatedStage", source, options={"length_m": 0.5}) as carriage:
        carriage.home()
        assert carriage.move_to(0.002) == 0.002
