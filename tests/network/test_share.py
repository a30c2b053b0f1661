"""What a remote client takes from a server, and what it never takes."""

import json

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab._settings import with_changes
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.share import Learners, share_of
from pinchlab.fl_runtime.settings import TaskSettings
from pinchlab.fl_runtime.transport import Order
from tests.network.support import clients, serve, until

NAMES = ["a", "b", "c"]


def test_a_client_follows_seed_partition_model_and_training_from_run_to_run():
    learners = Learners()
    for seed, settings in enumerate(
        [
            TaskSettings(),
            TaskSettings(
                data={"partition": "iid", "samples_per_client": 40},
                model={"hidden": [8, 8]},
                local={"epochs": 1, "batch_size": 7, "learning_rate": 0.2, "momentum": 0.5},
            ),
        ]
    ):
        task = Task(settings, NAMES, seed)
        remote = learners("b", json.loads(json.dumps(share_of(settings, NAMES, seed))))
        order = Order("b", 1, task.initial_weights(), seed=9)
        assert remote.label_counts == task.label_counts("b")
        assert np.array_equal(remote.train(order).weights, task.learner("b").train(order).weights)


def test_every_key_of_a_task_is_either_shared_or_known_to_stay_at_home():
    share = share_of(TaskSettings(), NAMES, 0)
    kept = {
        f"{section}.{key}"
        for section, keys in TaskSettings().model_dump().items()
        for key in keys.keys() - share[section].keys()
    }
    assert kept == {
        *("data.path", "data.loader", "data.options", "model.options"),
        *("local.device", "local.threads", "local.compute_s", "local.timing"),
        "local.rare_slowdown",
    }


def test_a_share_names_no_code_and_no_path_so_the_client_must():
    settings = TaskSettings(
        data={"loader": "secret.py:load", "options": {"root": "/secret"}},
        model={"name": "secret.py:Net", "options": {"file": "/secret"}},
    )
    share = share_of(settings, NAMES, 0)
    assert "secret" not in json.dumps(share)
    with pytest.raises(InputError, match="give --data"):
        Learners()("a", share)
    with pytest.raises(InputError, match="give --model"):
        Learners()("a", share | {"shipped_data": True})


@pytest.mark.parametrize(
    "key", ["model.name", "data.loader", "data.path", "model.options", "local.device", "strategy"]
)
def test_a_server_cannot_make_a_client_run_code_or_read_a_path(tmp_path, key):
    code = tmp_path / "code.py"
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    share = with_changes(share_of(TaskSettings(), NAMES, 0), {key: f"{code}:x"})
    with pytest.raises(InputError, match=r"the server's settings: .*(a server may|unknown key)"):
        Learners()("a", share)
    assert not (tmp_path / "ran").exists()


def test_own_data_is_used_whole_even_if_it_lacks_the_last_labels(tmp_path):
    images = np.zeros((5, 28, 28), np.uint8)
    np.savez(tmp_path / "own.npz", x_train=images, y_train=[0, 0, 1, 1, 2])
    task = Task(TaskSettings(), NAMES, 0)
    learners = Learners({"data.path": str(tmp_path / "own.npz")}, own_data=True)
    learner = learners("a", share_of(task.settings, NAMES, 0, task.classes))
    assert learner.label_counts == (2, 2, 1, 0, 0, 0, 0, 0, 0, 0)
    assert learner.layout_digest == task.layout.digest


def test_a_name_that_the_run_lacks_is_told_the_names_that_it_has():
    with pytest.raises(InputError, match="no client named 'z'; it has a, b and c"):
        Learners()("z", share_of(TaskSettings(), NAMES, 0))


def test_a_client_waits_through_a_server_that_offers_no_run():
    with serve() as server, clients(server.address, ["a"], learner_for=Learners()) as said:
        assert until(lambda: said) == ["cannot read the server's message: it offers no run"]
