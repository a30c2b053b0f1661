"""Completes a mock's rig file from its physics, and its physics from the rig file.

These functions work on the file's raw keys, before they are validated.
"""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError, ValidationInfo

from pinchlab.controller.settings.room import LinkSettings
from pinchlab.mocks.rig_file import rig_keys
from pinchlab.mocks.settings import MockSettings

_INHERITED_KEYS: tuple[str, ...] = ("length_m", "bandwidth_hz", "overhead_s")
_MODEM_KEYS = {"efficiency", "gap_db", "max_rate_bps", "rates"}


def section(given: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the mapping under a key, or an empty one if the key holds anything else."""
    return given[key] if isinstance(given.get(key), dict) else {}


def physics_with_rig_keys(
    physics: MockSettings, given: dict[str, Any], info: ValidationInfo
) -> MockSettings:
    """Return the physics, with the rig file's length and link wherever it leaves them open.

    A mock that is already up keeps its physics as it is.
    """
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


def fill_in_from_physics(given: dict[str, Any], physics: MockSettings) -> dict[str, Any]:
    """Return the rig file's keys, with those that it leaves out taken from the physics."""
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
    """Merge nested mappings. What is `given` wins, but an empty section keeps what is `known`."""
    if isinstance(known, dict) and isinstance(given, dict):
        return known | {key: _merged(known.get(key), value) for key, value in given.items()}
    return known if given is None and isinstance(known, dict | list) else given
