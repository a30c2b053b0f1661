"""Explains Grbl's alarm and error numbers, each with its remedy."""

from pinchlab._errors import HardwareError

_RESEND = "the line was probably damaged on its way: check the cable and its shielding"
_FOREIGN = "pinchlab sends no such command: check the cable, and the start-up lines with $N"

_ALARMS = {
    1: (
        "a limit switch was hit, so the position is lost",
        "cut the motor's power, push the carriage off the switch and check $130; if no switch "
        "was touched, shield the switch wires",
    ),
    2: (
        "the target is beyond the soft limits",
        "set $130 to the rail's travel, and check offset_m and direction",
    ),
    3: ("the controller was reset in motion, so the position is lost", "home again"),
    4: ("the probe was in the wrong state before probing", _FOREIGN),
    5: ("the probe never made contact", _FOREIGN),
    6: ("the controller was reset while homing", "home again"),
    7: ("the safety door opened while homing", "close it and home again"),
    8: (
        "a switch was still pressed after backing off",
        "at the far end, cut the motor's power and push the carriage off that switch, since "
        "homing drives it further out; only at the home end, raise the pull-off $27 or check $5",
    ),
    9: (
        "homing never found the switch",
        "the stock Grbl build homes Z first, so rebuild it with X as the only homing cycle "
        "(on grblHAL set $44=1 and $45=0); then check the switch, $23 and $130",
    ),
    10: ("the second switch of a dual axis was not found", "check that switch and its wiring"),
}

_GRBLHAL_ALARMS = {
    10: ("the emergency stop is pressed", "release it"),
    11: ("homing is required", "home the carriage"),
    12: ("a limit switch is pressed", "move the carriage off it by hand, or check $5"),
    13: ("the probe protection tripped", "clear the probe input, or check $6"),
    14: ("the spindle did not reach its speed", "turn that check off with $340=0"),
    15: ("the second switch of a squared axis was not found", "check that switch and its wiring"),
    16: ("the power-on self-test failed", "check the board and its supply, then power it again"),
    17: ("a motor driver reports a fault", "check its supply, wiring and temperature"),
    18: ("homing is set up wrongly", "check $22, $23 and $44"),
    19: ("a Modbus device failed", "check its wiring, or build without it"),
    20: ("an I/O expander failed", "check its wiring"),
    21: ("the settings store failed", "power the board again and check $$"),
}

_FLUIDNC_ALARMS = {
    11: ("an input was active at start-up", "release the switch or button, or check its pin"),
    12: ("a switch that serves both ends is pressed", "move the carriage off it by hand"),
    13: ("a driver's fault input stopped the motor", "check the driver and its supply"),
    14: ("homing is required", "home the carriage"),
}

_ERRORS = {
    1: ("a G-code word lacks its letter", _RESEND),
    2: ("a number is unreadable", _RESEND),
    3: ("the $ command is unknown", "check that the firmware is Grbl 1.1 or grblHAL"),
    4: ("a negative value is not allowed", _RESEND),
    5: (
        "homing is turned off in the firmware",
        "fit a home switch and set $22=1, or use a rig file with `homing: by_hand`",
    ),
    6: ("the step pulse is under 3 microseconds", "raise $0"),
    7: ("the stored settings were unreadable and are now the defaults", "enter them again"),
    8: ("the controller must be idle", "run `pinchlab carriage stop`"),
    9: ("the controller is locked by an alarm or a jog", "home the carriage"),
    10: ("soft limits need homing", "set $22=1 before $20=1"),
    11: ("the line is too long", _RESEND),
    12: ("the step rate is too high", "lower $110 or the microstepping"),
    13: ("the safety door is open", "close it, or check that input"),
    14: ("the text is too long to store", _FOREIGN),
    15: ("the jog target is beyond the travel", "check $130"),
    16: ("the jog command is malformed", _FOREIGN),
    17: ("laser mode needs a PWM output", "set $32=0"),
    20: ("a G-code word is not supported", _RESEND),
    21: ("two G-codes belong to one modal group", _RESEND),
    22: ("the feed rate is missing or zero", _RESEND),
    23: ("a whole number is needed", _RESEND),
    24: ("two G-codes both need the axis words", _RESEND),
    25: ("a word appears twice", _RESEND),
    26: ("an axis word is missing", _RESEND),
    27: ("the line number is out of range", _RESEND),
    28: ("a P or L word is missing", _RESEND),
    29: ("there is no such work coordinate system", _RESEND),
    30: ("G53 needs G0 or G1", _RESEND),
    31: ("nothing uses the axis word", _RESEND),
    32: ("an arc has no axis word in its plane", _RESEND),
    33: ("the target is invalid for this motion", _RESEND),
    34: ("an arc's radius is impossible", _RESEND),
    35: ("an arc has no offset in its plane", _RESEND),
    36: ("a word is left unused", _RESEND),
    37: ("the tool offset is on the wrong axis", _RESEND),
    38: ("the tool number is too large", _RESEND),
    # The rest are grblHAL's.
    45: ("a limit switch is pressed", "move the carriage off it by hand, or check $5"),
    46: ("homing is required", "home the carriage"),
    49: ("the power-on self-test failed", "check the board and its supply, then power it again"),
    50: ("the emergency stop is pressed", "release it"),
    51: ("a motor driver reports a fault", "check its supply, wiring and temperature"),
    55: ("homing is set up wrongly", "check $22, $23 and $44"),
    77: ("the controller asks for a login", "connect over USB, or build without authentication"),
    79: ("a critical alarm is active", "clear its cause, then home the carriage"),
}

_UNKNOWN = ("a code particular to this firmware", "look it up in the firmware's manual")


def alarm_error(code: int, firmware: str) -> HardwareError:
    """Return the error for an alarm. From 10 up, a number depends on the firmware."""
    own = {"Grbl": _ALARMS, "GrblHAL": _GRBLHAL_ALARMS, "FluidNC": _FLUIDNC_ALARMS}[firmware]
    cause, remedy = (_ALARMS if code < 10 else own).get(code, _UNKNOWN)
    return HardwareError(f"ALARM:{code}, {cause}", remedy=remedy)


def explain_error(code: int) -> tuple[str, str]:
    """Return what an error number means, and its remedy."""
    cause, remedy = _ERRORS.get(code, _UNKNOWN)
    return f"error:{code}, {cause}", remedy
