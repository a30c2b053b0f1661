"""Puts a run together. Here alone it matters whether rig and uplink are real, mock or virtual."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from pinchlab.controller.experiment.adapting import Watch
from pinchlab.controller.experiment.antenna import Antenna
from pinchlab.controller.experiment.arrivals import ArrivalLog
from pinchlab.controller.experiment.calibrating import Calibrator
from pinchlab.controller.experiment.experiment import Experiment
from pinchlab.controller.experiment.inputs import Inputs
from pinchlab.controller.experiment.moving import Mover
from pinchlab.controller.experiment.patrol import Patrol
from pinchlab.controller.experiment.pilot import run_pilots
from pinchlab.controller.experiment.radio_uplink import keeping_informed, open_band
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.experiment.steering import Steering
from pinchlab.controller.experiment.stepping import Stepper
from pinchlab.controller.experiment.training import Schedule, Training
from pinchlab.controller.measuring.drift import UploadWatch
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.probe import Prober
from pinchlab.controller.measuring.proof import Prover
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.policies.history import History
from pinchlab.controller.records.folder import SERIAL_LOG, RunWriter
from pinchlab.controller.records.run import load_run
from pinchlab.controller.rig.glide import Glide
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.experiment import ExperimentSettings, check_placement
from pinchlab.drivers.carriage.geometry import spans_text
from pinchlab.fl_runtime.dispatch import Emit
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.network.launcher import LocalClients
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.share import share_of
from pinchlab.fl_runtime.transport import Transport
from pinchlab.fl_runtime.virtual import Echo, VirtualClock
from pinchlab.mocks.transmitter import SINK as MOCK_SINK

_NOTABLE_REACH = 0.95
_RADIO_LAUNCHER = "pinchlab.controller.experiment.mock_clients"


class Assembly:
    """Making one checks every file. `stack` ends the local clients."""

    def __init__(self, settings: ExperimentSettings, stack: ExitStack, cancel: Event | None):
        self._settings, self._cancel, self._names = settings, cancel, settings.rig.names
        self._here = settings.server.local_clients(self._names) if settings.serves else []
        # Started first, so that its import of torch overlaps this process's own.
        launcher = _RADIO_LAUNCHER if settings.over_the_air else None
        self._local = stack.enter_context(LocalClients(launcher)) if self._here else None
        self.inputs = Inputs.of(settings)

    def clock(self, stopped_s: float = 0.0, checkpoint_s: float = 0.0) -> Callable[[], float]:
        """The virtual clock goes back to the checkpoint with the rest, so that a run repeats."""
        began = time.monotonic()
        if self._settings.serves:
            return lambda: stopped_s + time.monotonic() - began
        return lambda: checkpoint_s

    @contextmanager
    def open(self, writer: RunWriter, rig: Rig | None = None) -> Iterator[Experiment]:
        """Nothing moves here. A `rig` that the caller has open stays open."""
        settings = self._settings
        with ExitStack() as stack:
            rig = rig or stack.enter_context(
                open_rig(
                    settings.rig_to_open,
                    cancel=self._cancel,
                    serial_log=writer.folder / SERIAL_LOG,
                    simulated=settings.simulated,
                )
            )
            writer.update(devices=writer.manifest.devices | rig.describe())
            meter = Meter(rig, writer.emit)
            standing = Standing(writer, self._within_reach(meter))
            transport: Transport
            glide = rig.glide(settings.motion, lambda: transport.now_s(), settings.serves)
            stack.callback(glide.close)
            notice = _travel_notice(settings, glide)
            antenna = Antenna(meter, standing, glide, lambda: writer.log.clock(), notice)
            if settings.serves:
                transport = self._server(stack, writer, rig, antenna)
            else:
                transport = self._virtual_clock(rig, antenna)
                writer.log.clock = transport.now_s
            yield self._stages(self._stepper(meter, standing, antenna, transport, writer), writer)

    def _stepper(
        self,
        meter: Meter,
        standing: Standing,
        antenna: Antenna,
        transport: Transport,
        writer: RunWriter,
    ) -> Stepper:
        timed, policy = self._settings.times_uploads, self.inputs.policy
        emit = ArrivalLog(writer.emit, standing, timed, antenna.upload_ended)
        federation = self._federation(transport, emit)
        federation.measures |= policy.needs_loss
        history = History(load_run(writer.folder).events)
        writer.observers.append(history.note)
        steering = Steering(antenna, standing, federation)
        return Stepper(meter, standing, federation, antenna, steering, policy, history)

    def _federation(self, transport: Transport, emit: Emit) -> Federation:
        given = self._settings.strategy, self._names, self._settings.seed, emit, self._cancel
        return Federation(transport, self.inputs.task, *given, packing=self.inputs.trial.packing)

    def _within_reach(self, meter: Meter) -> Planner:
        """The firmware's own travel may be shorter than the rig file says."""
        planner, reached = self.inputs.planner, meter.rig.allowed
        if self._settings.offline:
            return planner
        check_placement(planner.placement, reached)
        if np.ptp(reached) < _NOTABLE_REACH * np.ptp(planner.room.allowed):
            meter.warn(f"the carriage's own travel lets it park only at {spans_text(reached)}")
        return replace(planner, room=replace(planner.room, allowed=reached))

    def _virtual_medium(self, rig: Rig, antenna: Antenna) -> Medium:
        settings, limit_s = self._settings.rig, self._settings.upload_limit_s
        if not (mock := rig.mock):
            return Medium(antenna.upload_s, settings.link.shared, limit_s)

        # The truth, where there is one: the optimizer must not be graded on its own model.
        def upload_s(client: str, bits: int) -> float:
            return mock.upload_s(client, bits, antenna.paper_m)

        return Medium(upload_s, settings.mock_shares_band, limit_s)

    def _virtual_clock(self, rig: Rig, antenna: Antenna) -> VirtualClock:
        learners = {name: self.inputs.task.learner(name) for name in self._names}
        medium, mock = self._virtual_medium(rig, antenna), rig.mock
        tell_time = (lambda t: min(mock.set_clock(t), antenna.tick(t))) if mock else antenna.tick
        return VirtualClock(learners, medium, tell_time, self.inputs.trial.packing)

    def _server(self, stack: ExitStack, writer: RunWriter, rig: Rig, antenna: Antenna) -> Server:
        settings, task, names = self._settings, self.inputs.task, self._names
        listening, earlier = settings.server, writer.manifest.devices.get("server")
        if earlier and listening.remote_clients and listening.bind.endswith("*"):
            # Remote clients are still waiting at the port of the run being resumed.
            listening = listening.model_copy(update={"bind": earlier})
        shared, paced, relay = settings.rig.link.shared, None, None
        band = stack.enter_context(open_band(rig)) if settings.over_the_air else None
        if not settings.times_uploads:
            paced = Medium(antenna.upload_s, shared, listening.task_timeout_s)
        elif rig.mock and not band:
            relay = partial(
                rig.mock.open_uplink, clients=names, shared=settings.rig.mock_shares_band
            )
        listening = listening.model_copy(update={"task_timeout_s": settings.upload_limit_s})
        packing = self.inputs.trial.packing
        server = Server(
            listening,
            names,
            task.layout.digest,
            task.layout.size,
            paced=paced,
            shared_band=shared,
            relay=relay,
            band=band,
            share=share_of(task),
            recipe=packing.recipe if packing else None,
            cancel=self._cancel,
            tell_time=keeping_informed(band, antenna) if band else antenna.tick,
        )
        stack.enter_context(server)
        writer.update(devices=writer.manifest.devices | {"server": server.bound_address})
        if listening.remote_clients:
            writer.emit("listen", {"address": server.bound_address})
        if self._local:
            given = self._here, server.address, server.local_keys, settings.codec
            transmitters = {name: _mock_transmitter(rig, name) for name in self._here if band}
            self._local.start(
                settings.task, names, settings.seed, *given, transmitters, server.memory_folder
            )
        return server

    def _stages(self, stepper: Stepper, writer: RunWriter) -> Experiment:
        meter, standing = stepper.meter, stepper.standing
        settings, task, saved = self._settings, self.inputs.task, self.inputs.saved
        slow = not settings.simulated
        prover = Prover(meter, settings.sweep)
        calibrator = Calibrator(
            meter, prover, writer.folder, settings.calibration, settings.sweep, saved, slow
        )
        tools = settings.sweep, calibrator, prover
        pilots = None
        if settings.chooses_q and settings.optimizer.nu_over_omega == "pilot":
            pilots = partial(run_pilots, task=task, cancel=self._cancel)
        watch = self._watch(stepper, Mover(meter, *tools))
        check, federation = self._local.check if self._local else None, stepper.federation
        join = partial(federation.wait_for_clients, settings.server.join_timeout_s, check)
        training = Training(
            meter, standing, federation, writer, Schedule.of(settings), stepper, watch
        )
        prober = self._prober(stepper)
        return Experiment(
            meter, standing, *tools, prober, pilots, join, training, task, settings.upload_limit_s
        )

    def _watch(self, stepper: Stepper, mover: Mover) -> Watch:
        settings, adapt = self._settings, self._settings.adapt
        watched = stepper.meter, stepper.standing
        every = adapt.every * (1 if settings.strategy.synchronous else len(self._names))
        patrol = Patrol(*watched, stepper.antenna, mover.prover, adapt.threshold_db)
        uploads = UploadWatch(settings.rig.link.shared)
        return Watch(*watched, mover, patrol, adapt, every, settings.times_uploads, uploads)

    def _prober(self, stepper: Stepper) -> Prober | None:
        meter, federation = stepper.meter, stepper.federation
        settings, gradients = self._settings, self._settings.optimizer.c == "gradients"
        if not (settings.serves or gradients):
            if not settings.probes_link:
                return None
            # Only the link is unknown, so no model is trained and no virtual time goes by.
            medium = self._virtual_medium(meter.rig, stepper.antenna)
            clock = VirtualClock(dict.fromkeys(self._names, Echo(self.inputs.trial.sample)), medium)
            federation = self._federation(clock, lambda *_: None)
            federation.wait_for_clients(0)
        alone = settings.calibration.probes if settings.probes_link else 0
        return Prober(
            meter,
            federation,
            alone,
            gradients,
            routed=bool(meter.rig.mock) or settings.over_the_air,
        )


def _mock_transmitter(rig: Rig, client: str) -> dict[str, Any]:
    """No other kind is ever opened for a client that the run starts."""
    assert rig.mock and rig.settings.physics
    _, tone_hz = rig.settings.tones.get(client, (None, None))
    return {
        "sink": MOCK_SINK,
        "sample_rate_hz": rig.settings.receiver_rate_hz,
        "carrier_hz": rig.settings.physics.carrier_hz,
        "gain_db": 0.0,
        "tone_hz": tone_hz,
        "options": {"mock": rig.live.mock_address, "link": rig.mock.link_of(client)},
    }


def _travel_notice(settings: ExperimentSettings, glide: Glide) -> str:
    if not settings.rig.carriage:
        speed = settings.motion.speed_m_per_s
        return f"the rig has no carriage, so the antenna moves on paper only, at {speed:g} m/s"
    if glide.moves_the_rig and not (settings.rig.measured and settings.adapt.every):
        cause = "adapt.every is 0" if settings.rig.measured else "the rig has no radio"
        return f"{cause}, so nothing checks that the carriage keeps its track"
    return ""
