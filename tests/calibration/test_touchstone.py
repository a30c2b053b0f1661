import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import skrf
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import pinchlab
from pinchlab._errors import InputError
from pinchlab.calibration.files import measurements
from pinchlab.controller.cli.calibrate import commands
from tests.calibration.reading import read_files

# |S21| is 0.1, 0.2 and 0.4, so its mean power is 0.07. S12 is 0.01.
ROWS = "59 .5 0 .1 0 .01 0 .3 0\n60 .5 0 0 .2 .01 0 .3 0\n61 .5 0 -.4 0 .01 0 .3 0\n"
CLEAN = "# GHz S RI R 50\n" + ROWS
S21 = [0.1, 0.2j, -0.4]
MEAN_DB = 10 * np.log10(0.07)
VERSION_2 = (
    "[Version] 2.0\n# GHz S RI R 50\n[Number of Ports] 2\n[Two-Port Data Order] 12_21\n"
    "[Number of Frequencies] 3\n[Network Data]\n"
    "59 .5 0 .01 0 .1 0 .3 0\n60 .5 0 .01 0 0 .2 .3 0\n61 .5 0 .01 0 -.4 0 .3 0\n[End]\n"
)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, text=CLEAN):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def stops(measured):
    return [(row.x_m, row.client) for row in measured.sweep.readings()]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("s2p", CLEAN),
        ("S2P", "\ufeff" + CLEAN.lower().replace("\n", "\r\n")),
        ("s2p", CLEAN.replace("\n", "\r").replace(" ", "\t")),
        ("s2p", ("! 23 °C, Gerät 2\n" + CLEAN.replace("\n", " ! ok\n\n")).encode("latin-1")),
        ("s2p", CLEAN + "59 1.5 .3 40 .2\n61 1.6 .3 45 .2\n"),
        ("s2p", CLEAN.replace(" .01", "\n .01")),
        (
            "s2p",
            "# MHz S MA\n59e3 1 0 .1 0 0 0 0 0\n6e4 1 0 .2 90 0 0 0 0\n61e3 1 0 .4 180 0 0 0 0",
        ),
        ("s2p", CLEAN.encode("utf-16")),
        ("ts", VERSION_2),
    ],
)
def test_every_form_gives_the_same_trace_and_its_mean_power(suffix, text):
    measured = read_files([save(f"a_125mm.{suffix}", text)])
    assert (stops(measured), measured.sweep.level) == ([(0.125, "a")], "relative")
    assert measured.sweep.snr_db == pytest.approx([MEAN_DB])
    assert measured.traces.frequency_hz.tolist() == [59e9, 60e9, 61e9]
    assert measured.traces.transmission[0] == pytest.approx(S21)
    assert (measured.traces.has_phase, measured.frequency_hz) == (True, None)


@pytest.mark.parametrize(("triangle", "value"), [("Lower", 0.123), ("Upper", 0.456)])
def test_a_triangular_matrix_gives_its_one_transmission(triangle, value):
    top = VERSION_2.partition("59 ")[0].replace("12_21", f"21_12\n[Matrix Format] {triangle}")
    text = top + "".join(f"{ghz} .5 0 {value} 0 .3 0\n" for ghz in (59, 60, 61))
    assert read_files([save("1m.ts", text)]).traces.transmission.tolist() == [[value] * 3]


def test_a_frequency_or_another_parameter_can_be_chosen():
    paths = [save("a_1m.s2p")]
    exact, near = (read_files(paths, frequency_hz=hertz) for hertz in (60e9, 60.9e9))
    assert (exact.sweep.snr_db, exact.sweep.notes) == (pytest.approx([-13.9794]), ())
    assert (near.sweep.snr_db, near.frequency_hz) == (pytest.approx([-7.9588]), 61e9)
    assert "at 61 GHz, the nearest measured to 60.9 GHz" in near.sweep.notes[0]
    assert read_files(paths, parameter="s12").sweep.snr_db == pytest.approx([-40])
    for hertz in (60, 61.1e9, np.nan):
        with pytest.raises(InputError, match="outside the file's band, 59 GHz to 61 GHz"):
            read_files(paths, frequency_hz=hertz)
    with pytest.raises(InputError, match="expected S21"):
        read_files(paths, parameter="21")


def test_a_finely_swept_segment_counts_no_more():
    hertz = np.r_[np.linspace(1, 2, 11)[:-1], np.linspace(2, 3, 401)]
    rows = "".join(f"{f} 0 0 {np.sqrt(f)} 0 0 0 0 0\n" for f in hertz)
    sweep = read_files([save("1m.s2p", "# GHz S RI R 50\n" + rows)]).sweep
    assert sweep.snr_db == pytest.approx([10 * np.log10(2)], abs=0.15)
    assert "1 GHz to 3 GHz, more than an octave" in sweep.notes[0]


