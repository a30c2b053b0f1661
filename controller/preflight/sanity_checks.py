"""Refuses a run that could learn nothing, where that can be foreseen."""

import numpy as np

from pinchlab._errors import InputError
from pinchlab._words import seconds
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.fl_runtime.strategies.protocol import Strategy

_PLACES = 201


def check_buffer(rule: Strategy, strategy: StrategySettings, arrivals: int) -> None:
    """Refuses an asynchronous run that would end before its buffer is first full."""
    if rule.needs_full_buffer and arrivals < strategy.sample_size:
        raise InputError(
            f"arrivals is {arrivals}, but {strategy.name} first aggregates after "
            f"strategy.sample_size = {strategy.sample_size} of them, so nothing would be learned"
        )


def check_time_out(planner: Planner) -> Planner:
    """Refuses a link on which no upload can end in time, wherever the antenna stands.

    It returns the planner as it is, so that it can serve as a step of `calibrate_and_park`.
    """
    channel, timeout_s = planner.room.channel, planner.upload_limit_s
    if not channel.names or (len(channel.names) < len(channel.sources) and not channel.calibration):
        return planner
    x_m = np.concatenate([np.linspace(*stretch, _PLACES) for stretch in planner.room.allowed])
    least_s = float(planner.link.upload_s(planner.bits, channel.snr_db(x_m).max()))
    if least_s > timeout_s:
        raise InputError(
            f"the quickest upload would take {seconds(least_s)}, but server.task_timeout_s is "
            f"{timeout_s:g}, so no update would arrive; raise it, or use a codec or a smaller model"
        )
    return planner
