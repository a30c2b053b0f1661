"""Makes the strategy that the settings name."""

from collections.abc import Callable

from pinchlab._errors import InputError
from pinchlab._plugins import load_object
from pinchlab.fl_runtime.own_code import blaming
from pinchlab.fl_runtime.strategies.buffered import CA2FL, FedBuff
from pinchlab.fl_runtime.strategies.protocol import Setup, Strategy
from pinchlab.fl_runtime.strategies.rounds import FedAvg, QFedAvg
from pinchlab.fl_runtime.strategies.window import WindowAverage

_BUILT_IN: dict[str, Callable[[Setup], Strategy]] = {
    "fedavg": FedAvg,
    "qfedavg": QFedAvg,
    "fedbuff": FedBuff,
    "ca2fl": CA2FL,
    "fedfa": WindowAverage,
    "fedraw": WindowAverage,
}


def make_strategy(setup: Setup) -> Strategy:
    name = setup.settings.name
    setup.settings.check_clients(len(setup.clients))
    if name in _BUILT_IN:
        return _BUILT_IN[name](setup)
    with blaming(f"strategy {name}", InputError):
        strategy = load_object(name)(setup)
    if not isinstance(strategy, Strategy):
        raise InputError(
            f"strategy {name}: derive it from pinchlab.Strategy, "
            "and set `synchronous` to True or False"
        )
    return strategy
