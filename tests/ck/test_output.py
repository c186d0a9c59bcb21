"""Output that cannot be written, and hints."""

import os
import subprocess

import pytest

from ck import did_you_mean
from support import CK

COMMANDS = [["version"], ["help", "--out=json"], ["ls", "--out=yaml", "os"], ["run", "program:p"]]


@pytest.fixture
def chatty(cli):
    cli.env.pop("PYTHONUNBUFFERED", None)  # what is left in a buffer fails again at exit
    cli.add("program:p", {"run_cmds": {"default": {"run_time": {"argv": ["seq", "50000"]}}}})


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_full_disk_is_an_ordinary_error(cli, chatty, words):
    with open("/dev/full", "w") as full:
        with cli.start(*words, stdout=full) as process:
            error = process.stderr.read()
        assert (process.returncode, error.count("\n")) == (1, 1), error
        assert error.startswith("error: ")
        assert "No space left on device" in error
        assert cli.start(*words, stdout=full, stderr=full).wait() == 1


@pytest.mark.parametrize("words", [*COMMANDS, ["no-such-action"]], ids=" ".join)
def test_a_pipe_with_no_reader_ends_ck_as_sigpipe_would(cli, chatty, words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert cli.start(*words, stdout=pipe, stderr=pipe).wait() == 141


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&-"])
def test_a_closed_stream_is_like_dev_null(cli, closing):
    cli.add("dataset:d")
    for words, status in ((["version"], 0), (["rm", "dataset:d"], 1), (["find", "dataset:x"], 16)):
        argv = ["sh", "-c", f'"$@" {closing}', "sh", *CK, *words]
        done = subprocess.run(argv, env=cli.env, input="", capture_output=True, text=True)
        assert (done.returncode, "AttributeError" in done.stderr) == (status, False), done.stderr


def test_a_hint_never_suggests_the_word_itself():
    assert did_you_mean("data.bin", iter(["data.bin", "data2.bin"])) == ""
    assert did_you_mean("Data.bin", iter(["data.bin"])) == "did you mean data.bin?"


def test_a_listed_dataset_file_that_is_absent_is_no_misspelling(cli):
    cli.add("dataset:d", {"dataset_files": ["data.bin"]})
    command = {"dataset_uoa": "d", "run_time": {"argv": ["true"]}}
    cli.add("program:p", {"run_cmds": {"default": command}})
    error = cli.fails("run", "program:p").stderr
    assert "data.bin is missing\nhint: dataset_files lists it" in error
    error = cli.fails("run", "program:p", "--dataset_file=dta.bin").stderr
    assert "did you mean data.bin?" in error