def test_each_port_can_be_a_receiver():
    paths = [save("rig_1m.s3p", "# GHz S MA R 50\n60 1 0 .5 0 .5 0\n.1 0 1 0 1 0\n.01 0 1 0 1 0\n")]
    assert "pass --parameter S21,S31" in read_files(paths).sweep.notes[0]
    measured = read_files(paths, parameter="S21,S31")
    assert stops(measured) == [(1, "rig_S21"), (1, "rig_S31")]
    assert measured.sweep.snr_db == pytest.approx([-20, -40])


def test_other_bands_compare_only_at_a_shared_frequency():
    paths = [save("a_1m.s2p"), save("a_2m.s2p", CLEAN.rpartition("61 ")[0])]
    with pytest.raises(InputError, match=r"a_2m.s2p covers 59 GHz to 60 GHz, but a_1m.s2p covers"):
        read_files(paths)
    measured = read_files(paths, frequency_hz=59e9)
    assert (measured.sweep.snr_db, measured.traces) == (pytest.approx([-20, -20]), None)


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("s1p", "# GHz S RI R 50\n60 .5 0\n", "only S11: a reflection"),
        ("s2p", "# GHz S RI R 50\n60 .5 0 0 0 .1 0 0 0\n", "S21 is zero.*--parameter S12"),
        ("s2p", "# GHz S DB R 50\n60 -9 0 -200 45 -200 45 -200 45\n", "S21 is zero.*only S11"),
        (
            "s2p",
            "# GHz S RI R 50\n59 .5 0\n60 .5 0\n61 .5 0\n",
            "line 2: 3 numbers, where a 2-port",
        ),
        ("s2p", "# GHz S RI R 50\n59 .5 0\n", "line 2: 3 numbers"),
        ("s1p", CLEAN, "line 2: 9 numbers, where a 1-port"),
        ("s4p", CLEAN, "do not fit 4 ports"),
        ("s2p", CLEAN[:-8], "line 4: 6 numbers.*cut short"),
        ("s2p", CLEAN.replace(".", "0,"), "line 2: expected numbers with decimal points"),
        ("s2p", CLEAN + ROWS, "frequencies fall"),
        ("s2p", CLEAN.replace("-.4", "nan"), "61 GHz has no usable value"),
        ("s2p", CLEAN.replace("RI", "DB").replace("-.4", "9e9"), "61 GHz has no usable value"),
        ("s2p", CLEAN.replace("61 ", "61e9 "), "check its unit"),
        ("s2p", CLEAN.replace("GHz", "THz"), "illegal frequency_unit"),
        ("s2p", ROWS, "no # line gives the units"),
        ("s2p", "", "is empty"),
        ("s2p", "# GHz S RI R 50\n", "holds no frequencies"),
        ("s9999p", CLEAN, "ports, from 1 to 32"),
        ("ts", CLEAN, "must state its number of ports"),
        ("ts", VERSION_2.replace("Frequencies] 3", "Frequencies] 4"), "states 4 frequencies"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(suffix, text, message):
    with pytest.raises(InputError, match=f"a_1m.{suffix}.*{message}"):
        read_files([save(f"a_1m.{suffix}", text)])


class Toucher:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_file_is_never_unpickled():
    # Protocol 0 is text, and unpickling stops before the Touchstone lines that follow it.
    path = save("a_1m.s2p", pickle.dumps(Toucher(), 0) + b"\n" + CLEAN.encode())
    with pytest.raises(InputError, match="line 1: expected numbers"):
        read_files([path])
    assert not Path("unpickled").exists()
    pickle.loads(path.read_bytes())
    assert Path("unpickled").exists()


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.booleans(), st.integers(0, 220), st.integers(0, 9), st.text("!#[]\n .-e19x", max_size=4))
def test_damage_gives_a_level_or_a_message(tmp_path_factory, newer, at, cut, damage):
    text = VERSION_2 if newer else CLEAN
    at %= len(text)
    path = save(tmp_path_factory.getbasetemp() / "1m.s2p", text[:at] + damage + text[at + cut :])
    try:
        assert np.isfinite(read_files([path]).sweep.snr_db).all()
    except InputError as error:
        assert str(error).startswith(str(path))


