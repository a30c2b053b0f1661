"""The radios behind the wire while the carriage moves, read by plain mixing and averaging."""

import time

import numpy as np
import pytest
import serial
import zmq

from pinchlab.mocks.carriage.device import MockCarriage
from pinchlab.mocks.carriage.settings import MockCarriageSettings
from pinchlab.mocks.physics import World
from pinchlab.mocks.radios import MockRadios, MockReceiver
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import MockSettings

LOUD = {"preset": "lab", "clients": 1, "snr_at_1m_db": 60, "scatter_db": 0}


def scene_of(**keys):
    return Scene(World(MockSettings(**LOUD | keys)), print)


def levels_db(samples, each):
    """The only tone's power in each run of samples, less its mean, which is the radio's gain."""
    runs = samples[: len(samples) // each * each].reshape(-1, each)
    power_db = 10 * np.log10(np.mean(abs(runs) ** 2, axis=1))
    return power_db - power_db.mean()


def stream(scene, path, blocks):
    """Return a radio's samples, and the time of the first, found from the promptest block."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        radios = MockRadios(context, scene, path)
        try:
            socket.subscribe(b"")
            socket.connect(radios.addresses["feed"])
            parts, starts_s = [], []
            while len(parts) < blocks:
                assert socket.poll(60_000)
                parts.append(np.frombuffer(socket.recv(), "<c8"))
                starts_s.append(time.monotonic() - sum(map(len, parts)) / 1e6)
        finally:
            radios.close()
    return np.concatenate(parts), min(starts_s)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "lag_s"), [({"radio_lag_s": 0.07}, 0.07), ({"radio_lag_s": 0}, 0), ({}, None)]
)
def test_each_sample_has_the_level_of_its_own_time_less_the_lag_even_after_a_busy_moment(
    keys, lag_s
):
    scene, began_s, asked = scene_of(**keys), time.monotonic(), []
    lag_s = scene.world.radio_lags_s["feed"] / 50 if lag_s is None else lag_s

    def path(at_s):
        asked.append(at_s[0])
        assert at_s[-1] <= time.monotonic()
        if len(asked) == 50:
            time.sleep(0.15)
        return 1 + (at_s - began_s) % 8

    samples, first_s = stream(scene, path, 130)
    samples, first_s = samples[100_000:], first_s + 0.1
    heard_db = levels_db(samples, 100)
    at_s = first_s + (np.arange(len(heard_db)) + 0.5) * 1e-4
    lags_s = np.arange(-0.002, 0.12, 1e-4)
    errors_db = [
        np.std(heard_db - scene.world.snr_db(1 + (at_s - lag - began_s) % 8)[:, 0])
        for lag in lags_s
    ]
    assert heard_db.std() > 1
    assert min(errors_db) < 0.15
    # A block is never early, and on a busy machine even the promptest is a little late.
    assert -2e-4 < lags_s[np.argmin(errors_db)] - lag_s < 0.01


def test_a_lag_does_not_spoil_a_reading_that_begins_at_rest():
    scene, stopped_s = scene_of(radio_lag_s=0.5), time.monotonic()
    samples, _ = stream(scene, lambda at_s: 1 + np.minimum(at_s - stopped_s, 0), 10)
    assert np.ptp(levels_db(samples, 1000)) < 0.1


@pytest.mark.parametrize("mm_a_block", [4.096, 1.024])
def test_scatter_on_the_move_is_white_and_of_the_stated_size_in_each_millimetre(mm_a_block):
    far = [{"name": "a", "u_m": 0, "r_m": 1000, "snr_at_1m_db": 120}]
    flat = {"preset": "default", "clients": far, "loss_db_per_m": 0, "reflection_db": None}
    receiver = MockReceiver(scene_of(**flat, scatter_db=0.5), "feed")
    edges = np.arange(round(600 / mm_a_block))[:, None] + np.linspace(0, 1, 33)
    samples = np.concatenate([receiver.block(x_m) for x_m in 1e-4 + edges * mm_a_block / 1000])
    heard_db = levels_db(samples, round(4096 / mm_a_block))
    assert heard_db.std() == pytest.approx(0.5, rel=0.15)
    assert abs(np.corrcoef(heard_db[1:], heard_db[:-1])[0, 1]) < 0.2


def test_the_crests_of_the_lab_do_not_clip():
    scene = scene_of(snr_at_1m_db=70)
    x_m = np.linspace(0, 10, 50_000)
    crest_m = x_m[scene.world.snr_db(x_m).argmax()]
    assert 0.1 < abs(MockReceiver(scene, "feed").block(crest_m).view("f4")).max() < 0.9


@pytest.mark.slow
def test_the_carriage_remembers_its_path_though_nobody_asked_during_the_move():
    keys = {"firmware": "zaber", "transport": "socket", "time_scale": 5, "backlash_m": 0}
    keys |= {"start_m": 0.12, "zaber_settings": {"maxspeed": 163_840}}
    with MockCarriage(MockCarriageSettings(**keys), 1.0, 0) as carriage:
        began_s = time.monotonic()
        with serial.serial_for_url(carriage.driver_settings()["port"], timeout=60) as port:
            port.write(b"/1 home\n")
            port.readline()
            time.sleep(0.4)
        at_s = np.arange(began_s, time.monotonic(), 1e-4)
        x_m = carriage.past_positions_m(at_s)
    # At 0.5 m/s² it reaches 0.1 m/s after 0.2 s and 10 mm, and takes 0.5 s more to reach 60 mm.
    since_s = 5 * (at_s - np.interp(-0.06, -x_m, at_s)) + 0.7
    gone_m = np.where(since_s < 0.2, 0.25 * np.maximum(since_s, 0) ** 2, 0.1 * since_s - 0.01)
    assert abs(0.12 - gone_m - x_m)[since_s < 1].max() < 1e-5
