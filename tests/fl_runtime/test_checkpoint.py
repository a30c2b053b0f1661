import numpy as np
import pytest
import safetensors.numpy

from benchmarks._light_task import restore, save, take_step
from pinchlab._errors import InputError, RunError
from pinchlab.fl_runtime.checkpoint import read_checkpoint, read_state, write_checkpoint
from tests.fl_runtime.toys import NAMES, STRATEGIES, Toy

STEPS = 14


def advance(toy):
    """A step, with what else a controller does between steps."""
    federation = toy.federation
    federation.wait_for_clients(1)
    if federation.steps == 4:
        federation.charge_time(0.37)
    if federation.steps == 8:
        federation.probe(["a", "b"])
    take_step(federation, {"a": 0.5, "c": 0.2, "f": 0.3} if federation.steps >= 4 else None)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_virtual_run_resumed_from_any_step_ends_bit_for_bit(strategy, tmp_path):
    whole = Toy(strategy)
    for step in range(STEPS):
        save(whole.federation, tmp_path / str(step), len(whole.events))
        advance(whole)
    for step in range(STEPS):
        resumed = Toy(strategy)
        seq = restore(resumed.federation, tmp_path / str(step))
        while resumed.federation.steps < STEPS:
            advance(resumed)
        assert resumed.federation.weights.tobytes() == whole.federation.weights.tobytes()
        assert resumed.events == whole.events[seq:]
        assert resumed.federation.metrics() == whole.federation.metrics()
        assert resumed.federation.train_s == whole.federation.train_s


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_restored_server_ignores_answers_to_the_one_before(strategy, tmp_path):
    first = Toy(strategy, joined=NAMES)
    first.run(5)
    save(first.federation, tmp_path / "saved")
    stale = []
    first.transport.behave = dict.fromkeys(NAMES, lambda answer: stale.append(answer) or [answer])
    first.run(5)

    clean, haunted = Toy(strategy, joined=NAMES), Toy(strategy, joined=NAMES)
    haunted.transport.behave = dict.fromkeys(NAMES, lambda answer: [*stale[:2], answer])
    for toy in (clean, haunted):
        restore(toy.federation, tmp_path / "saved")
        assert toy.run(8)[-1].number == 13
    np.testing.assert_array_equal(clean.federation.weights, haunted.federation.weights)
    tasks = [order.task for toy in (first, clean, haunted) for order in toy.transport.orders]
    assert len(set(tasks)) == len(tasks)


@pytest.mark.parametrize(
    ("other", "what"),
    [
        ({"strategy": {"name": "fedfa"}}, "strategy"),
        ({"strategy": {"sample_size": 4}}, "sample_size"),
        ({"strategy": {}, "seed": 1}, "seed"),
        ({"strategy": {}, "joined": NAMES}, "clock"),
    ],
)
def test_another_runs_checkpoint_is_refused(other, what, tmp_path):
    save(Toy({}).federation, tmp_path / "saved")
    with pytest.raises(InputError, match=f"another {what}"):
        restore(Toy(**other).federation, tmp_path / "saved")


def test_arrays_keep_their_values_and_their_identity(tmp_path):
    shared, transposed = np.arange(3.0), np.arange(6).reshape(2, 3).T
    state = {"a": shared, "b": [shared, transposed, np.float32(2), np.empty(0)]}
    write_checkpoint(tmp_path / "saved", state)
    state = read_state(tmp_path / "saved")
    assert state["a"] is state["b"][0] and state["b"][2] == 2 and state["b"][3].size == 0
    np.testing.assert_array_equal(state["b"][1], transposed)
    assert read_checkpoint(tmp_path / "saved", load_arrays=False).header["state"]["a"] is None


def test_a_failed_save_keeps_the_last_checkpoint(tmp_path):
    write_checkpoint(tmp_path / "saved", {"step": 1})
    with pytest.raises(RunError, match="set is neither"):
        write_checkpoint(tmp_path / "saved", {"seen": {1}, "step": 2})
    assert read_state(tmp_path / "saved") == {"step": 1}


def test_damaged_foreign_missing_and_newer_files_are_named(tmp_path):
    path = tmp_path / "saved"
    with pytest.raises(InputError, match="no such checkpoint"):
        read_state(path)
    save(Toy({}).federation, path)
    whole, arrays = path.read_bytes(), {"a": np.ones(1)}
    for content, cause in [
        (b"", "damaged"),
        (whole[:-5], "damaged"),
        (safetensors.numpy.save(arrays), "not a checkpoint"),
        (safetensors.numpy.save(arrays, {"format_version": "3"}), "newer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_state(path)