SAMPLES = sorted(Path(skrf.__file__).parent.glob("data/*.s?p"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_scikit_rfs_samples_load_or_hold_no_transmission(sample):
    index = [save("index.csv", f'file,x_m\n"{sample}",1\n')]
    (network := skrf.Network()).read_touchstone(str(sample))
    parameter, values = "S21", network.s[:, min(1, network.nports - 1), 0]
    if network.nports == 1 or not values.any():
        with pytest.raises(InputError, match="a reflection"):
            read_files(index)
        parameter, values = "S11", network.s[:, 0, 0]
    measured = read_files(index, parameter=parameter)
    assert measured.traces.transmission[0] == pytest.approx(values)
    assert measured.sweep.snr_db[0] == pytest.approx(10 * np.log10(np.mean(abs(values) ** 2)), 1e-4)


def test_a_folder_gives_its_touchstone_files_once():
    for name in ("lab/a/1m.s2p", "lab/b/2m.S2P", "lab/a/._1m.s2p", "lab/log.csv", "lab/photo.png"):
        save(name)
    measured = read_files([Path("lab"), Path("lab/a/1m.s2p")])
    assert stops(measured) == [(1, "a"), (2, "b")]
    assert "and not log.csv" in measured.sweep.notes[0]
    Path("empty").mkdir()
    with pytest.raises(InputError, match="empty: the folder holds no"):
        read_files([Path("empty")])


def test_an_index_outranks_names_and_leaves_out_what_it_does_not_list():
    for name in ("lab/raw/a_9m.s2p", "lab/raw/t2.s2p", "lab/raw/thru.s2p"):
        save(name)
    text = (
        "Log\nFile name;Position (cm);Receiver;Temp\nraw\\a_9m.s2p;12,5;007;21\nraw/t2.s2p;25;b;2"
    )
    index = save("lab/index.csv", text)
    assert stops(read_files([index])) == [(0.125, "007"), (0.25, "b")]
    measured = read_files([Path("lab/raw"), index])
    assert stops(measured) == [(0.125, "007"), (0.25, "b")]
    assert "does not list them: thru.s2p" in measured.sweep.notes[0]
    unnamed = read_files([save("lab/horn.csv", "file,x_m\nraw/t2.s2p,1\nraw/thru.s2p,1")])
    assert stops(unnamed) == [(1, "horn")] * 2
    assert "a column client" in unnamed.sweep.notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.s2p,1\nb.s2p,2", "line 3, column file: no such file"),
        ("a.s2p,1\n./a.s2p,2", "line 3, column file: the file is listed twice"),
        ("a.s2p,", "line 2, column x_m: the position is missing"),
        ("index.csv,1", "is an index"),
        ("sweep.csv,1", "has positions of its own"),
    ],
)
def test_a_bad_index_is_refused_with_its_place(rows, message):
    save("a.s2p"), save("sweep.csv", "x_m,snr_db\n1,2")
    with pytest.raises(InputError, match=f"index.csv.*{message}"):
        read_files([save("index.csv", "file,x_m\n" + rows)])


def test_a_sweep_that_names_its_files_is_no_index():
    measured = read_files([save("a.csv", "x_m,file,S21 (dB)\n1,gone.s2p,-20\n")])
    assert (measured.sweep.snr_db.tolist(), measured.traces) == ([-20], None)


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 1), ("MAX_POINTS", 5)])
def test_limits_are_named(monkeypatch, limit, value):
    monkeypatch.setattr(measurements, limit, value)
    with pytest.raises(InputError, match=f"2m.s2p: more than the limit of {value}"):
        read_files([save("1m.s2p"), save("2m.s2p")])


@pytest.mark.slow
def test_a_folder_written_by_scikit_rf_gives_the_guides_loss_and_the_horns():
    horns, rng = {"hornA": (0.6, 0.3), "hornB": (1.4, 0.4)}, np.random.default_rng(0)
    band = skrf.Frequency(57, 63, 41, "GHz")
    for x_mm in range(0, 2001, 100):
        for name, (u_m, r_m) in horns.items():
            level_db = -40 - 1.3e-3 * x_mm - 20 * np.log10(np.hypot(x_mm / 1e3 - u_m, r_m))
            s = np.full((41, 2, 2), 0.1 + 0j)
            s[:, 1, 0] = 10 ** (rng.normal(level_db, 0.1, 41) / 20) * np.exp(1j * band.f / 1e8)
            text = skrf.Network(frequency=band, s=s, name="n").write_touchstone(return_string=True)
            save(f"vna/x={x_mm:04}mm_{name}.s2p", text)
    done = CliRunner().invoke(commands, ["vna", "--json"], catch_exceptions=False)
    result = json.loads(done.stdout)
    assert result["loss_db_per_m"] == pytest.approx(1.3, abs=0.05)
    for name, place in horns.items():
        fitted = result["clients"][name]
        assert (fitted["u_m"], fitted["r_m"]) == pytest.approx(place, abs=0.01)
    at_one = pinchlab.calibrate("vna", model="guided", frequency_hz=60e9)
    assert at_one.loss_db_per_m == pytest.approx(1.3, abs=0.3)
    assert at_one.clients["hornA"].rms_db > 3 * result["clients"]["hornA"]["rms_db"]
    with pytest.raises(InputError, match="name another file"):
        arguments = ["vna", "--out", "vna/x=0000mm_hornA.s2p"]
        CliRunner().invoke(commands, arguments, catch_exceptions=False)
