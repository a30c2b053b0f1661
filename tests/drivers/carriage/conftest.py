import tempfile
from contextlib import ExitStack

import pytest

from pinchlab.drivers.carriage.carriage import open_carriage
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.mocks.carriage.device import MockCarriage
from pinchlab.mocks.carriage.settings import MockCarriageSettings
from tests.drivers.carriage.virtual import VirtualRig


@pytest.fixture(autouse=True)
def private_lock_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_mock(stack):
    """A mock carriage on a 1 m guide, with no backlash unless it is asked for."""

    def start(**keys):
        settings = MockCarriageSettings(**{"time_scale": 200, "backlash_m": 0} | keys)
        return stack.enter_context(MockCarriage(settings, 1.0, seed=1))

    return start


@pytest.fixture
def virtual(monkeypatch):
    return lambda **keys: VirtualRig(monkeypatch, **keys)


@pytest.fixture
def connect(stack):
    def connect(mock, cancel=None, log_path=None, **keys):
        settings = CarriageSettings(**mock.driver_settings() | {"settle_s": 0} | keys)
        return stack.enter_context(open_carriage(settings, 1.0, cancel=cancel, log_path=log_path))

    return connect
