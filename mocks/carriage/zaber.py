"""A mock one-axis Zaber stage at address 1, speaking the ASCII protocol."""

import re
from collections.abc import Mapping

from pinchlab.mocks.carriage.firmware import Firmware
from pinchlab.mocks.carriage.mechanics import Motor
from pinchlab.mocks.carriage.settings import (
    ACCELERATION_M_PER_S2,
    MICROSTEP_M,
    SPEED_M_PER_S,
    ZaberSetting,
)

_MICROSTEP_MM = MICROSTEP_M * 1000
_SPEED_UNIT_MM_PER_S = _MICROSTEP_MM / 1.6384
_FLAGS_BY_URGENCY = ("FS", "WL", "WR", "NI")
_PACKET_BYTES = 80


def _checksum(text: str) -> str:
    return f"{-sum(text.encode('latin-1')) & 0xFF:02X}"


class ZaberFirmware(Firmware):
    """A Zaber stage's commands, settings and warning flags."""

    def __init__(
        self, motor: Motor, travel_mm: float, version: str, changes: Mapping[ZaberSetting, int]
    ) -> None:
        super().__init__(motor)
        self._version = version
        home = changes.get("limit.home.preset", 0)
        self._settings: dict[str, int] = {
            "limit.home.preset": home,
            "limit.min": home,
            "limit.max": home + round(travel_mm / _MICROSTEP_MM),
            "maxspeed": round(2 * SPEED_M_PER_S * 1000 / _SPEED_UNIT_MM_PER_S),
            "comm.packet.size.max": _PACKET_BYTES,
        } | dict[str, int](changes.items())
        self.power_on()

    def power_on(self) -> None:
        self.motor.halt()
        # With no reference, a stage claims to be at its far end.
        self.motor.position_mm = self._settings["limit.max"] * _MICROSTEP_MM
        self._flags = {"WR"}
        self._input = b""
        self._homing = False

    def trip_limit_switch(self) -> None:
        self._abort("WL")

    def stall(self) -> None:
        self._abort("FS")

    def _abort(self, flag: str) -> None:
        self.motor.halt()
        self._homing = False
        self._flags.add(flag)

    def _work(self) -> None:
        if self._homing and not self.motor.moving:
            self._homing = False
            self.motor.position_mm = self._settings["limit.home.preset"] * _MICROSTEP_MM
            self._flags.discard("WR")

    def receive(self, data: bytes) -> None:
        *lines, rest = re.split(rb"[\r\n]", self._input + data)
        self._input = rest[:_PACKET_BYTES]
        for line in lines:
            if match := re.fullmatch(r"/([ -9;-~]*)(?::(\w\w))?", line.decode("latin-1")):
                body, checksum = match.groups()
                if checksum is None or checksum.upper() == _checksum(body):
                    self._answer(body.split(), with_checksum=checksum is not None)

    def _answer(self, words: list[str], with_checksum: bool) -> None:
        address: list[int] = []
        while words and words[0].isdecimal() and len(address) < 3:
            address.append(int(words.pop(0)))
        device, axis = [*address, 0, 0][:2]
        if device > 1:
            return
        reply_flag, data = ("RJ", "BADAXIS") if axis > 1 else self._run_command(words)
        if words == ["get", "version"]:
            reply_flag, data = ("RJ", "DEVICEONLY") if axis else ("OK", self._version)
        message_id = f" {address[2]:02}" if len(address) == 3 else ""
        status = "BUSY" if self.motor.moving else "IDLE"
        flag = next((flag for flag in _FLAGS_BY_URGENCY if flag in self._flags), "--")
        body = f"01 {axis}{message_id} {reply_flag} {status} {flag} {data}"
        self._send_lines(f"@{body}:{_checksum(body)}" if with_checksum else f"@{body}")

    def _run_command(self, words: list[str]) -> tuple[str, object]:
        match words:
            case ["get", "pos"]:
                return "OK", round(self.motor.position_mm / _MICROSTEP_MM)
            case ["get", name] if name in self._settings:
                return "OK", self._settings[name]
            case ["warnings"] | ["warnings", "clear"]:
                flags = [flag for flag in _FLAGS_BY_URGENCY if flag in self._flags]
                if words[1:]:
                    self._flags -= {"FS", "WL"}
                return "OK", " ".join([f"{len(flags):02}", *flags])
            case ["set", "maxspeed", text]:
                if not text.isdecimal() or int(text) == 0:
                    return "RJ", "BADDATA"
                self._settings["maxspeed"] = int(text)
                return "OK", 0
        return self._run_motion_command(words)

    def _run_motion_command(self, words: list[str]) -> tuple[str, object]:
        match words:
            case []:
                pass
            case ["home"]:
                self._drive(self.motor.position_mm - self.motor.rail.room_mm(-1))
                self._homing = True
                self._work()
            case ["move", "abs", text, *speed]:
                if "WR" in self._flags or not self._accepts_move(text, speed):
                    return "RJ", "BADDATA"
                self._drive(int(text) * _MICROSTEP_MM, *map(int, speed))
                if self.motor.moving:
                    self.on_move()
            case ["stop"]:
                self.motor.brake()
                self._homing = False
            case _:
                return "RJ", "BADCOMMAND"
        return "OK", 0

    def _accepts_move(self, target: str, speed: list[str]) -> bool:
        if speed and (self._version < "7.25" or not re.fullmatch(r"[1-9]\d*", " ".join(speed))):
            return False
        low, high = self._settings["limit.min"], self._settings["limit.max"]
        return bool(re.fullmatch(r"-?\d+", target)) and low <= int(target) <= high

    def _drive(self, target_mm: float, speed_units: int = 0) -> None:
        self._flags.discard("NI")
        if self.motor.moving:
            self._abort("NI")
        speed = (speed_units or self._settings["maxspeed"]) * _SPEED_UNIT_MM_PER_S
        self.motor.start(target_mm, speed, ACCELERATION_M_PER_S2 * 1000, switches=False)
