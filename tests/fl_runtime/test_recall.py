"""A client that its link drove away is tried again, but not for ever."""

import pytest

from pinchlab.controller.records.run import _lost_clients
from pinchlab.fl_runtime.dispatch import AllClientsGone, Dispatcher
from pinchlab.fl_runtime.transport import Joined, Left, Order, Refused, Transport
from tests.fl_runtime.network.support import SIZE, WEIGHTS


class Deaf(Transport):
    def __init__(self, may_pass):
        self.now, self.inbox, self.may_pass = 0.0, [Joined("a", (1,))], may_pass

    is_real = True

    @property
    def clock(self):
        return self

    def now_s(self):
        return self.now

    def send(self, order):
        self.inbox.append(Refused("a", "out of range", order.task, self.may_pass))

    def receive(self, until_s):
        if self.inbox:
            return self.inbox.pop(0)
        self.now = max(self.now, until_s)


@pytest.mark.parametrize(
    ("may_pass", "dies", "joins_s"),
    [(True, False, [0, 5, 15, 35]), (False, False, [0]), (True, True, [0])],
)
def test_the_waits_double_until_the_run_gives_up(may_pass, dies, joins_s):
    air, joined = Deaf(may_pass), []
    dispatcher = Dispatcher(
        air, ["a"], SIZE, lambda event, _: event == "join" and joined.append(air.now), None
    )
    with pytest.raises(AllClientsGone, match="out of range"):
        for _ in range(100):
            dispatcher.wait_for_anyone(30)
            dispatcher.send(Order("a", 0, WEIGHTS, 0))
            dispatcher.listen()
            if dies and not dispatcher.live:
                air.inbox.append(Left("a", "its connection closed"))
    assert joined == joins_s


def test_one_that_is_only_being_tried_again_still_counts_as_lost():
    events = []
    dispatcher = Dispatcher(
        Deaf(True), ["a"], SIZE, lambda event, keys: events.append({"event": event} | keys), None
    )
    dispatcher.wait_for_anyone(30)
    while dispatcher.live:
        dispatcher.send(Order("a", 0, WEIGHTS, 0))
        dispatcher.listen()
    dispatcher.wait_for_anyone(30)
    assert "out of range" in _lost_clients(events)["a"]
    arrival = {"event": "arrival", "client": "a"}
    assert not _lost_clients([*events, arrival])
    # A round logs its arrivals as it ends, which may be after their client has gone.
    assert _lost_clients([*events[:-1], arrival])
