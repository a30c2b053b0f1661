"""A mock controller's answers to the `$` lines that read its stored settings."""

from pinchlab.mocks.carriage.grbl_dialects import Dialect
from pinchlab.mocks.carriage.grbl_memory import Memory

_FLUIDNC_CONFIG = {
    "stepping/idle_ms": 1,
    "axes/x/homing/feed_mm_per_min": 24,
    "axes/x/homing/seek_mm_per_min": 25,
    "axes/x/homing/settle_ms": 26,
    "axes/x/motor0/pulloff_mm": 27,
}
_FLUIDNC_NAMES_WITH_AN_N = {
    "Grbl/SoftLimitsEnable": 20,
    "Grbl/HardLimitsEnable": 21,
    "Grbl/HomingCycleEnable": 22,
    "Grbl/HomingDirections": 23,
    "Grbl/Resolution/X": 100,
    "Grbl/Acceleration/X": 120,
}


def stored_answers(dialect: Dialect, memory: Memory) -> dict[str, list[str]]:
    """Return the lines that answer each query, which is in upper case and has no `$`."""
    every = {number: f"${number}={memory.text(number)}" for number in dialect.factory_settings}
    build = list(dialect.build_info)
    if dialect.is_hal and memory.home_is_zero:
        build[1] = build[1].replace("L+", "ZL+")
    answers = {
        "$": [line for number, line in every.items() if number not in dialect.unlisted],
        "I": build[:2] if dialect.passes_for_grbl else build,
        "N": [f"$N{index}={line}" for index, line in enumerate(memory.start_up_lines)],
    }
    if dialect.is_hal:
        answers |= {"+": list(every.values()), "I+": build}
    if dialect.is_fluidnc:
        answers |= _fluidnc_answers(memory)
    return answers


def _fluidnc_answers(memory: Memory) -> dict[str, list[str]]:
    macro = "&".join(filter(None, memory.start_up_lines))
    config = {key: memory.text(number) for key, number in _FLUIDNC_CONFIG.items()} | {
        "axes/x/homing/mpos_mm": f"{memory.home_mm:.3f}",
        "macros/after_homing": macro,
        "macros/after_reset": macro,
    }
    # Whatever is no command is looked for among the settings' names.
    found = [f"${name}={memory.text(number)}" for name, number in _FLUIDNC_NAMES_WITH_AN_N.items()]
    return {"N": found} | {f"/{key.upper()}": [f"$/{key}={text}"] for key, text in config.items()}
