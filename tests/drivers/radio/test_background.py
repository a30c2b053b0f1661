from contextlib import closing
from threading import Event

import numpy as np

from pinchlab.drivers.radio import background


def test_a_stuck_device_is_left_alone_until_its_call_returns(monkeypatch):
    monkeypatch.setattr(background, "_GRACE_S", 0.01)
    reader, entered, returned, calls = background.BackgroundReader(), Event(), Event(), []

    def stream(level):
        calls.append(f"start {level}")
        try:
            entered.set()
            returned.wait()
            while True:
                yield np.full(1, level, np.complex64)
        finally:
            calls.append(f"stop {level}")

    with closing(reader.relay(stream(1))) as pieces:
        assert len(next(pieces)) == 0
        entered.wait()
    reader.unless_stuck(lambda: calls.append("close"))
    with closing(reader.relay(stream(2))) as pieces:
        assert len(next(pieces)) == 0
        assert calls == ["start 1"]
        returned.set()
        assert next(piece for piece in pieces if len(piece))[0] == 2
    assert calls[:3] == ["start 1", "stop 1", "start 2"]
