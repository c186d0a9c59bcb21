"""Programs in CK 2's dialect."""

import json
import re
from pathlib import Path

import pytest

from ck_legacy.programs.calibration import calibrate
from devices import Network, start_sshd
from support import require, snapshot

LOOP = {"run_vars": {"CT_REPEAT_MAIN": "1"}}
CHECKED = {"run_cmd_out1": "out", "run_correctness_output_files": ["out"]}
OLD_C = """
#include "word.h"
int shared;
main() { printf("%s %d %d\\n", WORD, SIZE + CK_TARGET_OS_NAME_LINUX, LEVEL); return 0; }
"""
HEADER = """
#define WORD "old"
#ifdef __OPTIMIZE__
#define LEVEL 3
#else
#define LEVEL 0
#endif
"""


def program(cli, text, meta=None, command=None, files=None, **run_time):
    command = {**(command or {}), "run_time": {"run_cmd_main": text, **run_time}}
    meta = {"process_in_tmp": "yes", "run_cmds": {"default": command}, **(meta or {})}
    return cli.add("program:p", meta, files)


def old_c_program(cli, text="$#BIN_FILE#$"):
    meta = {
        "source_files": ["main.c", "more.c"],
        "compiler_env": "CK_CC",
        "build_compiler_vars": {"SIZE": 4, "BARE": ""},
        "compiler_flags_as_env": "$<<UNSET>>$ -I../headers",
        "extra_ld_vars": "$<<CK_EXTRA_LIB_M>>$",
    }
    files = {"main.c": OLD_C, "more.c": "int shared;", "headers/word.h": HEADER}
    return program(cli, text, meta | LOOP, files=files, **CHECKED)


def output(cli, *options, name="stdout.txt"):
    return (Path(cli.json("run", "program:p", *options)["path"]) / name).read_text()


def test_a_program_writes_beside_its_files_and_its_dataset_without_changing_either(cli):
    cli.add("dataset:d", {"tags": ["t"], "dataset_files": ["a"]}, {"a": "data\n"})
    cli.add("program:common", files={"note": "shared\n"})
    text = "../run$#script_ext#$ $#dataset_path#$$#dataset_filename#$; cat ../../common/note"
    files = {"run.sh": '#!/bin/sh\ncat ../own "$1"; echo x >../own; echo x >"$1"', "own": "own\n"}
    program(cli, text, command={"dataset_tags": ["", "t"]}, files=files)
    before = [snapshot(cli.repos / "local" / module) for module in ("program", "dataset")]
    assert output(cli) == output(cli) == "own\ndata\nshared\n"
    assert [snapshot(cli.repos / "local" / module) for module in ("program", "dataset")] == before


def test_placeholders_are_filled_and_variables_rank_as_in_ck2(cli):
    properties = {"run_time": {"run_cmd_main": {"size": 7}}}
    meta = {"tags": ["t"], "dataset_files": ["a.txt", "b"], "cm_properties": properties}
    cli.add("dataset:d", meta, {"a.txt": "", "a.json": '{"D": 4}', "b": ""})
    cli.add("program:other", files={"x": "taken\n"})
    text = (
        "echo $#size#$ $#dataset_filename_1#$ $#up_dir#$$#dir_sep#$ $#env1#$A$#env2#$ $B $C $D "
        "$CK_COMPUTE_DEVICE_ID; cat $#ck_take_from_{other}#$x"
    )
    command = {"dataset_tags": ["t"], "add_dataset_file_to_env": "yes", "run_vars": {"A": 1}}
    variables = {"run_vars": {"A": 0, "B": 0}}
    program(cli, text, variables, command, run_set_env2={"C": 3}, need_compute_device="opencl")
    options = ["--env.B=2", "--env.C=0", "--dataset_file=a.txt"]
    assert output(cli, *options) == "7 b ..// 1 2 3 4 0\ntaken\n"


