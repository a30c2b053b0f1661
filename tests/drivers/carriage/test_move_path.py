"""The path of a move, against a motor that is stepped through time, and the mock's firmware."""

from threading import Event

import numpy as np
import pytest

from pinchlab.drivers.carriage import move_path
from pinchlab.drivers.carriage.move_path import MovePath
from tests.drivers.carriage.virtual import Once, VirtualRig


def stepped_motor(distance_m, speed, acceleration):
    """Times and positions, from the speed that each of many small steps allows."""
    x_m = distance_m * (1 - np.cos(np.linspace(0, np.pi, 20_001))) / 2
    speeds = np.minimum(speed, np.sqrt(2 * acceleration * np.minimum(x_m, distance_m - x_m)))
    return np.append(0, np.cumsum(2 * np.diff(x_m) / (speeds[1:] + speeds[:-1]))), x_m


@pytest.mark.parametrize(
    ("distance_m", "clock_error", "within_m"),
    [(1.0, 1.005, 3e-5), (0.05, 0.995, 3e-5), (0.015, 1, 1.5e-4)],
)
def test_late_and_damaged_reports_do_not_bend_the_path(distance_m, clock_error, within_m):
    rng = np.random.default_rng(5)
    true_s, true_m = stepped_motor(distance_m, 0.1, 0.5)
    true_s = 100.03 + true_s * clock_error
    path = MovePath(2.0, 2.0 - distance_m, 0.1)
    path.begin(0.1, 0.5)
    from_s, parts = 99.7, []
    for number, asked_s in enumerate(np.arange(100, true_s[-1], path.pause_s)):
        late_s = rng.exponential(1e-4) + (rng.random() < 0.4) * rng.exponential(5e-3)
        covered_m = round(np.interp(asked_s + late_s, true_s, true_m) * 80_000) / 80_000
        path.note(asked_s, distance_m * rng.random() if number % 15 == 7 else covered_m)
        if path.known_until_s > from_s + 0.2:
            parts.append(path.between(from_s, path.known_until_s))
            from_s = path.known_until_s
    path.end()
    t_s, x_m = np.concatenate([*parts, path.between(from_s, true_s[-1] + 0.3)], axis=1)
    at_s = np.linspace(t_s[0], t_s[-1], 5000)
    expected_m = 2.0 - np.interp(at_s, true_s, true_m)
    assert np.interp(at_s, t_s, x_m) == pytest.approx(expected_m, abs=within_m)
    assert np.all(np.diff(x_m) <= 1e-12)
    assert (x_m[0], x_m[-1]) == (2.0, 2.0 - distance_m)
    assert len(parts) >= 8 * distance_m / 0.2


@pytest.mark.parametrize("keys", [{}, {"firmware": "grblhal"}, {"firmware": "fluidnc"}])
def test_grbls_own_speed_and_acceleration_apply(monkeypatch, keys):
    rig = VirtualRig(monkeypatch, grbl_settings={110: 3000, 120: 60}, **keys)
    monkeypatch.setattr(move_path, "time", rig)
    truth, sleep = [], rig.sleep

    def sleep_and_look(seconds):
        sleep(seconds)
        truth.append((rig.monotonic(), rig.rail.carriage_mm / 1000))

    with rig.open(speed_m_per_s=0.2, acceleration_m_per_s2=2) as carriage:
        carriage.home()
        rig.sleep = sleep_and_look
        rig.damage_reply = lost_digit = Once(
            lambda line: line.startswith(b"<Run"), lambda line: line.replace(b"-9", b"-"), 30
        )
        path = MovePath(0.0, 0.1, 0.2)
        carriage.glide_to(0.1, Event(), path)
    true_s, true_m = np.transpose(truth)
    assert lost_digit.struck
    assert np.interp(true_s, *path.between(true_s[0], true_s[-1])) == pytest.approx(
        true_m, abs=2e-5
    )
    assert path.pace == pytest.approx(1, abs=1e-3)
