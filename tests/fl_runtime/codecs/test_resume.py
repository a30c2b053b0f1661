"""A resumed run with real clients ends with the model of one that never stopped."""

import shutil
from contextlib import contextmanager

import pytest

from benchmarks._light_task import restore, save
from pinchlab.controller.experiment.running import resume_experiment
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import StrategySettings
from tests.controller.experiment.support import model_bytes, run_quick
from tests.fl_runtime.codecs.support import packing_of
from tests.fl_runtime.codecs.test_runs import TOP_K, TYPED_RIG
from tests.fl_runtime.network.support import PATIENCE_S, clients, until
from tests.fl_runtime.toys import LAYOUT, ToyLearner, ToyTask

CODEC = {"name": "top_k", "fraction": 0.2}
LEARNERS = {name: ToyLearner(name) for name in "ab"}


def serve(bind="tcp://127.0.0.1:*", codec=CODEC):
    recipe = packing_of(codec).recipe
    return Server(ServerSettings(bind=bind), "ab", LAYOUT.digest, LAYOUT.size, recipe=recipe)


class Rounds:
    """One client a round, so that no order of arrivals can change a sum's rounding."""

    def __init__(self, server, checkpoint=None):
        self.warnings, task = [], ToyTask(compute_s=None)
        self.federation = Federation(
            server, task, StrategySettings(), "ab", 0, self._note, packing=packing_of(CODEC)
        )
        if checkpoint:
            restore(self.federation, checkpoint)

    def _note(self, kind, fields):
        if kind == "warning":
            self.warnings.append(fields["message"])

    def until(self, steps):
        federation = self.federation
        federation.wait_for_clients(PATIENCE_S)
        while federation.steps < steps:
            federation.run_round(federation.take("ab"[federation.steps % 2]))
        return federation.weights.tobytes()


@contextmanager
def local_run(checkpoint=None):
    with serve() as server, clients(server.address, LEARNERS, memory_folder=server.memory_folder):
        yield Rounds(server, checkpoint)
        assert len(list(server.memory_folder.iterdir())) <= 2 * len(LEARNERS)
    assert not server.memory_folder.exists()


@pytest.fixture(scope="module")
def unbroken():
    with local_run() as rounds:
        return rounds.until(16)


@pytest.mark.slow
@pytest.mark.parametrize("lost_rounds", [0, 5])
def test_local_clients_get_their_memory_back_from_the_checkpoint(unbroken, tmp_path, lost_rounds):
    checkpoint = None
    # The second stop comes before b has trained again.
    for stop in (4, 5):
        with local_run(checkpoint) as rounds:
            rounds.until(stop)
            save(rounds.federation, checkpoint := tmp_path / "saved")
            rounds.until(stop + lost_rounds)
    with local_run(checkpoint) as rounds:
        assert rounds.until(16) == unbroken and not rounds.warnings


@pytest.mark.slow
@pytest.mark.parametrize("lost_rounds", [0, 5])
def test_a_remote_client_that_lives_on_goes_back_to_the_checkpoint(unbroken, tmp_path, lost_rounds):
    with serve() as unused:
        address = unused.address
    with clients(address, LEARNERS):
        checkpoint = None
        for stop in (4, 5, 16):
            with serve(address) as server:
                rounds = Rounds(server, checkpoint)
                model = rounds.until(stop)
                save(rounds.federation, checkpoint := tmp_path / "saved")
                rounds.until(stop + lost_rounds)
        assert model == unbroken and not rounds.warnings
        with serve(address) as server:
            assert Rounds(server).until(16) == unbroken


@pytest.mark.slow
def test_a_remote_client_that_was_restarted_is_warned_of(unbroken, tmp_path):
    checkpoint = None
    for stop in (4, 16):
        with serve() as server, clients(server.address, LEARNERS):
            rounds = Rounds(server, checkpoint)
            model = rounds.until(stop)
            save(rounds.federation, checkpoint := tmp_path / "saved")
    assert model != unbroken and sorted(text[0] for text in rounds.warnings) == ["a", "b"]


def test_a_lengthened_run_of_local_clients_is_the_longer_virtual_run(experiment):
    (experiment.parent / "rig.yaml").write_text(TYPED_RIG)
    changes = TOP_K | {"local.compute_s": 0, "placement": "centre", "sampling": "data"}
    changes |= {"strategy.sample_size": 1}
    whole = run_quick(experiment, "whole", changes | {"rounds": 8})
    part = run_quick(experiment, "part", changes | {"rounds": 4, "uplink": "paced"})
    resume_experiment(part.folder, ["rounds=8"], report=False)
    assert model_bytes(part.folder) == model_bytes(whole.folder)


def test_a_client_whose_codec_imports_another_module_is_refused(tmp_path):
    (there := tmp_path / "server").mkdir()
    (there / "gain.py").write_text("GAIN = 1")
    (there / "mine.py").write_text("import gain\nfrom tests.fl_runtime.codecs.support import Signs")
    here = shutil.copytree(there, tmp_path / "client")
    with serve(codec={"name": f"{there}/mine.py:Signs"}) as server:
        for gain, answer in ((2, "mine.py and gain.py differs"), (1, "joined")):
            (here / "gain.py").write_text(f"GAIN = {gain}")
            codec = CodecSettings(name=f"{here}/mine.py:Signs")
            with clients(server.address, {"a": LEARNERS["a"]}, codec=codec) as said:
                assert answer in str(until(lambda: said)[0])
