"""The Channel: every client's SNR at any position, wherever each curve came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.channel.typed import GeometricSource as GeometricSource
from pinchlab.calibration.channel.typed import TypedCurves
from pinchlab.calibration.result import Calibration


class CalibratedSource(NamedTuple):
    """A client whose SNR comes from a saved calibration, under the name that it has there."""

    calibration: Calibration
    client: str


@dataclass(frozen=True, eq=False)
class Channel:
    """Gives every client's SNR at any position.

    SNRs are in `bandwidth_hz`. A client whose source is None is looked up in `calibration`.
    """

    bandwidth_hz: float
    sources: Mapping[str, GeometricSource | CalibratedSource | None]
    calibration: Calibration | None = None

    @cached_property
    def names(self) -> list[str]:
        """The clients that have a curve, in the order of every array here."""
        heard = set(self.calibration.heard if self.calibration else ())
        return [name for name, source in self.sources.items() if source or name in heard]

    def snr_db(self, x_m: ArrayLike) -> Floats:
        """Positions (X,) to SNRs (X, N)."""
        x = np.atleast_1d(np.asarray(x_m, float))
        if len(self._curves) == 1:
            return self._curves[0][1](x)
        snr_db = np.empty((len(x), len(self.names)))
        for columns, curves in self._curves:
            snr_db[:, columns] = curves(x)
        return snr_db

    def snr_sd_db(self, x_m: Floats) -> Floats:
        """How far each of `snr_db` may be from the truth. A typed client's is exact."""
        sd_db = np.zeros((len(x_m), len(self.names)))
        for fit, clients in self._by_calibration:
            sd_db[:, list(clients)] = fit.snr_sd_db(x_m, list(clients.values()))
        return sd_db

    @cached_property
    def maps(self) -> list[LevelMap]:
        """The maps of the clients that have one."""
        fits = (fit.clients[n] for fit, clients in self._by_calibration for n in clients.values())
        return [fit.map for fit in fits if fit.map]

    @cached_property
    def without_maps(self) -> Self:
        """The channel by the smooth model alone."""
        smooth = {id(fit): fit.without_maps() for fit, _ in self._by_calibration}
        sources = {
            name: source._replace(calibration=smooth[id(source.calibration)])
            if isinstance(source, CalibratedSource)
            else source
            for name, source in self.sources.items()
        }
        calibration = self.calibration and self.calibration.without_maps()
        return replace(self, sources=sources, calibration=calibration)

    def places_m(self) -> Floats:
        """The rows u and r. A measured curve has no place, and gives NaN."""
        fits = (
            s if isinstance(s, GeometricSource) else s[0].clients[s.client] for s in self._resolved
        )
        return np.array([(fit.u_m, fit.r_m) for fit in fits], float).T

    def corners_m(self, step_m: float) -> list[float]:
        """The typed shadows' edges, and the peaks of lobes that steps of this size could miss."""
        return [x_m for _, curves in self._typed for x_m in curves.corners_m(step_m).tolist()]

    def only(self, names: Iterable[str]) -> Self:
        """The channel of these clients alone."""
        return replace(self, sources={name: self.sources[name] for name in names})

    def draw(self, rng: np.random.Generator) -> Self:
        """A random channel, drawn from the calibration's uncertainty."""
        return replace(self, calibration=self.calibration and self.calibration.draw(rng))

    @cached_property
    def _resolved(self) -> list[GeometricSource | CalibratedSource]:
        fitted = self.calibration or Calibration(model="friis", clients={})
        return [self.sources[name] or CalibratedSource(fitted, name) for name in self.names]

    @cached_property
    def _typed(self) -> list[tuple[list[int], TypedCurves]]:
        """The typed clients' columns and curves, if there are any."""
        typed = {i: s for i, s in enumerate(self._resolved) if isinstance(s, GeometricSource)}
        return [(list(typed), TypedCurves(list(typed.values())))] if typed else []

    @cached_property
    def _by_calibration(self) -> list[tuple[Calibration, dict[int, str]]]:
        """Each calibration, with its clients' columns here and their names there."""
        saved: dict[int, tuple[Calibration, dict[int, str]]] = {}
        for column, source in enumerate(self._resolved):
            if isinstance(source, CalibratedSource):
                fit = source.calibration
                saved.setdefault(id(fit), (fit, {}))[1][column] = source.client
        return list(saved.values())

    @cached_property
    def _curves(self) -> list[tuple[list[int], Callable[[Floats], Floats]]]:
        """The typed clients are evaluated together, and so are those of each calibration."""
        curves: list[tuple[list[int], Callable[[Floats], Floats]]] = [*self._typed]
        for fit, clients in self._by_calibration:
            curves.append((list(clients), fit.curve(list(clients.values()), self.bandwidth_hz)))
        return curves
