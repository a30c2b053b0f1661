"""The metrics that describe participation rather than the model: means over the run so far."""

from collections.abc import Collection

from pinchlab.fl_runtime.strategies.protocol import Aggregate


class ParticipationMetrics:
    """Running means of staleness, and of the rare clients' arrivals and weight."""

    def __init__(self, rare_clients: Collection[str]) -> None:
        self._rare = frozenset(rare_clients)
        self.totals: dict[str, tuple[float, int]] = {}

    def arrival(self, client: str, staleness: int) -> None:
        self._note("staleness", staleness)
        if self._rare:
            self._note("rare_arrival_share", float(client in self._rare))
        if client in self._rare:
            self._note("rare_staleness", staleness)

    def aggregate(self, aggregate: Aggregate) -> None:
        if not (total := sum(aggregate.coefficients)):
            return
        shares = [coefficient / total for coefficient in aggregate.coefficients]
        self._note("rho", len(shares) * sum(share * share for share in shares))
        if self._rare:
            pairs = zip(aggregate.clients, shares, strict=True)
            rare = [share for client, share in pairs if client in self._rare]
            self._note("buffer_presence", 1.0 if rare else 0.0)
            self._note("rare_influence", sum(rare))

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.totals.items()}

    def _note(self, name: str, value: float) -> None:
        total, count = self.totals.get(name, (0.0, 0))
        self.totals[name] = total + value, count + 1
