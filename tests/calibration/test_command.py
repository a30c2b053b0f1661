import csv
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from pinchlab._errors import InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.cli.calibrate import commands
from pinchlab.controller.reporting.figures.calibration import draw_calibration
from pinchlab.controller.reporting.figures.style import inline_svg
from tests.calibration.synthetic import Truth, stops, sweep_of
from tests.support import public_data, run_cli, run_json


def measured(clients):
    rng = np.random.default_rng(0)
    truth, x = Truth.drawn(rng, clients), stops(rng, 20)
    return truth, sweep_of(x, truth.snr_db(x) + rng.normal(0, 0.2, (20, clients)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = measured(4)[1].readings()
    write_sweep("one.csv", Sweep.of(row for row in rows if row.client < "c2"))
    write_sweep("two.csv", Sweep.of(row for row in rows if row.client >= "c2"))
    uploads = [f"c0,1e6,{0.01 + 1 / 0.6 / np.log2(1 + 10**n):.5f},{10 * n}\n" for n in range(4)]
    (tmp_path / "timings.csv").write_text("client,bits,upload_s,snr_db\n" + "".join(uploads))
    return tmp_path


def invoke(line):
    return CliRunner().invoke(commands, line.split(), catch_exceptions=False)


@pytest.mark.slow
def test_sweeps_and_timings_become_json_a_file_and_a_plot(folder):
    line = "one.csv two.csv --timings timings.csv --bandwidth-hz 1e6 --out c.json --plot fit.png"
    result, truth = run_json("calibrate", *line.split(), cwd=folder), measured(4)[0]
    assert (result["model"], result["exponent"]) == ("guided", 2)
    assert result["loss_db_per_m"] == pytest.approx(0.5, abs=0.05)
    assert list(result["clients"]) == truth.names
    for client, u_m in zip(result["clients"].values(), truth.u_m, strict=True):
        assert {"r_m", "snr_at_1m_db", "r_sd_m", "rms_db"} <= client.keys()
        assert (client["u_m"], client["verdict"]) == (pytest.approx(u_m, abs=0.2), "ok")
    assert result["latency"]["efficiency"] == pytest.approx(0.6, rel=0.01)
    assert Calibration.load("c.json").model_dump(mode="json") == result
    assert (folder / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_person_sees_the_comparison_the_verdicts_and_the_link(folder):
    write_sweep("deaf.csv", Sweep.of(Reading(x, "[red]", -25, None, "no_signal") for x in range(9)))
    text = invoke("one.csv deaf.csv").stdout
    assert "held-out error" in text
    assert "[red]: a signal was read at 0 positions" in text
    assert "efficiency: 0.600" in invoke("--timings timings.csv --bandwidth-hz 1e6").stdout


@pytest.mark.slow
def test_a_bad_file_exits_2_with_its_line_and_column(folder):
    (folder / "bad.csv").write_text("x_m,snr_db\n1,2\n2,oops\n")
    done = run_cli("calibrate", "bad.csv", "--json", status=2, cwd=folder)
    assert "bad.csv, line 3, column snr_db" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--json", "name a sweep"),
        ("missing.csv", "missing.csv: No such file"),
        ("one.csv --out one.csv", "name another file"),
        ("one.csv --out .", "is a folder"),
        ("one.csv --plot fit.doc", "must end in"),
        ("one.csv --timings timings.csv", "go together"),
        ("one.csv --timings timings.csv --bandwidth-hz nan", "from 1 to"),
        ("one.csv --column x_m", "KEY=HEADING"),
        ("one.csv --column place=x_m", "unknown key"),
        ("one.csv --level dbm", "contradicts"),
    ],
)
def test_bad_options_are_refused(folder, line, message):
    with pytest.raises(InputError, match=message):
        invoke(line)


@pytest.mark.slow
def test_the_drone_measurements_give_their_published_exponent(tmp_path):
    with public_data("uav_60ghz_best_beam.csv").open() as file:
        rows = [f"{row['distance']},-{row['path_loss']}\n" for row in csv.DictReader(file)]
    (tmp_path / "sweep.csv").write_text("x_m,snr_db\n" + "".join(rows))
    (tmp_path / "survey.csv").write_text("client,u_m,r_m\ndrone,0,0.001\n")
    line = "calibrate sweep.csv --geometry survey.csv --model log_distance --loss linear"
    result = run_json(*line.split(), cwd=tmp_path)
    (client,) = result["clients"].values()
    assert round(result["exponent"], 3) == 2.329
    assert (round(client["snr_at_1m_db"], 2), round(client["rms_db"], 3)) == (-67.03, 1.876)


@pytest.mark.slow
@pytest.mark.parametrize(("clients", "model"), [(1, "measured"), (100, "guided")])
def test_the_figure_keeps_names_as_text_and_its_legend_short(clients, model):
    sweep = measured(clients)[1]
    sweep = replace(sweep, client=np.char.add("$\\bad{", np.char.add(sweep.client, "$")))
    fit = fit_channel(sweep, model=model)
    figure = draw_calibration(fit, sweep)
    assert len(figure.axes) == (3 if model == "guided" else 2)
    assert len(figure.axes[0].get_legend().get_texts()) == min(clients, 12)
    assert "$\\bad{c" in inline_svg(figure, "fit")
    assert len(draw_calibration(fit, None).axes) == len(figure.axes) - 1
