"""A Zaber stage through the maker's zaber-motion, in native units so that nothing goes online."""

import time
from contextlib import suppress
from threading import Event
from typing import TYPE_CHECKING

from pinchlab._errors import HardwareError, check_cancel
from pinchlab.drivers.carriage.ports import SerialLog, cannot_open
from pinchlab.drivers.carriage.settings import CarriageSettings

if TYPE_CHECKING:
    from zaber_motion.ascii import Response

_POLL_S = 0.02
_SPEED_UNITS_PER_MICROSTEP_S = 1.6384
_FLAGS = {
    "FS": "the motor stalled; clear the rail, or lower the speed or the load",
    "FE": "a limit sensor failed or was not reached; check the rail and the sensor",
    "FH": "the emergency stop is active; release it",
    "FV": "the supply voltage is out of range; check the power supply",
    "FM": "the motor is too hot; let it cool",
    "FD": "the motor driver is off; check the supply and the temperature",
    "FO": "the motor driver is disabled; enable it",
    "FQ": "the encoder failed; check its cable",
    "WL": "a limit sensor tripped unexpectedly; clear the rail",
    "WM": "the stage was pushed while at rest; check its load",
    "WR": "the stage has no reference, as after a power cut; check its supply",
    "WH": "the stage is not homed; home it",
    "NC": "the manual knob was turned; leave it alone during a run",
}


class ZaberAxis:
    def __init__(self, port: str, settings: CarriageSettings, log: SerialLog) -> None:
        assert settings.zaber
        try:
            from zaber_motion import MotionLibException
            from zaber_motion.ascii import Connection
        except ImportError as error:
            raise HardwareError("a Zaber stage needs `pip install 'pinchlab[zaber]'`") from error
        self._library_error = MotionLibException
        self._zaber, self._log, self._timeout_s = settings.zaber, log, settings.reply_timeout_s
        self._speed_m_per_s = settings.speed_m_per_s
        self._speed_to_restore = 0
        try:
            if port.startswith("socket://"):
                host, _, number = port.removeprefix("socket://").rpartition(":")
                self._connection = Connection.open_tcp(host.strip("[]"), int(number))
            else:
                self._connection = Connection.open_serial_port(port, settings.baud, direct=True)
        except MotionLibException as error:
            raise cannot_open(port, error.message) from error
        try:
            self._connection.default_request_timeout = round(self._timeout_s * 1000)
            self._read_device()
        except HardwareError as error:
            self._connection.close()
            raise HardwareError(f"{settings.port}: {error}") from error

    def _read_device(self) -> None:
        if self._ask("").status == "BUSY":
            self.stop()
        self.tolerance_m = 2 * self._zaber.microstep_m
        self.travel_m = (0.0, self._get("limit.max") * self._zaber.microstep_m)
        self.homed = not self._problems()

    def _ask(self, command: str) -> "Response":
        """The library's own waiting clears a stall flag, so commands are sent one by one."""
        device, axis = self._zaber.device, self._zaber.axis
        self._log.write(">", f"/{device} {axis} {command}".encode())
        try:
            reply = self._connection.generic_command(command, device, axis, check_errors=False)
        except self._library_error as error:
            raise HardwareError(
                f"no good reply from Zaber device {device} to `{command or 'a status poll'}` "
                f"({error.message}); check the cable, the power and the device number"
            ) from error
        text = f"{reply.reply_flag} {reply.status} {reply.warning_flag} {reply.data}"
        self._log.write("<", f"@{device:02} {axis} {text}".encode())
        if reply.reply_flag != "OK":
            raise HardwareError(f"`{command}` was refused with {reply.data}")
        return reply

    def _get(self, setting: str) -> int:
        data = self._ask(f"get {setting}").data
        try:
            return int(data)
        except ValueError:
            raise HardwareError(f"{setting} is {data!r}, not a whole number") from None

    def _problems(self) -> list[str]:
        flags = self._ask("warnings").data.split()[1:]
        return [flag for flag in flags if flag in _FLAGS or flag.startswith("F")]

    def _check_flags(self) -> None:
        if flags := self._problems():
            cause = _FLAGS.get(flags[0], "a fault; look it up in Zaber's ASCII protocol manual")
            raise HardwareError(f"flag {flags[0]}, {cause}")

    def _wait_until_idle(self, cancel: Event | None, limit_s: float) -> None:
        deadline = time.monotonic() + limit_s + self._timeout_s
        last, progressed = "", time.monotonic()
        while (reply := self._ask("get pos")).status == "BUSY":
            check_cancel(cancel)
            now = time.monotonic()
            if reply.data != last:
                last, progressed = reply.data, now
            if now > deadline or now - progressed > self._timeout_s:
                raise HardwareError("the stage stays busy but does not arrive; check the rail")
            time.sleep(_POLL_S)

    def _limit_speed(self, speed_m_per_s: float) -> float:
        """Lower the stored top speed until closing. Returns the time to cross the whole rail."""
        units_per_m = _SPEED_UNITS_PER_MICROSTEP_S / self._zaber.microstep_m
        own, limit = self._get("maxspeed"), max(1, int(speed_m_per_s * units_per_m))
        if limit < own:
            self._speed_to_restore = self._speed_to_restore or own
            self._ask(f"set maxspeed {limit}")
        return self.travel_m[1] * units_per_m / max(1, min(own, limit))

    def home(self, cancel: Event) -> None:
        self._ask("warnings clear")
        crossing_s = self._limit_speed(self._speed_m_per_s)
        self._ask("home")
        # Homing runs at its own approach speed, often a fraction of the top speed.
        self._wait_until_idle(cancel, 20 * crossing_s)

    def move_to(self, position_m: float, speed_m_per_s: float, cancel: Event) -> None:
        crossing_s = self._limit_speed(speed_m_per_s)
        self._ask(f"move abs {round(position_m / self._zaber.microstep_m)}")
        self._wait_until_idle(cancel, 3 * crossing_s)
        self._check_flags()

    def position_m(self) -> float:
        microsteps = self._get("pos")
        self._check_flags()
        return microsteps * self._zaber.microstep_m

    def stop(self) -> None:
        try:
            self._ask("stop")
        except HardwareError:
            # A second stop brakes harder, so it is sent only if the first may have been lost.
            self._ask("stop")
        self._wait_until_idle(None, 60.0)

    def describe(self) -> dict[str, object]:
        return {"firmware": "Zaber", **self._zaber.model_dump()}

    def close(self) -> None:
        with suppress(HardwareError):
            if self._speed_to_restore:
                self._ask(f"set maxspeed {self._speed_to_restore}")
        with suppress(self._library_error):
            self._connection.close()
