import math
import subprocess
import sys
import weakref
from collections import Counter
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from benchmarks._light_task import take_step
from pinchlab._errors import InputError, Interrupted
from pinchlab._warnings.uplink import LanTooSlow
from pinchlab.fl_runtime.federation import AllClientsGone
from pinchlab.fl_runtime.transport import Joined, Left, Refused, Trained
from tests.fl_runtime.toys import COUNTS, NAMES, STRATEGIES, Toy, upload_s

FEDAVG, FEDRAW = {"name": "fedavg", "sample_size": 30}, {"name": "fedraw"}
both_modes = pytest.mark.parametrize("strategy", [FEDAVG, FEDRAW], ids=["fedavg", "fedraw"])


def spoiled(value, size=8):
    return lambda answer: [replace(answer, result=Trained(np.full(size, value, np.float32)))]


FAULTS = {
    "nan": spoiled(np.nan),
    "infinity": spoiled(-np.inf),
    "huge": spoiled(1e30),
    "short": spoiled(0, 7),
    "hangs": lambda answer: [],
    "old task": lambda answer: [replace(answer, task=answer.task - 1)],
    "refused": lambda answer: [Refused(answer.client, "too large", answer.task)],
    "dies": lambda answer: [Left(answer.client, "no heartbeat"), answer],
}


def test_a_virtual_round_lasts_as_long_as_its_slowest_client():
    toy = Toy({"name": "fedavg"})
    steps, means = toy.run(10), toy.federation.mean_compute_s
    assert all(0.05 <= mean <= 0.15 for mean in means.values()) and len(set(means.values())) == 6
    for step in steps:
        assert step.duration_s == pytest.approx(max(means[c] + upload_s(c, 0) for c in step.draws))
    toy.federation.charge_time(4)
    total_s = pytest.approx(4 + sum(step.duration_s for step in steps))
    assert toy.federation.train_s == total_s and toy.transport.clock.now_s() == total_s
    assert [step.number for step in steps] == list(range(1, 11))


def test_a_deadline_drops_late_clients_and_their_results_never_count():
    toy = Toy(FEDAVG | {"deadline_s": 0.35}, local={"compute_s": 0.1})
    for step in toy.run(5):
        assert set(step.dropped) == set(step.draws) & set("def")
        assert set(step.weights) == set(step.draws) & set("abc")
        assert step.duration_s == pytest.approx(0.35)
    assert {arrival["client"] for arrival in toy.logged("arrival")} == set("abc")
    assert toy.federation.live == tuple(NAMES)


@pytest.mark.slow
def test_asynchronous_compute_times_are_exponential_and_rare_clients_slower():
    toy = Toy(FEDRAW, local={"compute_s": 2, "rare_slowdown": 3})
    toy.run(2000)
    for client, mean_s in {"a": 2, "f": 6}.items():
        times = [a["compute_s"] for a in toy.logged("arrival") if a["client"] == client]
        assert kstest(times, "expon", (0, mean_s)).pvalue > 0.001


@pytest.mark.parametrize(
    ("local", "compute_s"), [({"timing": "steady", "compute_s": 2}, 2), ({"compute_s": None}, 0)]
)
def test_compute_time_can_be_steady_or_unpadded(local, compute_s):
    assert {s.arrivals[0].compute_s for s in Toy(FEDRAW, local=local).run(20)} == {compute_s}


def test_participation_metrics_match_the_log():
    toy = Toy(FEDRAW)
    toy.run(300)
    arrivals, buffers = toy.logged("arrival"), toy.logged("aggregate")
    shares = [dict(zip(b["buffer"], b["weights"], strict=True)) for b in buffers]
    assert toy.federation.metrics() == pytest.approx(
        {
            "staleness": np.mean([a["staleness"] for a in arrivals]),
            "rare_staleness": np.mean([a["staleness"] for a in arrivals if a["client"] == "f"]),
            "rare_arrival_share": np.mean([a["client"] == "f" for a in arrivals]),
            "buffer_presence": np.mean(["f" in share for share in shares]),
            "rare_influence": np.mean([share.get("f", 0) for share in shares]),
            "rho": np.mean([3 * np.sum(np.square(b["weights"])) for b in buffers]),
        }
    )


