"""The `mock_rig` pytest fixture. Every pytest run loads this module, so it imports little."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pinchlab.mocks.running import MockRig


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "mock_rig(**physics): keys of a physics file, for the mock_rig fixture"
    )


@pytest.fixture
def mock_rig(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["MockRig"]:
    """A fresh pinchlab mock rig in its own process, with a rig file that points at it."""
    from pinchlab._settings import validate
    from pinchlab.mocks.running import mock_rig_up
    from pinchlab.mocks.settings import MockSettings

    keys = {}
    for marker in reversed(list(request.node.iter_markers("mock_rig"))):
        keys.update(marker.kwargs)
    physics = validate(keys | getattr(request, "param", {}), MockSettings, "mock_rig")
    with mock_rig_up(physics, tmp_path_factory.mktemp("mock-rig")) as rig:
        yield rig
