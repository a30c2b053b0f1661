"""The carriage on its guide: any axis, held to the rig's geometry and latched after a fault."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any, Self

from pinchlab._arrays import Intervals
from pinchlab._errors import HardwareError, InputError, PinchlabError, check_cancel
from pinchlab._plugins import load_object
from pinchlab.drivers.carriage import geometry
from pinchlab.drivers.carriage.grbl import GrblAxis
from pinchlab.drivers.carriage.ownership import ParkedPosition, rig_lock
from pinchlab.drivers.carriage.ports import SerialLog, find_port
from pinchlab.drivers.carriage.protocol import Axis, ZeroableAxis
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.carriage.zaber import ZaberAxis

MAX_BLIND_JOG_M = 0.05


def open_carriage(
    settings: CarriageSettings,
    length_m: float,
    *,
    cancel: Event | None = None,
    log_path: Path | None = None,
) -> "Carriage":
    """Take the rig lock and connect, without moving. A guide of infinite length sets no limit."""
    return Carriage(settings, length_m, cancel, log_path)


class Carriage:
    """Belongs to one thread. Others stop it through the cancel flag."""

    def __init__(
        self,
        settings: CarriageSettings,
        length_m: float,
        cancel: Event | None,
        log_path: Path | None,
    ) -> None:
        geometry.allowed_intervals(settings, length_m)
        self.settings = settings
        self.position_m: float | None = None
        """Along the guide; None unless homed."""
        self.fault: str | None = None
        """Why nothing may move until the carriage is homed again."""
        self._length_m = length_m
        self._cancel = cancel or Event()
        self._parked = ParkedPosition(settings) if settings.homing == "by_hand" else None
        self._last_seen_m: float | None = None
        self._slack_taken_up = False
        self._connection = ExitStack()
        self._connected = False
        self._log = SerialLog(log_path)
        try:
            self._connect()
            if self._parked and (x_m := self._parked.load()) is not None:
                self._resume_at(x_m)
            elif not self._parked and self.axis.homed:
                with self._guard():
                    self._set_known(self._read_position_m())
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        port = find_port(self.settings.port)
        with ExitStack() as stack:
            stack.enter_context(rig_lock(port))
            self.axis = _open_axis(port, self.settings, self._log, self._cancel)
            stack.callback(self.axis.close)
            self._connection = stack.pop_all()
        self._connected = True

    def _resume_at(self, x_m: float) -> None:
        # A zone added since then may cover the place: the user must then zero again.
        with suppress(InputError):
            self.set_position(x_m)

    @property
    def homed(self) -> bool:
        return self.position_m is not None

    @property
    def allowed(self) -> Intervals:
        """Where it can park: the rig's limits and zones, within the device's own travel."""
        return geometry.allowed_intervals(self.settings, self._length_m, self.axis.travel_m[1])

    def home(self) -> None:
        """Find the switch. A rig without one only confirms that it has been zeroed by hand."""
        check_cancel(self._cancel)
        if self._parked:
            self._require_position()
            return
        switch_m = geometry.to_guide(self.settings, self.axis.travel_m[0])
        from_m = self.settings.offset_m if self._last_seen_m is None else self._last_seen_m
        if zone := geometry.zone_on_path(self.settings, from_m, switch_m):
            raise InputError(
                f"homing from x = {from_m:g} m to the switch at {switch_m:g} m would enter the "
                f"keep-out zone {geometry.spans_text((zone,))}; move the carriage past it by hand, "
                "or use `homing: by_hand`"
            )
        self._recover()
        self._set_known(None)
        with self._guard():
            self.axis.home(self._cancel)
            check_cancel(self._cancel)
            self._set_known(self._proved_at(self.settings.offset_m))
        self.fault = None

    def move_to(self, x_m: float) -> float:
        """Returns the position that the device reports once the carriage has settled there."""
        geometry.check_target(self.settings, self.allowed, x_m)
        from_m = self._require_position()
        # The device's rounding to a step is no reason for a fresh run-up.
        start_m = x_m if abs(x_m - from_m) <= self.axis.tolerance_m else from_m
        stops = geometry.route(self.settings, start_m, x_m, self._slack_taken_up)
        arrived_m = self._travel(from_m, stops)
        self._slack_taken_up = True
        return arrived_m

    def jog(self, distance_m: float) -> float | None:
        """Move by a distance. A rig not yet zeroed by hand takes short steps, under no limits."""
        if self.position_m is not None or self.fault or not self._parked:
            return self.move_to(self._require_position() + distance_m)
        if not abs(distance_m) <= MAX_BLIND_JOG_M:
            raise InputError(f"before it is zeroed, a jog is at most {MAX_BLIND_JOG_M:g} m")
        check_cancel(self._cancel)
        with self._guard():
            self._zero_axis()
            step_m = self.settings.direction * distance_m
            self.axis.move_to(step_m, self.settings.speed_m_per_s, self._cancel)
            check_cancel(self._cancel)
        return None

    def set_position(self, x_m: float) -> float:
        """Declare that the carriage stands at `x_m`, and return the `offset_m` that follows.

        This zeroes a rig without switches. On any other it lasts until the carriage is closed.
        """
        if not abs(x_m) <= 1e4:
            raise InputError(f"x = {x_m:g} m is not a position on a guide")
        offset_m = x_m
        if not self._parked:
            offset_m = round(x_m + self.settings.offset_m - self._require_position(), 9)
        settings = self.settings.model_copy(update={"offset_m": offset_m})
        geometry.allowed_intervals(settings, self._length_m, self.axis.travel_m[1])
        if self._parked:
            self._recover()
            self._set_known(None)
            with self._guard():
                self._zero_axis()
            self.fault = None
        self.settings = settings
        self._set_known(x_m)
        return offset_m

    def stop(self) -> None:
        """Bring the axis to rest and empty its queue."""
        with self._guard():
            self.axis.stop()
            if self.homed:
                self._set_known(self._read_position_m())

    def describe(self) -> dict[str, Any]:
        return {
            "driver": self.settings.driver,
            "port": self.settings.port,
            **self.axis.describe(),
            "homed": self.homed,
            "x_m": self.position_m,
            "travel_m": self.axis.travel_m[1],
            "allowed_m": self.allowed,
            "fault": self.fault,
        }

    def close(self) -> None:
        self.position_m = None
        self._disconnect()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _travel(self, from_m: float, stops: list[float]) -> float:
        if zone := geometry.zone_on_path(self.settings, self._nudged(from_m, stops[0]), stops[0]):
            raise InputError(
                f"the way from x = {from_m:g} m enters the keep-out zone "
                f"{geometry.spans_text((zone,))}; move the carriage past it by hand"
            )
        check_cancel(self._cancel)
        with self._guard():
            self._proved_at(from_m)
            if self._parked:
                self._parked.save(None)
            for stop_m in stops:
                position_m = geometry.to_axis(self.settings, stop_m)
                self.axis.move_to(position_m, self.settings.speed_m_per_s, self._cancel)
                check_cancel(self._cancel)
            settled = time.monotonic() + self.settings.settle_s
            while (left_s := settled - time.monotonic()) > 0:
                time.sleep(min(left_s, 0.05))
                check_cancel(self._cancel)
            self._set_known(arrived_m := self._proved_at(stops[-1]))
        return arrived_m

    def _nudged(self, from_m: float, toward_m: float) -> float:
        """A carriage parked on a zone's edge may report itself a fraction of a step inside."""
        step_m = min(self.axis.tolerance_m, abs(toward_m - from_m))
        return from_m + math.copysign(step_m, toward_m - from_m)

    def _read_position_m(self) -> float:
        return geometry.to_guide(self.settings, self.axis.position_m())

    def _proved_at(self, x_m: float) -> float:
        reported_m = self._read_position_m()
        if not abs(reported_m - x_m) <= self.axis.tolerance_m:
            raise HardwareError(f"the device reports x = {reported_m:.5f} m, not {x_m:.5f} m")
        return reported_m

    def _set_known(self, x_m: float | None) -> None:
        self.position_m = x_m
        self._slack_taken_up = False
        if x_m is not None:
            self._last_seen_m = self._nudged(x_m, self.settings.offset_m)
        if self._parked:
            self._parked.save(x_m)

    def _require_position(self) -> float:
        if self.position_m is not None:
            return self.position_m
        remedy = "home it first"
        if self._parked:
            remedy = "measure where it stands and run `pinchlab carriage zero X_M --rig RIG.yaml`"
        cause = f"is latched after a fault ({self.fault})" if self.fault else "is not homed"
        raise HardwareError(f"the carriage {cause}; {remedy}")

    def _zero_axis(self) -> None:
        assert isinstance(self.axis, ZeroableAxis)
        self.axis.zero()

    def _recover(self) -> None:
        if not self._connected:
            self._connect()

    def _disconnect(self) -> None:
        self._connected = False
        with suppress(Exception):
            self._connection.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Whatever goes wrong inside, stop. Only a clean stop on request keeps the position."""
        try:
            yield
        except BaseException as error:
            was_homed, self.position_m = self.homed, None
            trouble = self._halt()
            requested = self._cancel.is_set() or not isinstance(error, Exception)
            if requested and not trouble and not isinstance(error, HardwareError):
                with suppress(Exception):
                    self._set_known(self._read_position_m() if was_homed else None)
                check_cancel(self._cancel)
                raise
            self._set_known(None)
            cause = error if isinstance(error, PinchlabError) else repr(error)
            self.fault = f"{cause}{trouble}"
            raise HardwareError(f"{self.settings.port}: {self.fault}") from error

    def _halt(self) -> str:
        """Returns what to add to the error if the stop failed too."""
        try:
            self.axis.stop()
        except Exception:
            self._disconnect()
            return ". No stop was confirmed: if the carriage still moves, cut the motor's power"
        return ""


def _open_axis(port: str, settings: CarriageSettings, log: SerialLog, cancel: Event) -> Axis:
    if settings.driver == "grbl":
        return GrblAxis(port, settings, log, cancel)
    if settings.driver == "zaber":
        return ZaberAxis(port, settings, log)
    factory = load_object(settings.driver)
    try:
        axis = factory(port, **settings.options)
    except Exception as error:
        raise HardwareError(f"{settings.driver} cannot open {port}: {error!r}") from error
    needed = ["travel_m", "tolerance_m", "homed", "home", "move_to", "position_m", "stop"]
    needed += ["describe", "close", *(["zero"] if settings.homing == "by_hand" else [])]
    if missing := [name for name in needed if not hasattr(axis, name)]:
        with suppress(Exception):
            axis.close()
        raise InputError(f"{settings.driver} is no carriage plug-in: it lacks {', '.join(missing)}")
    assert isinstance(axis, Axis)
    return axis