def test_probes_measure_and_leave_the_training_as_it_was():
    plain, probed = Toy(FEDAVG), Toy(FEDAVG)
    plain.run(4)
    probed.run(2)
    arrivals = probed.federation.probe(["c", "a"])
    probed.run(2)
    assert [(a.client, a.upload_s, a.result.gradient_norm) for a in arrivals] == [
        ("a", 0, 1),
        ("c", 0.2, 1),
    ]
    np.testing.assert_array_equal(plain.federation.weights, probed.federation.weights)
    assert probed.federation.train_s == pytest.approx(plain.federation.train_s)


def test_an_asynchronous_run_goes_on_after_a_probe_in_which_some_fail():
    toy = Toy(FEDRAW, joined=NAMES)
    toy.run(5)
    toy.transport.behave = {"a": FAULTS["hangs"], "b": FAULTS["nan"]}
    assert [arrival.client for arrival in toy.federation.probe("abc")] == ["c"]
    toy.transport.behave = {}
    assert {step.arrivals[0].client for step in toy.run(12)} == set(NAMES) - {"a"}
    toy.transport.inbox.append(Joined("a", COUNTS["a"]))
    assert {step.arrivals[0].client for step in toy.run(18)} == set(NAMES)


@both_modes
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_client_is_never_counted_and_ends_up_gone(strategy, fault):
    toy = Toy(strategy, joined=NAMES)
    toy.transport.behave["c"] = FAULTS[fault]
    steps = toy.run(6 if strategy is FEDAVG else 200)
    assert all("c" not in step.weights for step in steps) and steps[-1].weights
    assert [leave["client"] for leave in toy.logged("leave")] == ["c"]
    refused = {refusal["client"] for refusal in toy.logged("refused")}
    assert refused == (set() if fault == "hangs" else {"c"})
    assert abs(toy.federation.weights[:5]).max() < 5

    toy.transport.behave = {}
    toy.transport.inbox.append(Joined("c", COUNTS["c"]))
    assert any("c" in step.weights for step in toy.run(15))


@both_modes
def test_a_result_sent_twice_counts_once(strategy):
    once, twice = Toy(strategy, joined=NAMES), Toy(strategy, joined=NAMES)
    twice.transport.behave = dict.fromkeys(NAMES, lambda answer: [answer, answer])
    once.run(20), twice.run(20)
    np.testing.assert_array_equal(once.federation.weights, twice.federation.weights)
    assert len(twice.logged("refused")) >= 19


def test_a_loss_that_is_not_a_number_is_refused():
    toy = Toy({"name": "qfedavg", "sample_size": 30}, joined=NAMES)
    toy.transport.behave["a"] = lambda a: [replace(a, result=replace(a.result, loss=math.nan))]
    assert toy.run(1)[0].dropped == ("a",)


def test_results_queued_during_a_long_move_count():
    toy = Toy(FEDRAW, joined=NAMES)
    toy.run(3)
    toy.transport.now += 500
    toy.transport.inbox.appendleft(LanTooSlow(2.0, 1.0))
    toy.run(12)
    assert not toy.logged("refused") and len(toy.logged("warning")) == 1


def test_a_dead_virtual_link_stalls_nothing():
    toy = Toy(FEDAVG, upload=lambda client, bits: math.inf if client == "a" else 1)
    assert all(step.duration_s < 2 for step in toy.run(5))
    assert "a" not in toy.federation.live


def test_p_and_q_are_renormalised_over_the_live_clients_until_the_rest_join():
    toy = Toy(FEDAVG, joined=["a", "b"])
    assert toy.federation.wait_for_clients(1) == list("cdef")
    (step,) = toy.run(1)
    assert step.weights == pytest.approx(
        {"a": step.draws["a"] / 3 / 15, "b": step.draws["b"] * 2 / 3 / 15}
    )
    toy.transport.inbox.extend([Joined("stranger", (1,)), Joined("d", (0, 0)), Joined("e", (1,))])
    assert set(toy.run(1)[0].draws) == set("abe")
    assert [refusal["client"] for refusal in toy.logged("refused")] == ["stranger", "d"]


def test_when_all_that_q_draws_are_gone_the_others_are_drawn():
    toy = Toy(FEDAVG, joined=["a", "b"])
    toy.q = {"f": 1}
    assert set(toy.run(1)[0].draws) == {"a", "b"}
    assert "uniformly" in toy.logged("warning")[-1]["message"]


