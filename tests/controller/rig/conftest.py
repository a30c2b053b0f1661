import pytest

from tests.support import complete_rig


def pytest_addoption(parser):
    parser.addoption(
        "--rig", metavar="RIG.yaml", help="run the contract tests on this rig; its carriage MOVES"
    )


@pytest.fixture(scope="session")
def mock_settings():
    def settings(rig=None, **physics):
        return complete_rig({"mock": True, "physics": physics, **(rig or {})}, "rig")

    return settings
