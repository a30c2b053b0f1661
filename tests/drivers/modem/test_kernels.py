"""When numba is imported, when it compiles, and what its cache survives."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pinchlab.drivers.modem import kernels, ofdm, qam
from pinchlab.drivers.modem.receive import Demodulator

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
DOUBLING = """
from pinchlab.drivers.modem.kernels import kernel

@kernel("(intp,)")
def doubled(number):
    return 2 * number
"""
USE_DOUBLING = """
from doubling import doubled
print(doubled(21), "loaded" if doubled.compiled.stats.cache_hits else "compiled")
"""


def start(code, cwd=ROOT, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    return subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.strip()


@pytest.fixture
def start_doubling(tmp_path):
    """Starts a process that uses a small kernel, whose cache can only be under `tmp_path`."""
    (tmp_path / "doubling.py").write_text(DOUBLING)
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    return lambda: start(USE_DOUBLING, tmp_path, NUMBA_CACHE_DIR="", **home)


def test_numba_is_imported_only_when_a_kernel_is_needed():
    code = """
import sys
import pinchlab.controller.experiment.running
import pinchlab.drivers.uplink.checks
import pinchlab.drivers.uplink.link_test
import pinchlab.fl_runtime.air.uplink_sender
from pinchlab.controller.cli.main import build_app
from pinchlab.drivers.modem import receive, schemes, transmit

build_app()
transmit.modulate([b"x"], schemes.LADDER[-1])
print("numba" in sys.modules)
receive.Demodulator()
print("numba" in sys.modules)
"""
    assert output(start(code)).split() == ["False", "True"]


def test_opening_the_uplink_s_receiver_compiles_every_kernel(mock_rig):
    code = f"""
from pinchlab.drivers.modem.kernels import KERNELS
from pinchlab.drivers.uplink.receiver import open_uplink_receiver
from tests.drivers.radio.signals import radio

def compiled():
    return set("compiled" in vars(each) for each in KERNELS)

print(compiled())
with open_uplink_receiver("feed", radio({mock_rig.radios["feed"]!r})):
    print(compiled())
"""
    assert output(start(code)).split() == ["{False}", "{True}"]


def test_once_made_it_compiles_nothing_and_stays_within_its_arrays(tmp_path):
    """An empty cache makes numba compile in this process, and with checks of every index."""
    code = """
import numpy as np
from numba.core import event
from benchmarks.modem_safety import CASES, tally
from pinchlab.drivers.modem.receive import Demodulator
from pinchlab.drivers.modem.schemes import LADDER

with event.install_recorder("numba:compile") as making:
    Demodulator()
rng = np.random.default_rng(0)
with event.install_recorder("numba:compile") as later:
    tallies = [tally(case, LADDER[::6], rng, packets) for case in CASES for packets in (1, None)]
print(bool(making.buffer), bool(later.buffer), tallies[0]["right"])
"""
    process = start(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK="1")
    assert output(process) == "True False 4"


def test_every_kernel_releases_the_gil_and_refuses_other_types():
    Demodulator()
    assert {each.compiled.targetoptions["nogil"] for each in kernels.KERNELS} == {True}
    with pytest.raises(TypeError, match="No matching definition"):
        ofdm.to_grid(np.zeros(1000, np.complex128), 2, 0.0)


def test_a_cell_that_is_not_finite_is_looked_up_at_the_table_s_edge():
    cells = np.array([complex(np.nan, np.inf), complex(-100, 100)], np.complex64)
    ratios = qam.to_ratios(cells, np.ones(2, np.float32), 4)
    assert np.array_equal(ratios[:, 0], ratios[:, 1])


def test_processes_that_start_together_share_a_cache(start_doubling):
    assert {output(each)[:2] for each in [start_doubling() for _ in range(3)]} == {"42"}
    assert output(start_doubling()) == "42 loaded"


def test_a_kernel_works_where_no_cache_can_be_written(start_doubling, tmp_path):
    # Files stand where the folders would go, since permissions do not bind root.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    assert output(start_doubling()) == "42 compiled"


def test_a_kernel_works_with_a_damaged_cache(start_doubling, tmp_path):
    output(start_doubling())
    [index] = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert output(start_doubling()) == "42 compiled"