@pytest.mark.parametrize("q", [{"z": 1}, {"a": 0.5}, {"a": 2, "b": -1}, {"a": math.nan}])
def test_bad_sampling_is_refused(q):
    toy = Toy(FEDAVG)
    toy.q = q
    with pytest.raises(InputError, match="sampling"):
        toy.run(1)


def test_fedraw_needs_k_clients_at_the_start():
    with pytest.raises(InputError, match="could never fill"):
        Toy(FEDRAW | {"sample_size": 7})


@pytest.mark.parametrize("steps_before", [0, 20])
def test_with_fewer_live_clients_than_slots_fedraw_converges_on_those_left(steps_before):
    toy = Toy(FEDRAW | {"sample_size": 6, "cap": 0.2}, joined=NAMES, noise=0)
    toy.run(steps_before)
    toy.transport.inbox.extend(Left(name, "killed") for name in "cdef")
    assert toy.run(150)[-1].weights == pytest.approx({"a": 0.5, "b": 0.5})
    middle = (toy.learners["a"].target + toy.learners["b"].target) / 2
    np.testing.assert_allclose(toy.federation.weights[:5], middle, atol=1e-4)


@both_modes
def test_when_all_are_gone_the_run_says_so_and_can_go_on(strategy):
    toy = Toy(strategy, joined=NAMES, rejoin_s=5)
    toy.run(4)
    toy.transport.inbox.extendleft(Left(name, "killed") for name in NAMES)
    with pytest.raises(AllClientsGone, match=r"within 5 s .*killed"):
        take_step(toy.federation)
    assert toy.federation.steps == 4
    toy.transport.inbox.append(Joined("a", COUNTS["a"]))
    assert list(take_step(toy.federation).weights) == ["a"]


def test_nobody_joining_is_an_error():
    with pytest.raises(AllClientsGone, match="no client joined"):
        Toy(FEDAVG, joined=[]).run(1)


def test_a_round_cut_short_leaves_no_trace():
    cancel = Event()
    whole, cut = Toy(FEDAVG, joined=NAMES), Toy(FEDAVG, joined=NAMES, cancel=cancel)
    whole.run(3), cut.run(1)
    hear = cut.transport.receive

    def receive(until_s):
        if len(cut.transport.inbox) == 2:
            cancel.set()
        return hear(until_s)

    cut.transport.receive = receive
    with pytest.raises(Interrupted):
        cut.run(1)
    cut.transport.receive = hear
    cancel.clear()
    cut.run(2)
    np.testing.assert_array_equal(whole.federation.weights, cut.federation.weights)
    assert len(cut.logged("arrival")) == len(whole.logged("arrival"))


@pytest.mark.slow
@given(st.sampled_from(STRATEGIES), st.integers(0, 2**32))
def test_random_faults_never_stall_a_run_or_count_twice(strategy, seed):
    rng, toy = np.random.default_rng(seed), Toy(strategy, joined=NAMES)
    faults, sound = list(FAULTS.values()), set()

    def behave(answer):
        rejoin = Joined(answer.client, COUNTS[answer.client])
        if rng.random() < 0.3:
            return faults[rng.integers(len(faults))](answer) + [rejoin] * int(rng.random() < 0.7)
        sound.add((answer.client, answer.task))
        return [answer] * rng.integers(1, 3)

    toy.transport.behave = dict.fromkeys(NAMES, behave)
    for _ in range(25):
        if not toy.federation.live:
            toy.transport.inbox.append(Joined("a", COUNTS["a"]))
        try:
            toy.run(1)
        except AllClientsGone:
            assert not toy.federation.live
    counted = Counter((arrival["client"], arrival["task"]) for arrival in toy.logged("arrival"))
    assert set(counted.values()) == {1} and set(counted) <= sound


def test_fedraw_keeps_no_model_for_an_open_order():
    toy, models = Toy(FEDRAW, joined=NAMES), []
    for _ in range(20):
        toy.run(1)
        models.append(weakref.ref(toy.federation.weights))
    toy.transport.orders.clear()
    for learner in toy.learners.values():
        learner.history.clear()
    assert sum(model() is not None for model in models) == 1


@pytest.mark.slow
def test_the_server_side_and_the_partition_need_no_torch():
    code = """
import sys
import pinchlab.fl_runtime.federation, pinchlab.fl_runtime.influence
from pinchlab.fl_runtime.learning.task import Task, TaskSettings
Task(TaskSettings(), ["a", "b"], 0)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