def test_old_c_builds_unoptimised_and_its_reference_catches_a_changed_answer(cli):
    folder = old_c_program(cli, "./a.out")
    assert output(cli, "--repeat=1", name="out") == "old 5 0\n"
    assert cli.json("compile", "program:p")["built"] == []
    assert cli.json("compile", "program:p", "--clean")["built"] == ["main.c", "more.c"]
    error = cli.fails("run", "program:p", "--repeat=1", "--speed").stderr
    assert "expected 'old 5 0', got 'old 5 3'" in error
    assert re.search(r"reference was built with .*\(no options\), and this .*\(--speed\)", error)
    (folder / "headers/word.h").write_text(HEADER.replace("old", "new"))
    assert output(cli, "--repeat=1", "--skip_output_validation", name="out") == "new 5 0\n"
    assert "built with" not in cli.fails("run", "program:p", "--repeat=1").stderr
    cli.ok("run", "program:p", "--repeat=1", "--overwrite_reference_output")
    assert "new 5 0" not in cli.ok("run", "program:p", "--repeat=1").stdout
    assert "new 5 0" in cli.ok("run", "program:p", "--repeat=1", "--console").stdout


def test_a_run_takes_the_options_of_the_last_compile(cli):
    old_c_program(cli)
    options = ["--repeat=1", "--skip_output_validation"]
    for flags, level in ((["--speed"], 3), ([], 0)):
        cli.ok("compile", "program:p", *flags)
        assert output(cli, *options, name="out") == f"old 5 {level}\n"


def test_the_last_compile_changes_no_benchmark_and_no_replay(cli):
    source = HEADER + "int main() { return LEVEL; }"
    program(cli, "$#BIN_FILE#$", {"source_files": ["main.c"]}, files={"main.c": source})
    cli.ok("compile", "program:p", "--speed")
    failed = cli.fails("run", "program:p").stderr
    assert "Using --speed" in failed
    assert "status 3" in failed
    cli.ok("benchmark", "program:p", "--repetitions=1", "--record_uoa=plain")
    replayed = cli.run("replay", "experiment:plain")  # its verdict on the timing may be either
    assert "Nothing that was recorded has changed" in replayed.stdout
    assert len(list(cli.tools.glob("builds/p-*/*/ck-build.json"))) == 2


