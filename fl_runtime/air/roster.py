"""The roster of a run whose updates cross the radio, and no other way."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pinchlab.fl_runtime.air.mac import MacScheduler
from pinchlab.fl_runtime.air.packets import Reassembly
from pinchlab.fl_runtime.air.station import Delivery, RadioUpload, Station
from pinchlab.fl_runtime.network import wire
from pinchlab.fl_runtime.network.roster import Member, Roster
from pinchlab.fl_runtime.transport import Arrival, Order, Refused

Soon = Callable[[Callable[[], object]], None]
"""Queues a call, from any thread, to be made on the roster's own thread."""


class RadioRoster(Roster):
    """A roster that takes each update from the MAC scheduler, and refuses one over the LAN."""

    uses_radio = True

    def __init__(self, band: MacScheduler, soon: Soon, *roster_arguments: Any) -> None:
        super().__init__(*roster_arguments)
        self._band, self._soon = band, soon
        self._stations: dict[str, Station] = {}
        self._withdrawn: dict[str, int | None] = {}

    def dispatch(self, order: Order, frames: Sequence[wire.Buffer], now_s: float) -> None:
        if (member := self._by_name.get(order.client)) and member.task != order.task:
            self._band.withdraw(order.client)
        super().dispatch(order, frames, now_s)

    def withdraw(self, client: str) -> None:
        if member := self._by_name.get(client):
            self._withdrawn[client] = member.task
            member.task, member.deadline_s = None, math.inf
            self._band.withdraw(client)

    def _objection(self, hello: wire.Hello) -> str | None:
        return self._band.objection(hello.client, hello.transmitter)

    def _hear_member(
        self, member: Member, connection: bytes, header: wire.Signed, payload: wire.Buffer
    ) -> None:
        client = member.hello.client
        station = self._stations.get(client)
        if isinstance(header, wire.Attach) and header.radio:
            self._attach_radio(member, connection)
        elif station is None:
            if isinstance(header, wire.Attach):
                self._drop(member, "it did not attach its transmitter")
        elif isinstance(header, wire.Done):
            station.hear(header)
        elif isinstance(header, wire.Ready):
            self._queue(member, station, header)
        elif isinstance(header, wire.Sending):
            self._refuse(client, "malformed", "a malformed message: sending is for the LAN")
        elif isinstance(header, wire.LanUpdate):
            if self._closes(member, header.task):
                reason = "it sent its update over the LAN, and not the radio"
                self._report(Refused(client, reason, header.task))
        else:
            super()._hear_member(member, connection, header, payload)

    def _attach_radio(self, member: Member, connection: bytes) -> None:
        def post(header: wire.WireMessage) -> None:
            self._soon(partial(self._post_to_radio, member, connection, header))

        if (client := member.hello.client) not in self._stations:
            assert member.hello.transmitter
            self._stations[client] = self._band.admit(client, member.hello.transmitter, post)
            self._post(connection, wire.encode(wire.Ping()))

    def _post_to_radio(self, member: Member, connection: bytes, header: wire.WireMessage) -> None:
        if member.token in self._by_token and not self._post(connection, wire.encode(header)):
            self._drop(member, "its connection closed")

    def _queue(self, member: Member, station: Station, ready: wire.Ready) -> None:
        client = member.hello.client
        if ready.task == self._withdrawn.get(client):
            return
        if ready.task == member.task and ready.bytes <= wire.frame_limit(self._size):

            def begin() -> None:
                self._soon(partial(self._begin, member, ready))

            def finish(outcome: Delivery | str) -> None:
                self._soon(partial(self._finish, member, ready, outcome))

            self._band.queue(RadioUpload(station, ready, begin, finish, Reassembly(ready.bytes)))
        elif self._closes(member, ready.task):
            reason = f"an update of the wrong size: {ready.bytes:,} bytes"
            self._report(Refused(client, reason, ready.task))

    def _begin(self, member: Member, ready: wire.Ready) -> None:
        if member.token in self._by_token:
            self._note_upload(member, ready.task)

    def _finish(self, member: Member, ready: wire.Ready, outcome: Delivery | str) -> None:
        if member.token not in self._by_token or member.task != ready.task:
            return
        self._closes(member, ready.task)
        if isinstance(outcome, str):
            self._report(Refused(member.hello.client, outcome, ready.task, may_pass=True))
            return
        report = self._read_update(member.hello.client, ready, outcome.payload)
        if isinstance(report, Arrival):
            report = replace(report, air_s=outcome.air_s, passage=outcome.passage)
        self._report(report)

    def _drop(self, member: Member, reason: str) -> None:
        self._stations.pop(member.hello.client, None)
        self._band.dismiss(member.hello.client)
        super()._drop(member, reason)
