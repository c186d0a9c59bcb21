"""Exported tables, as pandas and the csv module read them back."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ck
from ck_experiment.actions.export import Rows, write_csv
from recordings import point, record

TIMES = [0.1 + 0.2, 1e-7 / 3, -2.5]
READERS = {
    "csv": lambda path: pd.read_csv(path, float_precision="round_trip"),
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True, dtype=False),
}


def export(*words):
    return ck.access(["export", "experiment:e", *words])


def cells(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.filterwarnings("ignore:The .float_precision. argument")  # pandas 2 needs it
@pytest.mark.parametrize("suffix", READERS)
def test_pandas_reads_every_repetition_back(tmp_path, suffix):
    text = 'é, "quoted"\nand more'
    failed = point({"flags": "-O3", "tile": 8}, [0.5], error="wrong answer", at=2)
    record("e", point({"flags": "-O2"}, TIMES, measured={"device": text}), failed)
    path = tmp_path / "new" / f"e.{suffix}"
    assert export(f"--file={path}", "--verbatim")["rows"] == 4
    table = READERS[suffix](path)
    assert list(table["execution_time"][:3]) == TIMES
    assert list(table["flags"]) == ["-O2"] * 3 + ["-O3"]
    assert list(table.status) == ["ok"] * 3 + ["failed"]
    assert list(table.repetition[:3]) == [1, 2, 3]
    assert (table.device[0], table.tile[3], table.error[3]) == (text, 8, "wrong answer")
    assert pd.isna(table["execution_time"][3])


def test_formulas_stay_text_and_numbers_stay_numbers():
    params = {"=h": "=1+1", "b": "-O2", "c": " @x", "d": "-1+2", "e": -3, "f": "-1.5", "g": [1]}
    record("e", point(params, [-0.25]))
    (row,) = cells(export()["text"])
    expected = ["'=1+1", "'-O2", "' @x", "'-1+2", "-3", "-1.5", "[1]", "-0.25"]
    assert [row[name] for name in ("'=h", *"bcdefg", "execution_time")] == expected


@given(st.text("=+-@'\t\r\n ,\"1a"))
def test_one_apostrophe_off_gives_any_text_back(text):
    file = io.StringIO(newline="")
    write_csv(Rows([point({"x": text})], io.BytesIO()), file, verbatim=False)
    cell = cells(file.getvalue())[0]["x"]
    assert cell.removeprefix("'") == text
    assert not cell.lstrip().startswith(("=", "+", "@", "-a"))


def test_colliding_names_lose_nothing():
    params = {"time": 1, "params.time": 2, "size": 3}
    record("e", point(params, [1], measured={"size": 4, "error": 5}))
    (row,) = cells(export()["text"])
    names = ["params.params.time", "params.time", "size", "characteristics.size"]
    assert [row[name] for name in (*names, "characteristics.error")] == list("12345")
    assert (row["time"], row["error"]) == ("2026-01-01T00:00:00Z", "")


def test_printed_table_is_all_that_reaches_stdout(cli):
    record("e", point({"flags": "-O2"}, [1, 2]), point({"flags": "-O3"}, [3]))
    done = cli.ok("export", "experiment:e", "--where.flags=-O2")
    assert [row["execution_time"] for row in cells(done.stdout)] == ["1", "2"]
    assert "--verbatim" in done.stderr


def test_failed_export_leaves_the_old_file(tmp_path):
    record("e", point({"tile": 8}, [1]))
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "e.csv").write_text("precious")
    assert "did you mean tile?" in export(f"--file={folder}/e.csv", "--where.til=8")["error"]
    assert "--format" in export(f"--file={folder}/e.xlsx")["error"]
    assert "not an ordinary file" in export(f"--file={folder}", "--format=csv")["error"]
    assert [path.read_text() for path in folder.iterdir()] == ["precious"]
