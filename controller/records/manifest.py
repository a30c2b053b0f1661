"""run.json: what was run, on what, and how it ended."""

from pathlib import PurePath
from typing import Any, Literal

from pinchlab._settings import Document
from pinchlab.calibration.channel.model import Typed
from pinchlab.controller.settings.experiment import PolicySettings, Uplink
from pinchlab.controller.settings.goal import Goal, is_regression, loss_of, main_metrics
from pinchlab.controller.settings.rig import ClientSettings, LinkKind, RigGuide, RigLink

Outcome = Literal["running", "completed", "interrupted", "failed"]


class Manifest(Document):
    created: str
    seed: int
    settings: dict[str, Any]
    """The experiment with every default filled in and its rig inline."""
    versions: dict[str, str]
    rig: Literal["mock", "real"]
    uplink: Uplink
    links: dict[str, LinkKind]
    devices: dict[str, Any] = {}  # noqa: RUF012
    outcome: Outcome = "running"
    """Still `running` after a kill or a power cut."""
    error: str | None = None

    @property
    def measured(self) -> bool:
        """Whether upload times were taken from a link, and not from a model or a mock's truth."""
        return self.uplink in ("native", "radio")

    @property
    def opened_nothing(self) -> bool:
        return bool(self.devices.get("carriage") == {"driver": "notional"})

    @property
    def padded(self) -> bool:
        """Whether real clients stretched their training to a set time."""
        return "server" in self.devices and bool(self.settings["local"]["compute_s"])

    @property
    def strategy(self) -> str:
        return str(self.settings["strategy"]["name"])

    @property
    def policy(self) -> str | None:
        """The name of the user's own policy, if the run had one."""
        policy = PolicySettings(**self.settings.get("policy", {}))
        return PurePath(policy.name).name if policy.is_own else None

    @property
    def target_accuracy(self) -> float | None:
        return self.settings["target_accuracy"]  # type: ignore[no-any-return]

    @property
    def goal(self) -> Goal:
        return Goal.of(self.settings)

    @property
    def main_metrics(self) -> list[str]:
        return main_metrics(self.settings)

    @property
    def regression(self) -> bool:
        return is_regression(self.settings)

    @property
    def loss(self) -> str:
        return loss_of(self.settings)

    @property
    def placement(self) -> object:
        return self.settings["placement"]

    @property
    def guide(self) -> RigGuide:
        return RigGuide(**self.settings["rig"]["waveguide"])

    @property
    def link(self) -> RigLink:
        return RigLink(**self.settings["rig"]["link"])

    @property
    def typed(self) -> dict[str, Typed]:
        room = self.guide, self.link, self.link.bandwidth_hz
        clients = self.settings["rig"]["clients"]
        placed = (ClientSettings(**c) for c in clients if self.links[c["name"]] == "geometry")
        return {client.name: client.typed(*room) for client in placed}
