"""What a run used besides time, and where it ran."""

import json
import os
import shutil

import pytest

from ck import CkError
from ck_platform import Facts
from support import require

EMPTY = "int main(void) { return 0; }"
HUNGRY = "import time; a = b'x' * 200 * 2**20\nwhile time.process_time() < 0.3: pass"


def add_c(cli, source, **more):
    cli.add(
        "program:p", {"source_files": ["p.c"], "compile_flags": ["-O0"], **more}, {"p.c": source}
    )


def used(cli, *words, **options):
    return cli.json("run", *words, **options)["characteristics"]


def test_memory_and_cpu_time_are_the_programs_and_its_childrens_and_not_cks(cli):
    add_c(cli, EMPTY)
    assert 0 < used(cli, "program:p")["peak_memory_mb"] < 5
    found = used(cli, "--", "sh", "-c", '"$0" -c "$1"; sleep 0.3', "$#python#$", HUNGRY)
    assert 200 < found["peak_memory_mb"] < 260
    assert 0.3 <= found["cpu_time"] < found["execution_time"] - 0.2


def test_a_programs_own_value_wins_and_a_check_sees_cks(cli):
    meta = {"run": ["echo", "7"], "metrics": {"peak_memory_mb": r"(\d+)"}}
    cli.add("program:p", {**meta, "checks": [{"metric": "cpu_time", "max": 60}]})
    assert used(cli, "program:p")["peak_memory_mb"] == 7


def test_without_a_compiler_a_run_still_has_its_time(cli, tmp_path):
    (tmp_path / "true").symlink_to(require("true"))
    done = cli.ok(
        "run", "--out=json", "--", "true", env={"PATH": str(tmp_path), "PIP_NO_INDEX": "1"}
    )
    if "Not measuring" in done.stderr:  # else one was detected off the PATH
        assert list(json.loads(done.stdout)["characteristics"]) == ["execution_time"]
    else:
        assert "cpu_time" in done.stdout


def test_cpus_pins_the_run_or_says_why_not(cli):
    cpu = max(os.sched_getaffinity(0))
    status = cli.ok(
        "run", f"--cpus={cpu}", "--", "grep", "allowed_list", "/proc/self/status"
    ).stdout
    assert f"Cpus_allowed_list:\t{cpu}\n" in status or f"Cpus_allowed_list: {cpu}" in status
    assert "cannot pin" in cli.fails("run", f"--cpus={cpu},1023", "--", "true").stderr
    assert "cannot read --cpus" in cli.fails("run", "--cpus=3-1", "--", "true").stderr


def test_big_and_little_name_the_clusters():
    speeds = [1800] * 4 + [2400] * 6 + [3000]
    text = "".join(f"speed_khz.{cpu}/cpufreq={mhz}000\n" for cpu, mhz in enumerate(speeds))
    assert Facts.parse(text).cluster("little") == [0, 1, 2, 3]
    assert Facts.parse(text).cluster("big") == [4, 5, 6, 7, 8, 9, 10]
    with pytest.raises(CkError, match="one kind"):
        Facts.parse("speed_khz.0/cpufreq=4700\nspeed_khz.1/cpufreq=4800").cluster("big")


def test_the_kernels_counters_count_the_children_too(cli):
    words = ["--counters=page-faults", "--", "sh", "-c", '"$0" -c "$1"; true', "$#python#$"]
    few, many = (
        used(cli, *words, text)["page_faults"] for text in ("", "import os, json, re, ssl")
    )
    assert 100 < few < many
    assert "did you mean cycles" in cli.fails("run", "--counters=cycle", "--", "true").stderr


def test_instructions_count_a_forked_childs_start_once_and_never_slow_the_timed_run(cli):
    require("valgrind")
    source = """#include <sys/wait.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>
    int main(int argc, char **argv) {
        for (volatile int i = 0; i < 1000000; i++) {}
        if (argc > 1 && fork()) wait(0);
        printf("traced %d\\n", getenv("LD_BIND_NOW") != 0);
    }"""
    add_c(cli, source, run=["$#BIN_FILE#$"], metrics={"traced": r"traced (\d)"})
    alone, forked = (
        used(cli, "program:p", "--counters=instructions", *more) for more in ([], ["--", "x"])
    )
    assert 4e6 < alone["instructions"] < forked["instructions"] < 1.05 * alone["instructions"]
    assert alone["traced"] == 0


@pytest.mark.parametrize(
    ("files", "text", "joules"),
    [
        (
            {
                "powercap/intel-rapl:0": {
                    "name": "package-0",
                    "energy_uj": 9e6,
                    "max_energy_range_uj": 1e7,
                },
                "powercap/intel-rapl:1": {"name": "psys", "energy_uj": 0},
            },
            "sleep 0.05; for n in 0 1; do echo 2000000 > powercap/intel-rapl:$n/energy_uj; done",
            3,
        ),
        (
            {
                "power_supply/battery": {
                    "status": "Discharging",
                    "charge_counter": 3e6,
                    "voltage_now": 4e6,
                }
            },
            "sleep 5; echo 2999000 > power_supply/battery/charge_counter",
            14.4,
        ),
        (
            {
                "power_supply/battery": {
                    "status": "Charging",
                    "charge_counter": 3e6,
                    "voltage_now": 4e6,
                }
            },
            "true",
            None,
        ),
    ],
)
def test_energy_is_read_from_a_stand_in_for_the_sensors(cli, tmp_path, files, text, joules):
    for folder, values in files.items():
        (tmp_path / "class" / folder).mkdir(parents=True)
        for name, value in values.items():
            (tmp_path / "class" / folder / name).write_text(f"{value}\n")
    found = used(
        cli, "--", "sh", "-c", text, env={"CK_SYSFS": str(tmp_path)}, cwd=tmp_path / "class"
    )
    assert found.get("energy_j") == pytest.approx(joules)


@pytest.mark.parametrize("tool", ["valgrind", "sanitizers"])
def test_memcheck_fails_on_a_leak(cli, tmp_path, tool):
    if tool == "valgrind":
        require(tool)
    else:
        for name in ("gcc", "cc", "as", "ld", "sh", "cat", "uname"):
            (tmp_path / name).symlink_to(shutil.which(name))
        cli.env["PATH"] = str(tmp_path)
    source = """#include <stdlib.h>
    void lose(int frees) { void *volatile p = malloc(40); if (frees) free(p); p = 0; }
    int main(int argc, char **argv) { for (int i = 0; i < 9; i++) lose(argc > 1); }"""
    add_c(cli, source)
    assert tool in cli.ok("run", "program:p", "--memcheck", "--", "free").stderr
    for action in ("run", "benchmark"):
        said = cli.fails(action, "program:p", "--memcheck").stderr
        assert "definitely lost" in said or "leaked" in said
