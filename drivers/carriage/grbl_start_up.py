"""Finds moves in the stored lines that a controller runs by itself after homing or a reset."""

import re

from pinchlab._errors import HardwareError

_SETS_AN_OFFSET = {10, 43.1, 43.2, 50, 51, 52, 92}
_MOVES_WITH_NO_X_WORD = {2, 3, 28, 30}


def moves_x(line: str) -> bool:
    """Return whether this line of G-code could move the X axis."""
    text = re.sub(r"\([^)]*\)?|\s", "", line.upper())
    # grblHAL joins blocks with |, and FluidNC with &.
    for block in re.split(r"[|&]", text):
        words = block.partition(";")[0]
        codes = {float(code) for code in re.findall(r"G(\d+\.?\d*)", words)}
        has_target = re.search(r"X[-+.\d\[#]", words) and not codes & _SETS_AN_OFFSET
        if has_target or codes & _MOVES_WITH_NO_X_WORD:
            return True
    return False


def start_up_move(line: str | None = None) -> HardwareError:
    """Return the error that tells the user to remove a start-up line's move."""
    which = f"the start-up line `{line}`" if line else "a start-up line"
    return HardwareError(
        f"{which} moves the carriage, which shifts the zero and heeds no limit",
        remedy="in a serial terminal send `$X`, `$N0=` and `$N1=` (on FluidNC, take the move out "
        "of `macros:` in its config file)",
    )
