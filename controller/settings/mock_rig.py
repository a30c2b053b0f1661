"""A mock's rig file: what its physics fills in, and where the two must agree."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError, ValidationInfo

from pinchlab._words import name_list
from pinchlab.controller.settings.room import LinkSettings
from pinchlab.mocks.rig_file import UNSTARTED_ADDRESS, UNSTARTED_PORT, UNSTARTED_SOURCE, rig_keys
from pinchlab.mocks.settings import MockSettings

if TYPE_CHECKING:
    from pinchlab.controller.settings.rig import RigSettings

_INHERITED_KEYS: tuple[str, ...] = ("length_m", "bandwidth_hz", "overhead_s")
_MODEM_KEYS = {"efficiency", "gap_db", "max_rate_bps", "rates"}


def section(given: dict[str, Any], key: str) -> dict[str, Any]:
    return given[key] if isinstance(given.get(key), dict) else {}


def inheriting(physics: MockSettings, given: dict[str, Any], info: ValidationInfo) -> MockSettings:
    """A mock that is yet to start takes what the rig file says and its physics leaves open."""
    if given.get("mock_address") is not None:
        return physics
    # A key at fault is passed over here, and reported with its line by the field's own check.
    link = section(given, "link")
    stated = section(given, "waveguide") | link
    typed = {key: stated[key] for key in _INHERITED_KEYS if key in stated}
    if not physics.model_dump(include=_MODEM_KEYS, exclude_none=True):
        with suppress(ValidationError):
            shared = {key: value for key, value in link.items() if key != "receiver"}
            modem = LinkSettings.model_validate(shared, context=info.context)
            typed |= modem.model_dump(include=_MODEM_KEYS, exclude_none=True)
    for key, value in typed.items():
        with suppress(ValidationError):
            physics = MockSettings.model_validate(
                {key: value} | physics.model_dump(exclude_unset=True)
            )
    return physics


def filled(given: dict[str, Any], physics: MockSettings) -> dict[str, Any]:
    keys: dict[str, Any] = _merged({} if given.get("mock_address") else rig_keys(physics), given)
    if isinstance(keys.get("clients"), list):
        offsets = {tone.radio: tone.uplink_offset_db for tone in physics.tones.values()}
        keys["clients"] = [
            {"uplink_offset_db": offsets.get(str(client.get("radio")), 0.0)} | client
            if isinstance(client, dict)
            else client
            for client in keys["clients"]
        ]
    return keys


def _merged(known: Any, given: Any) -> Any:
    if isinstance(known, dict) and isinstance(given, dict):
        return known | {key: _merged(known.get(key), value) for key, value in given.items()}
    return known if given is None and isinstance(known, dict | list) else given


def check_against_physics(rig: "RigSettings", physics: MockSettings) -> None:
    for key, stated, hidden in (
        ("waveguide.length_m", rig.waveguide.length_m, physics.guide_length_m),
        ("link.bandwidth_hz", rig.link.bandwidth_hz, physics.bandwidth_hz),
    ):
        if stated != hidden:
            raise ValueError(f"{key} is {stated:g}, but the mock's physics has {hidden:g}")
    if unknown := [name for name in rig.radios if name not in physics.radios]:
        raise ValueError(f"radios.{unknown[0]}: the mock's radios are {', '.join(physics.radios)}")
    heard = rig.mock_links
    for client, (radio, tone_hz) in rig.tones.items():
        if client not in heard:
            tones = [f"{tone.tone_hz:g}" for tone in physics.tones.values() if tone.radio == radio]
            raise ValueError(
                f"clients: {client}'s tone_hz is {tone_hz:g}, but the mock's {radio} "
                f"hears tones at {', '.join(tones)}"
            )
    _check_instruments(rig, physics)
    places = {rig.carriage and rig.carriage.port, *(radio.source for radio in rig.radios.values())}
    if not rig.mock_address and places != {UNSTARTED_PORT, UNSTARTED_SOURCE}:
        raise ValueError(
            "a mock rig brings its own carriage port and radio sources: leave them out, "
            "or, for real devices, remove `mock` and `physics`"
        )


def _check_instruments(rig: "RigSettings", physics: MockSettings) -> None:
    if rig.attended:
        raise ValueError(
            "a mock rig moves and reads by itself: it has no place for a hand or an eye"
        )
    own = rig_keys(physics).get("instruments", {})
    for name, instrument in rig.instruments.items():
        if name not in own:
            has = f"the mock's is named {min(own)}" if own else "set physics.instrument to have one"
            raise ValueError(f"instruments.{name}: {has}")
        if instrument.is_vna == (physics.instrument == "meter"):
            raise ValueError(f"instruments.{name}.driver: the mock's is a {physics.instrument}")
        pattern = (
            r"TCPIP::127\.0\.0\.1::\d+::SOCKET"
            if rig.mock_address
            else re.escape(UNSTARTED_ADDRESS)
        )
        if not re.fullmatch(pattern, instrument.address or ""):
            raise ValueError(
                f"instruments.{name}.address: a mock rig brings its own; for a real instrument, "
                "remove `mock` and `physics`"
            )
    heard = rig.mock_links
    if strangers := [client for client in rig.measured if client not in heard]:
        known = name_list(list(physics.questions.values()))
        raise ValueError(
            f"clients: the mock's instrument cannot read {strangers[0]}; it has {known}"
        )
