"""What `pinchlab console` does: typed commands for the carriage, and every client read live."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from threading import Event
from typing import TypeVar

from pinchlab._errors import HardwareError, InputError, check_cancel
from pinchlab.controller.rig.carriage_antenna import CarriageAntenna
from pinchlab.controller.rig.level_scale import in_link_bandwidth, on_uplink, scale_of
from pinchlab.controller.rig.opening import open_instrument
from pinchlab.controller.settings.rig import RigSettings
from pinchlab.drivers.carriage.geometry import spans_text
from pinchlab.drivers.instruments.live import LiveInstrument
from pinchlab.drivers.instruments.person import metres
from pinchlab.drivers.radio.bank import RadioBank

T = TypeVar("T")

HELP = """\
home       find the home switch
move X     go to X along the guide: 1.25, or 125 cm
jog D      move by D: 0.01, or -5 mm
zero [X]   say that the carriage now stands at X on the guide (0 if left out)
snr        print every client's SNR
status     print the position and the limits
quit"""

_LONGEST_JOG_WITHOUT_A_UNIT_M = 0.5
_POLL_S = 0.05


@dataclass(frozen=True)
class ClientLevel:
    """A client's uplink SNR in the link's bandwidth, or its bare level."""

    snr_db: float
    status: str
    is_snr: bool


class _DeviceReader:
    """Reads one radio or instrument on a thread of its own, so that a dead one hides no other."""

    def __init__(self, rig: RigSettings, name: str) -> None:
        self._rig = rig
        self._name = name
        self._closing = Event()
        self._bank: RadioBank | LiveInstrument | None = None
        self._thread = ThreadPoolExecutor(1)

    def read(self) -> Future[dict[str, ClientLevel]]:
        return self._thread.submit(self._read)

    def close(self) -> None:
        self._closing.set()
        self._thread.submit(self._hang_up)
        self._thread.shutdown()

    def _read(self) -> dict[str, ClientLevel]:
        try:
            self._bank = self._bank or self._open()
            readings = self._bank.read(self._closing)
        except HardwareError:
            self._hang_up()
            raise
        levels = {}
        for client, reading in on_uplink(self._rig, readings).items():
            snr_db = in_link_bandwidth(self._rig, reading.snr_db, reading.noise_bandwidth_hz)
            levels[client] = ClientLevel(snr_db, reading.status, bool(reading.noise_bandwidth_hz))
        return levels

    def _open(self) -> RadioBank | LiveInstrument:
        rig, name = self._rig, self._name
        if name in rig.instruments:
            return open_instrument(rig, name, self._closing)
        tones = {client: tone for client, tone in rig.tones.items() if tone[0] == name}
        return RadioBank({name: rig.radios[name]}, tones, self._closing)

    def _hang_up(self) -> None:
        if self._bank:
            self._bank.close()
            self._bank = None


class RigConsole:
    """Carries out the console's commands, and holds a reader for each radio and instrument.

    Commands run on a thread of their own, so that a move can be stopped.
    """

    def __init__(self, rig: RigSettings, cancel: Event) -> None:
        self.rig = rig
        self.unsaved = ""
        """What the user must still write in the rig file."""
        self._cancel = cancel
        self._halt = Event()
        self._carriage: CarriageAntenna | None = None
        self._thread = ThreadPoolExecutor(1)
        self.readers = {name: _DeviceReader(rig, name) for name in rig.devices_in_use}
        self.shown: dict[str, tuple[str, str]] = {}
        """Each live client's device, and the words that follow its level."""
        for client in rig.clients:
            device = client.radio or client.instrument or ""
            if device in self.readers:
                self.shown[client.name] = (device, scale_of(rig, client.name))
        try:
            self.result_of(self._thread.submit(self._connect))
        except BaseException:
            self.close()
            raise

    @property
    def position_text(self) -> str:
        if not self._carriage:
            return "no carriage"
        if self._carriage.position_m is not None:
            return f"x = {self._carriage.position_m:.4f} m"
        return "at fault" if self._carriage.fault else "position unknown: home or zero first"

    def start(self, line: str) -> Future[str]:
        """Begin one command. The future gives the reply, or raises."""
        self._halt.clear()
        return self._thread.submit(self._run, line)

    def stop(self) -> None:
        self._halt.set()

    def result_of(self, future: Future[T]) -> T:
        """Wait for a command or a reading to end. Ctrl-C ends the wait."""
        while not wait([future], _POLL_S).done:
            check_cancel(self._cancel)
        return future.result()

    def close(self) -> None:
        self.stop()
        self._thread.submit(self._disconnect)
        self._thread.shutdown()
        for reader in self.readers.values():
            reader.close()

    def _connect(self) -> None:
        if self.rig.carriage:
            length_m = self.rig.waveguide.length_m
            self._carriage = CarriageAntenna(self.rig.carriage, length_m, cancel=self._halt)

    def _disconnect(self) -> None:
        if self._carriage:
            self._carriage.close()

    def _run(self, line: str) -> str:
        command, _, argument = " ".join(line.lower().split()).partition(" ")
        if command in ("help", "?"):
            return HELP
        if command not in ("home", "move", "jog", "zero", "snr", "status"):
            raise InputError(f"{command!r:.40} is not a command; `help` lists them")
        if argument and command in ("home", "snr", "status"):
            raise InputError(f"{command} takes nothing after it")
        if command == "snr":
            return self._levels_text()
        if not (carriage := self._carriage):
            raise InputError("the rig file has no `carriage:` section")
        if command == "home":
            carriage.home()
        elif command == "move":
            carriage.set(metres(argument))
        elif command == "jog":
            carriage.jog(_jog_metres(argument))
        elif command == "zero":
            return self._zero(carriage, metres(argument or "0"))
        else:
            return f"{self.position_text}; it can park at {spans_text(carriage.allowed)}"
        return self.position_text

    def _zero(self, carriage: CarriageAntenna, x_m: float) -> str:
        offset_m = carriage.zero(x_m)
        if carriage.settings.homing == "switch":
            self.unsaved = (
                f"to keep this zero, set carriage.offset_m to {offset_m:.6g} in the rig file"
            )
        return "; ".join(filter(None, [self.position_text, self.unsaved]))

    def _levels_text(self) -> str:
        levels: dict[str, ClientLevel] = {}
        for reading in [reader.read() for reader in self.readers.values()]:
            levels |= self.result_of(reading)
        lines = [
            f"{name}  {levels[name].snr_db:.2f} {scale}  {levels[name].status}"
            for name, (_, scale) in self.shown.items()
        ]
        return "\n".join(lines) or "no client has a radio or a live instrument"


def _jog_metres(text: str) -> float:
    distance_m = metres(text)
    if abs(distance_m) > _LONGEST_JOG_WITHOUT_A_UNIT_M and not text.endswith("m"):
        raise InputError(f"a jog this long needs its unit: {text} m, or {text} mm?")
    return distance_m
