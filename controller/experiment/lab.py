"""Everything that one run holds open: its folder, the rig, and the federation with its clients."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Event

import numpy as np

from pinchlab.calibration.latency import LatencyFit
from pinchlab.controller.records.folder import SERIAL_LOG, RunWriter
from pinchlab.controller.rig.links import stated_curves
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.experiment import ExperimentSettings, check_placement, parking
from pinchlab.controller.stages.meter import Meter
from pinchlab.controller.stages.planner import Knowledge, Planner
from pinchlab.drivers.carriage.geometry import spans_text
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.launcher import LocalClients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.share import share_of
from pinchlab.fl_runtime.transport import Transport
from pinchlab.fl_runtime.virtual import VirtualClock

_NOTABLE_REACH = 0.95


@dataclass
class EmulatedLink:
    """The upload time that the latest SNRs allow."""

    bandwidth_hz: float
    fit: LatencyFit = field(default_factory=LatencyFit)
    snr_db: dict[str, float] = field(default_factory=dict)

    def __call__(self, client: str, bits: int) -> float:
        if client not in self.snr_db:
            return math.inf
        return float(self.fit.upload_s(bits, self.snr_db[client], self.bandwidth_hz))


@dataclass(frozen=True)
class Lab:
    settings: ExperimentSettings
    writer: RunWriter
    meter: Meter
    task: Task
    federation: Federation
    transport: Transport
    link: EmulatedLink
    local: LocalClients | None
    cancel: Event | None

    @property
    def rig(self) -> Rig:
        return self.meter.rig

    def wait_for_clients(self) -> None:
        self.meter.begin("join", len(self.settings.rig.clients))
        check = self.local.check if self.local else None
        self.federation.wait_for_clients(self.settings.server.join_timeout_s, check)

    def planner(self, knowledge: Knowledge) -> Planner:
        settings = self.settings
        allowed = parking(settings.rig) if settings.offline else self.rig.allowed
        bits = self.task.layout.bits
        return Planner(settings, allowed, bits, stated_curves(settings.rig), knowledge)

    def emulate(self, planner: Planner, x_m: float, measured_db: dict[str, float]) -> None:
        self.link.fit, self.link.snr_db = planner.knowledge.link, planner.snr_db(x_m, measured_db)


@contextmanager
def open_lab(
    settings: ExperimentSettings,
    task: Task,
    local: LocalClients | None,
    writer: RunWriter,
    cancel: Event | None,
    rig: Rig | None,
) -> Iterator[Lab]:
    """Nothing moves here. A `rig` that the caller has open stays open."""
    with ExitStack() as stack:
        if rig is None:
            rig = stack.enter_context(_open_rig(settings, writer, cancel))
        writer.update(devices=writer.manifest.devices | rig.describe())
        if not settings.offline:
            _check_reach(settings, rig, writer)
        names, link = settings.rig.names, EmulatedLink(settings.rig.link.bandwidth_hz)
        transport: Transport
        if settings.uplink_in_use == "virtual":
            # The truth, where there is one: the optimizer must not be graded on its own model.
            upload_time = rig.mock.upload_s if rig.mock else link
            learners = {name: task.learner(name) for name in names}
            transport = VirtualClock(learners, upload_time, task.layout.bits)
            writer.log.clock = transport.now_s
        else:
            transport = server = stack.enter_context(_serve(settings, task, link, writer, cancel))
            if local:
                here = settings.server.local_clients(names)
                routes = dict.fromkeys(here, server.address)
                if rig.mock and settings.uplink_in_use == "native":
                    routes = rig.mock.open_uplink(server.address, here)
                address, keys = server.heartbeat_address, server.local_keys
                local.start(settings.task, names, settings.seed, routes, address, keys)
        federation = Federation(
            transport, task, settings.strategy, names, settings.seed, writer.emit, cancel
        )
        meter = Meter(rig, writer.emit)
        yield Lab(settings, writer, meter, task, federation, transport, link, local, cancel)


def _open_rig(settings: ExperimentSettings, writer: RunWriter, cancel: Event | None) -> Rig:
    if settings.offline:
        return open_rig(settings.rig.model_copy(update={"carriage": None, "clients": ()}))
    serial_log = writer.folder / SERIAL_LOG
    return open_rig(
        settings.rig, cancel=cancel, serial_log=serial_log, simulated=settings.simulated
    )


def _check_reach(settings: ExperimentSettings, rig: Rig, writer: RunWriter) -> None:
    """The firmware's own travel may be shorter than the rig file says."""
    check_placement(settings.placement, rig.allowed)
    stated_m, reached_m = (np.ptp(spans) for spans in (parking(settings.rig), rig.allowed))
    if reached_m < _NOTABLE_REACH * stated_m:
        writer.warn(f"the carriage's own travel lets it park only at {spans_text(rig.allowed)}")


def _serve(
    settings: ExperimentSettings,
    task: Task,
    link: EmulatedLink,
    writer: RunWriter,
    cancel: Event | None,
) -> Server:
    names, listening = settings.rig.names, settings.server
    earlier = writer.manifest.devices.get("server")
    if earlier and listening.remote_clients and listening.bind.endswith("*"):
        # Remote clients are still waiting at the port of the run being resumed.
        listening = listening.model_copy(update={"bind": earlier})
    server = Server(
        listening,
        names,
        task.layout.digest,
        task.layout.size,
        paced=link if settings.uplink_in_use == "paced" else None,
        share=share_of(settings.task, names, settings.seed, classes=task.classes),
        cancel=cancel,
    )
    try:
        writer.update(devices=writer.manifest.devices | {"server": server.bound_address})
        if listening.remote_clients:
            writer.emit("listen", {"address": server.bound_address})
    except BaseException:
        server.close(finished=False)
        raise
    return server
