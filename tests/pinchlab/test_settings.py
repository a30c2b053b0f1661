import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import JsonValue

from pinchlab._errors import InputError, RunError
from pinchlab._files import csv_text, unguard_cell, write_atomically
from pinchlab._settings import Document, Name, Positive, Settings, SettingsPath, load_yaml


class Client(Settings):
    name: Name
    r_m: Positive = 1.0


class Example(Document):
    carrier_hz: float = 1.0
    count: int = 1
    span_m: tuple[float, float] = (0.0, 1.0)
    file: SettingsPath | None = None
    clients: tuple[Client, ...] = ()
    compute_s: float = 0.0
    options: JsonValue = None
    grid: JsonValue = None


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        path = tmp_path / "example.yaml"
        path.write_bytes(text.encode())
        return load_yaml(path, Example, overrides)

    return load


def test_numbers_and_names_mean_what_was_typed(load):
    example = load("carrier_hz: 28e9\ncount: 010\nclients: [{name: 007}, {name: no}, {name: 3}]")
    assert (example.carrier_hz, example.count) == (28e9, 10)
    assert [client.name for client in example.clients] == ["007", "no", "3"]


def test_a_bare_yes_or_no_is_a_switch_in_options_and_only_there(load):
    text = "options: {bias: no, on: [Yes, {deep: OFF}], quoted: 'no', word: none}\n"
    example = load(text + "grid: {model.options.bias: [on, no], name: no}", "options.set=off")
    switches = {"bias": False, "on": [True, {"deep": False}], "set": False}
    assert example.options == switches | {"quoted": "no", "word": "none"}
    assert example.grid == {"model.options.bias": [True, False], "name": "no"}


def test_windows_files_and_relative_paths(load, tmp_path):
    assert load("\ufeffcount: 2\r\nfile: a/b.csv\r\n").file == tmp_path / "a" / "b.csv"


BOMB = "a0: &a0 [1,1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"a{i}: &a{i} [{','.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("count: 1\ncount: 2", "line 2: the key 'count' appears twice"),
        ("count: 1\ncarier_hz: 2", "line 2: carier_hz: unknown key; did you mean carrier_hz"),
        ("span: 2", "did you mean span_m"),
        ("compression: 2", "unknown key; the keys here are"),
        ("carrier_hz: .nan", "line 1: carrier_hz: should be a finite number"),
        ("carrier_hz: true", "not true or false"),
        ("span_m: [0, true]", "not true or false"),
        ("carrier_hz: 1,5", "decimal point"),
        ("clients:\n - name: a\n - name: b\n   r_m: 0", "line 4: clients.1.r_m: should be greater"),
        ("clients:\n - r_m: 2", "line 2: clients.0.name: required"),
        ("format_version: 3\nnew_key: 1", "newer than this pinchlab"),
        ("count: [1\nfile: x", "line 2"),
        ("count:\xa01\nfile: x", "non-breaking spaces"),
        ("- 1", "expected lines of"),
        ("count: !!python/object/apply:os.getpid []", "line 1"),
        ("count: " + "[" * 500, "nested more than 32"),
        pytest.param(BOMB, "limit of 1,000,000 values", id="aliases"),
        pytest.param("#" * 5 * 2**20, "limit of 4 MiB", id="size"),
    ],
)
def test_errors_name_the_place_and_the_cause(load, text, message):
    with pytest.raises(InputError, match=f"example.yaml.*{message}"):
        load(text)


def test_overrides(load):
    example = load("clients: [{name: a}]", "count=3", "clients.0.r_m=2.5")
    assert (example.count, example.clients[0].r_m) == (3, 2.5)
    with pytest.raises(InputError, match="--set: count: should be a valid integer"):
        load("count: 1", "count=many")
    with pytest.raises(InputError, match="KEY=VALUE"):
        load("", "count")


@given(st.text(st.sampled_from("=+-@'\", a1"), min_size=1))
def test_text_survives_a_csv_and_is_never_a_formula(text):
    [[cell, number]] = csv.reader(io.StringIO(csv_text([[text, -1.5]])))
    assert cell[0] not in "=+-@"
    assert (unguard_cell(cell), number) == (text, "-1.5")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "plan.json"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(RunError, match=r"plan\.json: No space left"):
        write_atomically(path, "new")
    assert {file: file.read_text() for file in Path(tmp_path).iterdir()} == {path: "old"}
