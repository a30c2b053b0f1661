"""Drives the X axis of a Grbl 1.1, grblHAL or FluidNC controller, and never writes its settings."""

import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Event

from pinchlab._errors import HardwareError, check_cancel
from pinchlab.drivers.carriage.grbl_codec import Status
from pinchlab.drivers.carriage.grbl_codes import alarm_error, explain_error
from pinchlab.drivers.carriage.grbl_origin import GO_TO_ORIGIN, WorkOrigin
from pinchlab.drivers.carriage.grbl_session import READ_ATTEMPTS, GrblSession, RestartedError
from pinchlab.drivers.carriage.grbl_start_up import moves_x, start_up_move
from pinchlab.drivers.carriage.grbl_survey import read_setup
from pinchlab.drivers.carriage.move_path import MovePath
from pinchlab.drivers.carriage.ports import SerialLog, SerialPort
from pinchlab.drivers.carriage.settings import CarriageSettings

_HOMING_POLL_S = 0.25
_ON_A_SWITCH = (
    "a limit switch is pressed, and if it is the far one, homing would drive the carriage outwards"
)
_GET_OFF_THE_SWITCH = (
    "cut the motor's power, push the carriage off the switch towards the middle of the "
    "rail, and home again. If you see it on the home switch, `pinchlab carriage home "
    "--on-home-switch` will do. If it touches neither, check the wires and the polarity $5"
)


