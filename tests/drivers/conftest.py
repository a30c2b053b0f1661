"""The system's GNU Radio and SoapySDR. Tests that need them skip without them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SYSTEM_PYTHON = "/usr/bin/python3"
MOCK_SOAPY = Path(__file__).parent / "radio" / "mock_soapy.cpp"


def need(what, command, **options):
    """The command's output; skips if it fails, unless the system's packages are required."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    except (OSError, subprocess.CalledProcessError) as error:
        give_up = pytest.fail if os.environ.get("PINCHLAB_REQUIRE_SYSTEM") else pytest.skip
        give_up(f"needs {what}: {getattr(error, 'stderr', error)}")
    return done.stdout


@pytest.fixture(scope="session")
def gnuradio():
    need("gnuradio", [SYSTEM_PYTHON, "-c", "from gnuradio import gr"])


@pytest.fixture(scope="session")
def soapy_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("soapy")
    where = "import SoapySDR, _SoapySDR; print(SoapySDR.__file__, _SoapySDR.__file__)"
    for file in map(Path, need("python3-soapysdr", [SYSTEM_PYTHON, "-c", where]).split()):
        shutil.copy(file, folder)
    (modules := folder / "modules").mkdir()
    module = modules / "mock.so"
    build = [
        "g++",
        "-std=c++17",
        "-shared",
        "-fPIC",
        MOCK_SOAPY,
        "-o",
        module,
        "-lSoapySDR",
    ]
    need("g++ and libsoapysdr-dev", build)
    environment = {
        "PYTHONPATH": str(folder),
        "SOAPY_SDR_ROOT": str(folder),
        "SOAPY_SDR_PLUGIN_PATH": str(modules),
    }
    # Opening a device runs each module's discovery, so no other module may be in reach.
    check = f"import SoapySDR as s; assert s.listModules() == ({str(module)!r},), s.listModules()"
    need(
        "a SoapySDR binding for this Python, and no other SoapySDR module",
        [sys.executable, "-c", check],
        env=os.environ | environment,
    )
    return environment


@pytest.fixture
def soapy(soapy_environment, monkeypatch):
    for name, value in soapy_environment.items():
        monkeypatch.setenv(name, value)
