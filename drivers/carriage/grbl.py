"""The X axis of a Grbl 1.1 or grblHAL controller. It reads the settings and never writes them."""

import itertools
import time
from threading import Event

from pinchlab._errors import HardwareError
from pinchlab.drivers.carriage.grbl_codec import Feedback, Setting, Status, first_axis, move_line
from pinchlab.drivers.carriage.grbl_codes import explain_alarm, explain_error
from pinchlab.drivers.carriage.grbl_session import GrblSession, RestartedError
from pinchlab.drivers.carriage.grbl_setup import GrblSetup
from pinchlab.drivers.carriage.ports import SerialLog, SerialPort
from pinchlab.drivers.carriage.settings import CarriageSettings

_HOMING_POLL_S = 0.25


class GrblAxis:
    # No status field says that Grbl was homed, as opposed to unlocked with $X.
    homed = False

    def __init__(
        self, port: str, settings: CarriageSettings, log: SerialLog, cancel: Event | None
    ) -> None:
        self._port = SerialPort(port, settings, log)
        self._session = GrblSession(self._port, settings.reply_timeout_s)
        self._home_mm: float | None = None
        self._sign = 1
        self._homing = False
        try:
            self._session.greet(cancel)
            try:
                self._read_firmware()
            except RestartedError:
                # Some boards reboot late, after they have answered once.
                self._session.stop()
                self._read_firmware()
        except BaseException as error:
            self._port.close()
            if isinstance(error, HardwareError):
                raise HardwareError(f"{settings.port}: {error}") from error
            raise
        self.tolerance_m = self.setup.tolerance_mm / 1000
        pull_off_mm = self.setup.pull_off_mm
        self.travel_m = (-pull_off_mm / 1000, (self.setup.travel_mm - pull_off_mm) / 1000)

    def _read_firmware(self) -> None:
        self._require_state(self._session.status(), "Idle", "Alarm")
        self._build = self._feedback("$I")
        replies = self._session.command("$$")
        self.setup = GrblSetup.of(
            {reply.number: reply.value for reply in replies if isinstance(reply, Setting)},
            self._session.banner.firmware,
            self._session.settings_were_lost,
        )

    def _feedback(self, line: str) -> dict[str, str]:
        return {r.key: r.value for r in self._session.command(line) if isinstance(r, Feedback)}

    def start_up_lines(self) -> list[str]:
        return [line for key, line in self._feedback("$N").items() if line and key[:1] == "N"]

    def home(self, cancel: Event) -> None:
        self._home_mm = None
        if not self.setup.homing_enabled:
            raise HardwareError(f"cannot home: {explain_error(5)}")
        # A restart or an alarm since the last command is no obstacle to homing.
        try:
            self._session.status()
        except HardwareError:
            self.stop()
        timeout_s = self._session.timeout_s
        limit_s = self.setup.longest_homing_s + 2 * timeout_s
        started = time.monotonic()
        at_rest_since = None
        self._homing = True
        # Grbl answers no status request while it homes; grblHAL does.
        for report in self._session.watch("$H", cancel, limit_s, _HOMING_POLL_S):
            now = time.monotonic()
            at_rest_since = None if report.state == "Home" else at_rest_since or now
            if now - started > limit_s or now - (at_rest_since or now) > timeout_s:
                raise HardwareError(
                    f"homing was never confirmed (state {report.state}); check the cable"
                )
        self._homing = False
        self._sign = 1 if self.setup.homes_toward_negative else -1
        self._home_mm = self._confirmed_mm()

    def zero(self) -> None:
        self._home_mm = None
        if self.setup.soft_limits:
            raise HardwareError(
                "soft limits guard the wrong span without homing; set $20=0 to zero by hand"
            )
        if self._session.status().state == "Alarm":
            self._session.command("$X")
        self._sign = 1
        self._home_mm = self._confirmed_mm()

    def move_to(self, position_m: float, speed_m_per_s: float, cancel: Event) -> None:
        target_mm = self._reference_mm() + self._sign * position_m * 1000
        if self.setup.soft_limits:
            target_mm = self.setup.clear_of_soft_limits(target_mm)
        start_mm = self._resting_mm()
        feed = min(speed_m_per_s * 60_000, self.setup.top_speed_mm_per_min)
        self._drive(start_mm, target_mm, feed, cancel)
        # `ok` is also sent for a move cut short, so only the report proves arrival.
        if abs((end_mm := self._resting_mm()) - target_mm) > self.setup.tolerance_mm:
            raise HardwareError(
                f"the move ended at machine X {end_mm:.3f} mm, not {target_mm:.3f}; a command or "
                "reply was probably damaged, so check the cable"
            )

    def _drive(self, start_mm: float, target_mm: float, feed: float, cancel: Event) -> None:
        """Lines carry no checksum, so watch that the move made is the one asked for."""
        slack_mm = self.setup.tolerance_mm
        low, high = min(start_mm, target_mm) - slack_mm, max(start_mm, target_mm) + slack_mm
        patience_s = self._session.timeout_s + 2 * slack_mm / (feed / 60)
        least_left_mm, progressed = abs(target_mm - start_mm), time.monotonic()
        # A dwell is answered when motion ends, but only if it has a line of its own.
        for report in itertools.chain.from_iterable(
            self._session.watch(line, cancel, self._session.timeout_s)
            for line in (move_line(target_mm, feed), "G4 P0")
        ):
            self._require_state(report, "Run", "Idle")
            if not low <= (x_mm := self._machine_mm(report)) <= high:
                raise HardwareError(
                    f"the carriage strayed to machine X {x_mm:.3f} mm on its way from "
                    f"{start_mm:.3f} to {target_mm:.3f}; a command or reply was probably damaged, "
                    "so check the cable"
                )
            if abs(target_mm - x_mm) < least_left_mm:
                least_left_mm, progressed = abs(target_mm - x_mm), time.monotonic()
            elif time.monotonic() - progressed > patience_s:
                raise HardwareError(
                    f"the move stands unconfirmed at machine X {x_mm:.3f} mm (state "
                    f"{report.state}); check the cable"
                )

    def position_m(self) -> float:
        return self._sign * (self._resting_mm() - self._reference_mm()) / 1000

    def _reference_mm(self) -> float:
        if self._home_mm is None:
            raise HardwareError("the controller has lost its position")
        return self._home_mm

    def _confirmed_mm(self) -> float:
        """Every later position hangs on this one, so two reports must agree on it."""
        if (x_mm := self._resting_mm()) != self._resting_mm():
            raise HardwareError("two reports of one position differ; check the cable")
        return x_mm

    def _resting_mm(self) -> float:
        deadline = time.monotonic() + self._session.timeout_s
        report = self._session.status()
        while report.state in ("Run", "Home") and time.monotonic() < deadline:
            time.sleep(0.01)
            report = self._session.status()
        self._require_state(report, "Idle")
        if report.machine_x is None and self._session.work_offset is None:
            self._session.work_offset = self._ask_work_offset()
        return self._machine_mm(report)

    def _ask_work_offset(self) -> float:
        """grblHAL can be set never to report it."""
        modes = self._feedback("$G").get("GC", "").split()
        offsets = {key: first_axis(value) for key, value in self._feedback("$#").items()}
        frame = next((mode for mode in modes if "G54" <= mode <= "G59.3"), "G54")
        return (offsets.get(frame) or 0.0) + (offsets.get("G92") or 0.0)

    def _machine_mm(self, report: Status) -> float:
        if report.machine_x is not None:
            return report.machine_x * self.setup.report_unit_mm
        if report.work_x is None or self._session.work_offset is None:
            raise HardwareError("the work offset is unknown; set $10=1 for machine positions")
        return (report.work_x + self._session.work_offset) * self.setup.report_unit_mm

    def _require_state(self, report: Status, *expected: str) -> None:
        self._last_report = report
        if report.state in expected:
            return
        if report.state == "Alarm" and report.substate:
            raise HardwareError(explain_alarm(report.substate, self._session.banner.firmware))
        raise HardwareError(
            f"the controller went into the state {report.state}; check its limit, hold and door "
            "inputs, and its power"
        )

    def stop(self) -> None:
        home_mm, self._home_mm = self._home_mm, None
        kept = self._session.stop(self.setup.longest_braking_s, self._homing)
        self._homing = False
        self._last_report = self._session.status()
        self._home_mm = home_mm if kept else None

    def describe(self) -> dict[str, object]:
        banner, report = self._session.banner, self._last_report
        known = report.machine_x is not None or self._session.work_offset is not None
        return {
            "firmware": f"{banner.firmware} {banner.version}",
            "build": self._build.get("VER", "").rstrip(":"),
            "state": report.state,
            "machine_x_m": round(self._machine_mm(report) / 1000, 9) if known else None,
            "switch_pressed": "X" in report.pins,
            "firmware_settings": {f"${number}": v for number, v in self.setup.values.items()},
        }

    def close(self) -> None:
        self._port.close()
