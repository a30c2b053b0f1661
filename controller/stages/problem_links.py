"""The SNR curves of a problem file's clients: calibrated, typed, or from a link budget."""

from collections.abc import Callable, Sequence

import numpy as np

from pinchlab._arrays import Floats, Intervals
from pinchlab._errors import InputError
from pinchlab.calibration.result import Calibration
from pinchlab.controller.optimizer.latency import budget_snr_at_1m_db, guided_snr
from pinchlab.controller.settings.problem import Link, ProblemClient, ProblemSettings

OUT_OF_REACH_DB = -60.0
_THERMAL_NOISE_DBM_PER_HZ = -174.0
_NARROW = 0.002
_NAMES_SHOWN = 8


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


class Links:
    """`kept` holds the indices of the clients that can be heard from somewhere allowed."""

    def __init__(
        self,
        settings: ProblemSettings,
        clients: Sequence[ProblemClient],
        calibration: Calibration | None,
        bandwidth_hz: float,
        allowed: Intervals,
    ) -> None:
        self.notes: list[str] = []
        self._names = [client.name for client in clients]
        self._settings, self._bandwidth_hz = settings, bandwidth_hz
        self._calibration = _as_snr(calibration, settings.link, bandwidth_hz)
        self._fits = self._calibration.clients if self._calibration else {}
        geometries = [self._geometry(index, client) for index, client in enumerate(clients)]
        self.u_m, self._r_m, self._level_db = np.array(geometries, float).T
        self.kept = list(range(len(clients)))

        silent = {n for n, f in self._fits.items() if f.verdict == "no_signal" or not f.predicts}
        self._leave_out(
            [i for i in self.kept if self._names[i] in silent], "no_signal in the sweep"
        )
        self._leave_out(
            [
                i
                for i, db in zip(self.kept, self._best_db(allowed), strict=True)
                if db < OUT_OF_REACH_DB
            ],
            f"out of reach, with an SNR under {OUT_OF_REACH_DB:g} dB wherever the antenna may go "
            "(see u_m, r_m and snr_at_1m_db)",
        )
        if self._calibration:
            self._note_sources(self._calibration, clients, allowed)

    def snr_db(self, rng: np.random.Generator | None = None) -> Callable[[Floats], Floats]:
        """The kept clients' curves; with `rng`, one draw from the calibration's uncertainty."""
        kept = np.array(self.kept)
        fitted = np.array([self._names[i] in self._fits for i in kept])
        own = kept[~fitted]
        loss = self._settings.waveguide.loss_db_per_m
        typed = guided_snr(self.u_m[own], self._r_m[own], self._level_db[own], loss)
        if self._calibration is None or not fitted.any():
            return typed
        calibration = self._calibration.draw(rng) if rng else self._calibration
        measured = calibration.curve([self._names[i] for i in kept[fitted]], self._bandwidth_hz)

        def both(x_m: Floats) -> Floats:
            snr_db = np.empty((len(x_m), len(kept)))
            snr_db[:, fitted], snr_db[:, ~fitted] = measured(x_m), typed(x_m)
            return snr_db

        return both

    def narrow_peaks_m(self, length_m: float) -> list[float]:
        """A client close to the guide has a peak that a grid could step over."""
        return [self.u_m[i] for i in self.kept if self._r_m[i] < _NARROW * length_m]

    def _geometry(self, index: int, client: ProblemClient) -> tuple[float | None, ...]:
        if fit := self._fits.get(client.name):
            return (fit.u_m, fit.r_m, None) if fit.has_geometry else (None, None, None)
        link, level_db = self._settings.link, client.snr_at_1m_db
        power_dbm = link.power_dbm if client.power_dbm is None else client.power_dbm
        if level_db is None and link.carrier_hz and power_dbm is not None:
            noise = link.noise_dbm_per_hz
            noise = _THERMAL_NOISE_DBM_PER_HZ if noise is None else noise
            level_db = budget_snr_at_1m_db(link.carrier_hz, power_dbm, noise, self._bandwidth_hz)
        geometry = {"u_m": client.u_m, "r_m": client.r_m, "snr_at_1m_db": level_db}
        if key := next((key for key, value in geometry.items() if value is None), None):
            hint = ""
            if self._calibration:
                hint = f", and the calibration has only {listed(list(self._fits))}"
            elif key == "snr_at_1m_db":
                hint = "; or give a link budget, with link.carrier_hz and power_dbm"
            raise InputError(
                f"clients.{index}.{key}: required for {client.name}, but missing{hint}"
            )
        return tuple(geometry.values())

    def _best_db(self, allowed: Intervals) -> Floats:
        x_m = np.concatenate(
            [np.linspace(low, high, 2 + 200 // len(allowed)) for low, high in allowed]
        )
        peaks_m = np.array(self.narrow_peaks_m(allowed[-1][1]))
        ends = np.array(allowed)
        inside = ((peaks_m[:, None] > ends[:, 0]) & (peaks_m[:, None] < ends[:, 1])).any(1)
        x_m = np.append(x_m, peaks_m[inside])
        curves = self.snr_db()
        parts = [curves(part).max(0) for part in np.array_split(x_m, 1 + len(x_m) // 256)]
        best_db: Floats = np.max(parts, axis=0)
        return best_db

    def _leave_out(self, indices: list[int], cause: str) -> None:
        if not indices:
            return
        names = listed([self._names[index] for index in indices])
        key = f"clients.{indices[0]}" if self._settings.clients else "clients"
        if len(indices) == len(self.kept):
            raise InputError(f"{key}: {names}: {cause}. No client is left.")
        if not self._settings.skip_no_signal:
            raise InputError(f"{key}: {names}: {cause}. To plan without, set skip_no_signal=true.")
        self.kept = sorted(set(self.kept) - set(indices))
        self.notes.append(f"Left out {names}: {cause}.")

    def _note_sources(
        self, calibration: Calibration, clients: Sequence[ProblemClient], allowed: Intervals
    ) -> None:
        used = [clients[index] for index in self.kept]
        fitted = [client for client in used if client.name in self._fits]
        groups = {
            "The calibration replaces the typed links of {}.": [
                c.name for c in fitted if (c.u_m, c.r_m, c.snr_at_1m_db, c.power_dbm) != (None,) * 4
            ],
            "The calibration lacks {}, whose typed links are used.": [
                c.name for c in used if c.name not in self._fits
            ],
            "The problem does not list {}, so they are left out.": sorted(
                self._fits.keys() - self._names
            ),
            "The fits of {} are poorly determined or do not match the model.": [
                c.name for c in fitted if self._fits[c.name].verdict != "ok"
            ],
        }
        self.notes += [text.format(listed(names)) for text, names in groups.items() if names]
        if calibration.swept_m:
            low, high = calibration.swept_m
            if max(low - allowed[0][0], allowed[-1][1] - high) > 0.1 * (high - low):
                self.notes.append(
                    f"The sweep covered only {low:g} to {high:g} m; beyond it the SNR is a guess."
                )


def _as_snr(calibration: Calibration | None, link: Link, bandwidth_hz: float) -> Calibration | None:
    if calibration is None or calibration.level == "snr":
        if link.noise_db is not None:
            raise InputError("link.noise_db: is only for a calibration of levels, not of SNRs")
        return calibration
    noise_db = link.noise_db
    if noise_db is None and calibration.level == "dbm" and link.noise_dbm_per_hz is not None:
        noise_db = link.noise_dbm_per_hz + 10 * np.log10(bandwidth_hz)
    if noise_db is None:
        scale = "dBm" if calibration.level == "dbm" else "relative dB"
        raise InputError(
            f"link.noise_db: the calibration holds levels in {scale}, not SNRs, so it needs a "
            f"noise reference. Give the noise power in the link's bandwidth, in {scale}: "
            "for example, --set link.noise_db=-90"
        )
    return calibration.with_noise(noise_db, bandwidth_hz)
