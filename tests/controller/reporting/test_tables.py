import csv

from pinchlab.controller.records.run import load_run
from pinchlab.controller.reporting.tables import write_tables
from tests.controller.reporting.runs import Script


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_tables_hold_the_counted_events_and_no_formula(tmp_path):
    script = Script(tmp_path).ready().round(["=1+1"]).test(0.25, loss=2.0)
    checkpoint = script.writer.log.seq
    script.round(["$x_{$"]).test(0.9).emit("resume", from_seq=checkpoint)
    script.round(["<script>"]).round(["=1+1", "$x_{$"], dropped=["=1+1"]).test(
        0.5, rho=float("nan")
    )
    write_tables(load_run(script.end()))

    rounds = rows(tmp_path / "rounds.csv")
    assert [row["straggler"] for row in rounds] == ["'=1+1", "<script>", ""]
    assert [row["clients_dropped"] for row in rounds] == ["0", "0", "1"]
    assert float(rounds[0]["predicted_s"]) == script.latency_s["=1+1"]
    tests = [(r["accuracy"], r["loss"], r["rho"]) for r in rows(tmp_path / "accuracy.csv")]
    assert tests == [("0.25", "2.0", ""), ("0.5", "", "")]


def test_a_run_without_training_gets_headers(tmp_path):
    write_tables(load_run(Script(tmp_path).end("failed", "no port")))
    assert (tmp_path / "accuracy.csv").read_text() == "step,t_s,train_s,accuracy\n"
    assert rows(tmp_path / "rounds.csv") == []
