"""Reads from a controller which firmware it runs, and that firmware's settings."""

from pinchlab.drivers.carriage.grbl_codec import SettingLine, first_axis
from pinchlab.drivers.carriage.grbl_session import GrblSession, read_confirmed
from pinchlab.drivers.carriage.grbl_setup import FLUIDNC_KEYS, GrblSetup, numbers_in

_FLUIDNC_MACROS = ("startup_line0", "startup_line1", "after_homing", "after_reset", "after_unlock")
_UNLISTED_BY_FLUIDNC = (1, 24, 25, 26, 27)


def read_setup(session: GrblSession) -> GrblSetup:
    """Read the settings until two readings agree.

    One damaged digit in `$23` would send every move the wrong way.
    """
    settings_were_lost = session.settings_were_lost
    return read_confirmed(lambda: _read_once(session, settings_were_lost), "the settings")


def _read_once(session: GrblSession, settings_were_lost: bool) -> GrblSetup:
    build = session.ask("$I")
    firmware = session.firmware = _true_firmware(session, build)
    # A grblHAL that passes for Grbl leaves its own settings out of `$$`.
    disguised = firmware == "GrblHAL" and session.banner.firmware == "Grbl"
    replies = session.command("$+" if disguised else "$$")
    listing = {reply.number: reply.value for reply in replies if isinstance(reply, SettingLine)}
    if firmware == "GrblHAL" and listing.get(39) == "0":
        session.use_unprintable_commands()
    if firmware == "FluidNC":
        listing |= {n: _configured(session, FLUIDNC_KEYS[n]) for n in _UNLISTED_BY_FLUIDNC}
        lines = [_configured(session, f"macros/{name}") for name in _FLUIDNC_MACROS]
        fixed_home_mm: float | None = first_axis(_configured(session, "axes/x/homing/mpos_mm")) or 0
    else:
        lines = [line for key, line in session.ask_if_known("$N").items() if key in ("N0", "N1")]
        fixed_home_mm = 0.0 if "Z" in build.get("OPT", "").partition(",")[0] else None
    return GrblSetup(
        values=numbers_in(listing),
        firmware=firmware,
        build=build.get("VER", "").rstrip(":"),
        settings_were_lost=settings_were_lost,
        start_up_lines=tuple(filter(None, lines)),
        fixed_home_mm=fixed_home_mm,
        has_x_tool_offset=firmware == "GrblHAL" and "," in session.ask("$#").get("TLO", ""),
    )


def _true_firmware(session: GrblSession, build: dict[str, str]) -> str:
    """Identify the firmware, since grblHAL and FluidNC can both claim to be Grbl.

    grblHAL then gives version 1.1f, and shows its real name only in its answer to `$I+`.
    """
    if "FluidNC" in build.get("VER", ""):
        return "FluidNC"
    if (session.banner.firmware, session.banner.version) == ("Grbl", "1.1f"):
        build = session.ask_if_known("$I+")
    return "GrblHAL" if build.get("FIRMWARE") == "grblHAL" else session.banner.firmware


def _configured(session: GrblSession, key: str) -> str:
    """Read one value from FluidNC's config file."""
    return session.ask_if_known(f"$/{key}").get(f"/{key}", "")
