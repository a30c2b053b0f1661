"""A client's side of the radio uplink, which has a thread and a socket of its own."""

from collections.abc import Callable
from threading import Event

from pinchlab._errors import PinchlabError
from pinchlab._sockets import Socket
from pinchlab.fl_runtime.air.packets import OVERHEAD_BYTES, digest_of, seal
from pinchlab.fl_runtime.air.protocol import Transmitter, modem_name
from pinchlab.fl_runtime.network import wire
from pinchlab.fl_runtime.network.frames import receive_frames, send_frames

_POLL_S = 0.1


def describe(transmitter: Transmitter) -> wire.TransmitterInfo:
    modem = modem_name(transmitter.ladder)
    return wire.TransmitterInfo(
        sample_rate_hz=transmitter.sample_rate_hz, tone_hz=transmitter.tone_hz, modem=modem
    )


class UplinkSender:
    """Transmits a client's update as the server grants it.

    The server chooses only when it sends, and which bytes of the client's own update.
    """

    def __init__(
        self, transmitter: Transmitter, socket: Socket, token: str, say: Callable[[str], None]
    ):
        self._transmitter, self._socket, self._token, self._say = transmitter, socket, token, say
        self._update: tuple[int, wire.Buffer] | None = None

    def keep(self, update: wire.LanUpdate, payload: wire.Buffer) -> wire.Ready:
        """Hold an update for the grants to come, and return the message that announces it."""
        self._update = update.task, payload
        told = update.model_dump(exclude={"kind"})
        return wire.Ready(**told, bytes=len(payload), digest=digest_of(payload))

    def serve(self, ended: Event, server_is_quiet: Callable[[], bool]) -> None:
        """Answer the server's grants and pilot requests until `ended` is set."""
        try:
            while not ended.is_set():
                if frames := receive_frames(self._socket, _POLL_S):
                    request, _ = wire.decode(frames)
                    if isinstance(request, wire.Grant | wire.PilotTone):
                        send_frames(self._socket, wire.encode(self._obey(request, ended)))
                elif server_is_quiet():
                    self._end_pilot()
        finally:
            self._end_pilot()

    def _end_pilot(self) -> None:
        """Turn the pilot tone off. A fault is only printed, since no server is left to tell."""
        try:
            self._transmitter.pilot(False)
        except PinchlabError as error:
            self._say(str(error))

    def _obey(self, request: wire.Grant | wire.PilotTone, ended: Event) -> wire.Done:
        done = wire.Done(token=self._token, turn=request.turn)
        try:
            self._transmitter.pilot(isinstance(request, wire.PilotTone) and request.on)
            if isinstance(request, wire.PilotTone):
                return done
            underruns = self._transmitter.send(self._packets(request), request.scheme, ended)
        except (PinchlabError, wire.Malformed) as error:
            self._say(str(error))
            return done.model_copy(update={"fault": str(error)})
        if underruns:
            self._say("the transmitter ran out of samples in mid-burst (an underrun)")
        return done.model_copy(update={"underruns": underruns})

    def _packets(self, grant: wire.Grant) -> list[bytes]:
        task, payload = self._update or (None, b"")
        if task != grant.task:
            raise wire.Malformed("a grant for an update that this client does not hold")
        if grant.scheme >= len(self._transmitter.ladder):
            raise wire.Malformed(f"a grant for scheme {grant.scheme}, which this modem lacks")
        room = self._transmitter.ladder[grant.scheme].packet_bytes - OVERHEAD_BYTES
        if any(length > room or start + length > len(payload) for start, length in grant.spans):
            raise wire.Malformed("a grant for bytes beyond a packet or the update")
        return [seal(payload, span, bytes.fromhex(grant.key)) for span in grant.spans]
