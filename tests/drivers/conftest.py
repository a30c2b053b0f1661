"""The system's GNU Radio and SoapySDR. Tests that need them skip without them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SYSTEM_PYTHON = "/usr/bin/python3"
MOCK_SOAPY = Path(__file__).parent / "radio" / "mock_soapy.cpp"
STAND_INS = Path(__file__).parent / "stand_ins"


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


def soapy_with_only(folder):
    """The environment of a SoapySDR that has the modules in `folder`/modules, and no others."""
    where = "import SoapySDR, _SoapySDR; print(SoapySDR.__file__, _SoapySDR.__file__)"
    for file in map(Path, need("python3-soapysdr", [SYSTEM_PYTHON, "-c", where]).split()):
        shutil.copy(file, folder)
    environment = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        "SOAPY_SDR_ROOT": str(folder),
        "SOAPY_SDR_PLUGIN_PATH": str(folder / "modules"),
    }
    # Opening a device runs each module's discovery, so no other module may be in reach.
    modules = sorted(map(str, (folder / "modules").iterdir()))
    check = f"import SoapySDR as s; assert sorted(s.listModules()) == {modules}, s.listModules()"
    need(
        "a SoapySDR binding for this Python, and no other SoapySDR module",
        [sys.executable, "-c", check],
        env=os.environ | environment,
    )
    return environment


def build_module(source, folder, *options):
    (folder / "modules").mkdir()
    build = ["g++", "-std=c++17", "-shared", "-fPIC", *options, source, "-lSoapySDR"]
    need("g++ and libsoapysdr-dev", [*build, "-o", folder / "modules" / f"{source.stem}.so"])


@pytest.fixture(scope="session")
def soapy_environment(tmp_path_factory):
    build_module(MOCK_SOAPY, folder := tmp_path_factory.mktemp("soapy"))
    return soapy_with_only(folder)


@pytest.fixture(scope="session")
def stand_in_environment(tmp_path_factory):
    """Debian's HackRF and RTL-SDR modules over stand-ins for their libraries, and our Pluto."""
    build_module(STAND_INS / "pluto.cpp", folder := tmp_path_factory.mktemp("stand-ins"), "-O2")
    for name in ("hackrf", "rtlsdr"):
        package, library = f"soapysdr0.8-module-{name}", folder / f"lib{name}.so.0"
        files = need(package, ["dpkg", "--listfiles", package]).split()
        module = shutil.copy(
            next(file for file in files if file.endswith(".so")), folder / "modules"
        )
        build = ["gcc", "-O2", "-shared", "-fPIC", STAND_INS / f"{name}.c", "-lm", "-pthread"]
        need("gcc", [*build, "-o", library])
        # With the real library, a test would open any radio that is plugged in.
        linked = need("ldd", ["ldd", module], env=os.environ | {"LD_LIBRARY_PATH": str(folder)})
        assert str(library) in linked and "libusb" not in linked, linked
    return soapy_with_only(folder) | {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def soapy(soapy_environment, monkeypatch):
    for name, value in soapy_environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def stand_ins(stand_in_environment, monkeypatch, tmp_path):
    """Gives child processes the stand-in radios. Returns a function that reads their log."""
    (air := tmp_path / "air").mkdir()
    (air / "log").touch()
    for name, value in (stand_in_environment | {"STAND_IN_AIR": str(air)}).items():
        monkeypatch.setenv(name, value)
    yield lambda: (air / "log").read_text().splitlines()
    shutil.rmtree(air)