class GrblAxis:
    """An `Axis` on a Grbl controller.

    Grbl counts in millimetres of machine X. This class converts them to metres from home.
    """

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
            self._session.connect(cancel)
            try:
                self._read_firmware()
            except RestartedError:
                # Some boards reboot late, after they have answered once.
                self._session.stop()
                self._read_firmware()
        except BaseException as error:
            self._port.close()
            if isinstance(error, HardwareError):
                raise HardwareError(
                    f"{settings.port}: {error.problem}", remedy=error.remedy
                ) from error
            raise
        self.tolerance_m = self.setup.tolerance_mm / 1000
        self.travel_m = (-self.setup.pull_off_mm / 1000, self.setup.reach_mm / 1000)

    def _read_firmware(self) -> None:
        self._require_state(self._session.status(), "Idle", "Alarm")
        self.setup = read_setup(self._session)
        self._origin = WorkOrigin(self._session, self.setup)
        self._refresh_status()

    def obstacles(self, *, homing: bool) -> list[HardwareError]:
        """Return the errors that forbid homing or, if `homing` is false, zeroing by hand."""
        found = [start_up_move(line) for line in self.setup.start_up_lines if moves_x(line)]
        if homing and self._switch_pressed:
            found.append(HardwareError(_ON_A_SWITCH, remedy=_GET_OFF_THE_SWITCH))
        return found

    def home(self, cancel: Event, on_home_switch: bool = False) -> None:
        """Run the homing cycle, check that it really ran, and take its end as position 0.

        A pressed limit switch forbids homing, unless `on_home_switch` says that it is the one at
        home.
        """
        self._home_mm = None
        if not self.setup.homing_enabled:
            problem, remedy = explain_error(5)
            raise HardwareError(f"cannot home: {problem}", remedy=remedy)
        # A restart or an alarm since the last command is no obstacle to homing.
        try:
            self._refresh_status()
        except HardwareError:
            self.stop()
        if obstacles := self.obstacles(homing=not on_home_switch):
            raise obstacles[0]
        seen_homing = self._run_homing_cycle(cancel)
        self._origin.forget()
        self._session.await_start_up(self._session.status())
        home_mm = self._resting_mm()
        if not seen_homing and abs(home_mm - self.setup.home_mm) > self.setup.tolerance_mm:
            raise HardwareError(
                f"`$H` ended at machine X {home_mm:.3f} mm, not {self.setup.home_mm:.3f}, with no "
                "sign of homing; the command was probably damaged, so check the cable"
            )
        self._home_mm, self._sign = home_mm, self.setup.away_from_home
        self._switch_pressed = False

    def _run_homing_cycle(self, cancel: Event) -> bool:
        """Send `$H`, wait for its end, and return whether a report showed the Home state.

        By default only FluidNC sends reports while it homes.
        """
        timeout_s = self._session.timeout_s
        limit_s = self.setup.longest_homing_s + 2 * timeout_s
        started = time.monotonic()
        at_rest_since, seen_homing = None, False
        self._homing = True
        for report in self._session.watch("$H", cancel, limit_s, _HOMING_POLL_S):
            now = time.monotonic()
            seen_homing |= report.state == "Home"
            if report.state == "Home":
                at_rest_since = None
            elif at_rest_since is None:
                at_rest_since = now
            at_rest_s = 0.0 if at_rest_since is None else now - at_rest_since
            if now - started > limit_s or at_rest_s > timeout_s:
                raise HardwareError(
                    f"homing was never confirmed (state {report.state}); check the cable"
                )
        self._homing = False
        return seen_homing

    def zero(self) -> None:
        self._home_mm = None
        if self.setup.soft_limits:
            raise HardwareError(
                "soft limits guard the wrong span without homing; set $20=0 to zero by hand"
            )
        if obstacles := self.obstacles(homing=False):
            raise obstacles[0]
        if self._session.status().state == "Alarm":
            self._session.command("$X")
        self._home_mm, self._sign = self._resting_mm(), 1

    def move_to(
        self, position_m: float, speed_m_per_s: float, cancel: Event, path: MovePath | None = None
    ) -> None:
        """Put the work origin on the target, move there, and confirm the arrival."""
        target_mm = self._reference_mm() + self._sign * position_m * 1000
        target_mm = self.setup.clear_of_soft_limits(target_mm)
        start_mm = self._resting_mm()
        feed = min(speed_m_per_s * 60_000, self.setup.top_speed_mm_per_min)
        self._origin.place(target_mm, start_mm, feed)
        check_cancel(cancel)
        if path:
            path.begin(feed / 60_000, self.setup.values[120] / 1000)
        self._drive(start_mm, target_mm, feed, self._reports(start_mm, cancel, path))
        # `ok` is also sent for a move cut short, so only the report proves arrival.
        end_mm = self._resting_mm()
        if abs(end_mm - target_mm) > self.setup.tolerance_mm:
            raise HardwareError(
                f"the move ended at machine X {end_mm:.3f} mm, not {target_mm:.3f}; a command or "
                "reply was probably damaged, so check the cable"
            )

    def _reports(self, start_mm: float, cancel: Event, path: MovePath | None) -> Iterator[Status]:
        """Move to the work origin, and yield the reports on the way. A `path` is told of each."""
        # A dwell is answered when motion ends, but only if it has a line of its own.
        for line in (GO_TO_ORIGIN, "G4 P0"):
            if path is None:
                yield from self._session.watch(line, cancel, self._session.timeout_s)
                continue
            for asked_s, report in self._session.poll(line, cancel, path.pause_s):
                path.note(asked_s, abs(self._machine_mm(report) - start_mm) / 1000)
                yield report

    def _drive(
        self, start_mm: float, target_mm: float, feed: float, reports: Iterator[Status]
    ) -> None:
        """Follow a move's reports, and raise if the carriage strays from its path or stalls."""
        slack_mm = self.setup.tolerance_mm
        low, high = min(start_mm, target_mm) - slack_mm, max(start_mm, target_mm) + slack_mm
        patience_s = self._session.timeout_s + 2 * slack_mm / (feed / 60)
        last_mm, progressed = start_mm, time.monotonic()
        for report in reports:
            self._require_state(report, "Run", "Idle")
            x_mm = self._machine_mm(report)
            # One report off the path may only have lost a digit.
            if not (low <= x_mm <= high or low <= last_mm <= high):
                raise HardwareError(
                    f"the carriage strayed to machine X {x_mm:.3f} mm on its way from "
                    f"{start_mm:.3f} to {target_mm:.3f}; a command or reply was probably damaged, "
                    "so check the cable"
                )
            if x_mm != last_mm:
                last_mm, progressed = x_mm, time.monotonic()
            elif time.monotonic() - progressed > patience_s:
                raise HardwareError(
                    f"the move stands unconfirmed at machine X {x_mm:.3f} mm (state "
                    f"{report.state}); check the cable"
                )

    def position_m(self) -> float:
        return self._sign * (self._resting_mm() - self._reference_mm()) / 1000

    def _reference_mm(self) -> float:
        """Return the machine X of home, or raise if it is not known."""
        if self._home_mm is None:
            raise HardwareError("the controller has lost its position")
        return self._home_mm

    def _resting_mm(self) -> float:
        """Return the machine X of the carriage, which must be at rest."""
        report = self._steady_report()
        self._require_state(report, "Idle")
        self._last_machine_mm = self._machine_mm(report)
        return self._last_machine_mm

    def _refresh_status(self) -> None:
        """Read the state, the position and the limit switch. It also works in an alarm."""
        report = self._steady_report()
        self._state, self._last_machine_mm, pins = (
            report.state,
            self._machine_mm(report),
            report.pins,
        )
        if not self.setup.reports_switches:
            pins += self._session.ask_if_known("$LIM").get("LIMITS", "")
        self._switch_pressed = "X" in pins

    def _steady_report(self) -> Status:
        """Return a status report at rest that agrees with the one before it.

        One report is not enough, since a damaged report can still be well formed.
        """
        deadline = time.monotonic() + self._session.timeout_s
        last, attempts = None, 0
        while attempts <= READ_ATTEMPTS or time.monotonic() < deadline:
            report = self._session.status()
            reading = (report.state, report.machine_x, report.work_x, "X" in report.pins)
            if report.state in ("Run", "Home"):
                time.sleep(0.01)
            elif reading == last:
                return report
            last, attempts = reading, attempts + 1
        raise HardwareError(
            f"the reports do not come to rest (state {report.state}); check the cable, and that "
            "nothing else commands the controller"
        )

    def _machine_mm(self, report: Status) -> float:
        if report.machine_x is not None:
            return report.machine_x * self.setup.report_unit_mm
        assert report.work_x is not None
        return report.work_x * self.setup.report_unit_mm + self._origin.machine_mm

    def _require_state(self, report: Status, *expected: str) -> None:
        self._state = report.state
        if report.state in expected:
            return
        if report.state == "Alarm" and report.substate:
            raise alarm_error(report.substate, self._session.firmware)
        raise HardwareError(
            f"the controller went into the state {report.state}",
            remedy="check its limit, hold and door inputs, and its power",
        )

    def stop(self) -> None:
        home_mm, self._home_mm = self._home_mm, None
        kept = self._session.stop(self.setup.longest_braking_s, self._homing)
        self._homing = False
        self._origin.forget()
        self._refresh_status()
        self._home_mm = home_mm if kept else None

    def describe(self) -> dict[str, object]:
        return {
            "firmware": f"{self.setup.firmware} {self._session.banner.version}",
            "build": self.setup.build,
            "state": self._state,
            "machine_x_m": round(self._last_machine_mm / 1000, 9),
            "switch_pressed": self._switch_pressed,
            "firmware_settings": {f"${number}": v for number, v in self.setup.values.items()},
        }

    def close(self) -> None:
        try:
            if self._home_mm is not None:
                with suppress(HardwareError):
                    self._origin.clear_offset()
        finally:
            self._port.close()