def test_a_warm_run_imports_nothing_for_builds_hooks_or_references(cli):
    program(cli, "$#BIN_FILE#$", {"source_files": ["m.c"]}, files={"m.c": "int main() {}"})
    cli.ok("compile", "program:p")
    imported = cli.ok("run", "program:p", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "ck_legacy.programs.running" in imported
    assert not re.search(r"ck_legacy\.(scripts|kernel)", imported)
    assert not re.search(r"programs\.(flags|processing|validation|calibration)", imported)
    assert not re.search(r"ck_program\.(building\.sources|readers\.(numbers|diff))", imported)


def test_the_table_gives_units_and_only_the_rows_that_say_something(cli):
    program(cli, "exit $STATUS", LOOP, {"ignore_return_code": "yes"})
    plain = cli.ok("run", "program:p", "--repeat=1", "--env.STATUS=0").stdout
    rows = r"execution_time +\S+ +s\ncpu_time +\S+ +s\npeak_memory_mb +\S+ +MB\n"
    assert re.fullmatch(rf"Result +Value +Unit\n{rows}(energy_j.*\n)?Files: .*\n", plain)
    rows = cli.ok("run", "program:p", "--repeat=2", "--env.STATUS=3").stdout
    assert re.search(r"total_execution_time +\S+ +s\nrepeat +2 *\nreturn_code +3 *\nFiles", rows)


@pytest.mark.full
def test_old_c_gives_the_hosts_output_under_the_emulator(cli, zig_cache):
    require("qemu-aarch64")
    cli.env |= zig_cache
    old_c_program(cli, "./a.out && $#BIN_FILE#$")
    cli.ok("run", "program:p", "--repeat=1")
    assert output(cli, "--target_os=android21-arm64", name="out") == "old 5 0\n" * 2


@pytest.mark.parametrize(
    "commands",
    [
        {
            "compile_cmds": {"default": {"cmd": "../make$#script_ext#$"}},
            "use_compile_script": "yes",
        },
        {
            "source_files": ["main.c"],
            "compile_cmds": {
                "default": {"cmd": "false"},
                "linux": {"cmd": "$#compiler#$ $#flags_before#$ $#source_file#$ $#flags_after#$"},
            },
            "link_cmds": {"default": {"cmd": "$#linker#$ $#obj_files#$ $#flags_after#$"}},
        },
    ],
)
def test_a_programs_own_commands_build_it(cli, commands):
    files = {
        "main.c": '#include <stdio.h>\nint main(void) { printf("%d", A + B); }',
        "make.sh": "#!/bin/sh\n$CK_CC $CK_PROG_COMPILER_VARS $CK_PROG_COMPILER_FLAGS ../main.c",
    }
    program(cli, "$#BIN_FILE#$", commands | {"build_compiler_vars": {"A": 1}}, files=files)
    assert output(cli, "--flags=-DB=2") == "3"


def test_the_reference_is_compared_whatever_the_repeat_count(cli):
    text = "echo $V; seq $CT_REPEAT_MAIN; echo '{\"execution_time\": 6}' > timer"
    program(cli, text, LOOP, fine_grain_timer_file="timer", **CHECKED)
    result = cli.json("run", "program:p", "--repeat=3")["characteristics"]
    assert (result["execution_time"], result["total_execution_time"], result["repeat"]) == (2, 6, 3)
    assert cli.json("run", "program:p", "--env.CT_REPEAT_MAIN=2")["characteristics"]["repeat"] == 2
    for options in (["--repeat=5"], []):
        assert "out differs" in cli.fails("run", "program:p", "--env.V=x", *options).stderr
    (reference,) = cli.repos.glob("local/program.output/program-uid-*/*/out")
    assert reference.parent.name == "default--1"
    assert "from 1 to" in cli.fails("run", "program:p", "--repeat=0").stderr


def test_a_correctness_file_may_be_missing_only_if_it_always_was(cli):
    program(cli, "[ $SKIP ] || echo > made", run_correctness_output_files=["made", "never"])
    assert "wrote no never" in cli.ok("run", "program:p").stderr
    assert "it was not written" in cli.fails("run", "program:p", "--env.SKIP=1").stderr


def test_a_file_that_changes_from_run_to_run_is_left_out_of_the_reference(cli):
    program(cli, "echo $$ > log; echo $V > out", run_correctness_output_files=["log", "out"])
    assert "log changes from run to run" in cli.ok("run", "program:p").stderr
    assert "log is not compared" in cli.ok("run", "program:p").stderr
    assert "out differs" in cli.fails("run", "program:p", "--env.V=1").stderr


def test_output_that_names_the_dataset_names_the_original(cli):
    folder = cli.add("dataset:d", {"tags": ["t"], "dataset_files": ["a"]}, {"a": ""})
    program(cli, "echo $#dataset_path#$", command={"dataset_tags": ["t"]}, **CHECKED)
    assert output(cli, name="out") == f"{folder}/\n"


@pytest.mark.parametrize(
    ("seconds", "counts", "found"),
    [
        (lambda n: n * 0.01, [1, 10, 100, 400], 400),
        (lambda n: n * 9, [1], 1),
        (lambda n: 0.01, [10**n for n in range(10)], None),
    ],
)
def test_calibration_aims_at_its_goal_and_notices_an_ignored_count(seconds, counts, found):
    tried = []
    assert calibrate(1, lambda n: tried.append(n) or seconds(n), 4) == found
    assert tried == counts


def test_a_benchmark_calibrates_once(cli, tmp_path):
    program(cli, 'echo $CT_REPEAT_MAIN >> "$LOG"', LOOP)
    log = tmp_path / "log"
    cli.ok("benchmark", "program:p", f"--env.LOG={log}", "--repetitions=2", "--skip_freq")
    assert log.read_text().split() == [*(str(10**n) for n in range(10)), "1", "1", "1"]
    options = [f"--env.LOG={log}", "--repetitions=1", "--sweep.repeat=2,3"]
    points = cli.json("benchmark", "program:p", *options)["points"]
    assert [point["statistics"]["repeat"]["median"] for point in points] == [2, 3]


PREPROCESS = """
def ck_preprocess(i):
    i['ck_kernel'].save_json_to_file({'json_file': 'in.json', 'dict': i['params']})
    return {'return': 0, 'new_env': {'A': i['env']['A'] + '!'}, 'bat': 'export B=bat'}
"""
POSTPROCESS = """
def ck_postprocess(i):
    words = open(i['run_time']['run_cmd_out1']).read().split()
    return {'return': 0, 'characteristics': {'words': words}}
"""
CHECK = """
def ck_check_output(i):
    return i['ck_kernel'].access({'action': 'check_numerical', 'module_uoa': 'program.output',
                                  'file1': i['file1'], 'file2': i['file2'], 'abs_threshold': 0.1})
"""


def processed_program(cli):
    cli.add("script:helper", files={"prepare.py": PREPROCESS})
    return program(
        cli,
        "echo $A $B; grep -o value in.json; cat made ../own",
        {"run_vars": {"A": "a"}},
        files={"post.py": POSTPROCESS, "own": "own"},
        run_cmd_out1="out",
        params={"key": "value"},
        pre_process_via_ck={"module_uoa": "script", "data_uoa": "helper", "script_name": "prepare"},
        pre_process_cmds=["echo made > made", "exit ${FAIL:-0}"],
        post_process_via_ck="yes",
        post_process_cmds=["python $#src_path_local#$post.py", "echo '{\"n\": 1}' > timer"],
        fine_grain_timer_file="timer",
    )


def test_commands_and_hooks_run_before_and_after(cli):
    processed_program(cli)
    result = cli.json("run", "program:p")["characteristics"]
    assert (result["words"], result["n"]) == (["a!", "bat", "value", "made", "own"], 1)
    assert "pre_process_cmds failed" in cli.fails("run", "program:p", "--env.FAIL=3").stderr
    assert "prepare.py" in cli.ok("run", "program:p", "--dry-run").stdout


def test_processing_stays_here_when_the_run_is_remote(cli, tmp_path_factory):
    processed_program(cli)
    with Network(tmp_path_factory.mktemp("net")) as network:
        _, options = start_sshd(network)
        cli.env |= network.env
        cli.ok("add", "machine:far", *options, f"--folder={network.folder}/far")
        result = cli.json("run", "program:p", "--target=far")["characteristics"]
    assert result["words"] == ["a!", "bat", "value", "made", "own"]


def test_a_hook_may_judge_the_output(cli):
    via = {"script_name": "check"}
    program(cli, "echo $V", files={"check.py": CHECK}, post_process_via_ck=via, **CHECKED)
    cli.ok("run", "program:p", "--env.V=1")
    cli.ok("run", "program:p", "--env.V=1.05")
    assert "expected 1.0, got 1.5" in cli.fails("run", "program:p", "--env.V=1.5").stderr


def test_a_command_narrows_the_dependencies(cli):
    deps = {"tool": {"tags": "absent"}, "other": {"tags": "x", "only_for_cmd": ["y"], "sort": -1}}
    program(cli, "true", {"compile_deps": deps}, {"update_deps": {"tool": {"tags": "vfast"}}})
    assert "needs tool (tags absent,vfast)" in cli.fails("run", "program:p").stderr


def test_what_is_not_supported_is_named(cli):
    meta = {"source_files": ["a.c"], "use_preprocess_compilation_scripts": {"data_uoa": "x"}}
    program(cli, "true", meta, files={"a.c": ""}, run_twice="yes", **{"note#": "a comment"})
    found = json.loads(cli.fails("validate", "program:p", "--out=json").stdout)["problems"]
    names = ["use_preprocess_compilation_scripts", "run_time.run_twice"]
    assert [problem["message"] for problem in found] == [f"{n} is not supported" for n in names]
    error = cli.fails("run", "program:p").stderr
    assert all(name in error for name in names)


def test_our_own_programs_refuse_a_repeat_count(cli):
    cli.add("program:p", {"run_cmds": {"default": {"run_time": {"run_cmd_main": "true"}}}})
    assert "no loop for --repeat" in cli.fails("run", "program:p", "--repeat=2").stderr
