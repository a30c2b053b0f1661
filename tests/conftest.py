import gc
import os
import subprocess

import pytest
from hypothesis import settings

# Small tensors gain nothing from threads, and tests run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MKL_NUM_THREADS", "1")
# glibc would hand each large array's memory back to the system, and fault it in again for the next.
# That doubles the cost of an SNR estimate. These reach xdist's workers and every other child.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(256 * 2**20))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# These serve whole runs or start other programs, so a test that uses one is marked as slow.
_SLOW_FIXTURES = {"browser", "experiment", "gnuradio", "mock_rig", "soapy", "stand_ins"}


def pytest_configure():
    from tests import forked

    forked.fork_children()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The manual's pages take longest, and would otherwise leave one worker to finish alone.
    items.sort(key=lambda item: item.path.name != "test_docs.py")
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    # What has been imported lives to the end, and the collector need not walk it again.
    gc.freeze()


@pytest.fixture
def true_children(monkeypatch):
    """Make the product start its processes as it does outside the tests, and not as forks."""
    monkeypatch.setattr("pinchlab._children.Popen", subprocess.Popen)


@pytest.fixture
def experiment(tmp_path):
    """The experiment file that `pinchlab init` writes, but in an empty room and swept by stops."""
    from tests.support import starter_by_stops

    return starter_by_stops(tmp_path)
