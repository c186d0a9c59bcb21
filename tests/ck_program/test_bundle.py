import hashlib
import shutil

from support import Cli, git, tiny_wheel


def test_a_bundle_runs_where_none_of_its_sources_can_be_reached(cli, tmp_path):
    upstream = tmp_path / "upstream"
    git(tmp_path, "init", upstream)
    (upstream / "lib.c").write_text("int answer(void) { return ANSWER; }")
    git(upstream, "add", "."), git(upstream, "commit", "-m", "All")
    (upstream / "answer.h").write_text("#define ANSWER 42")
    sha256 = hashlib.sha256((upstream / "answer.h").read_bytes()).hexdigest()
    sources = [{"git": str(upstream)}, {"url": (upstream / "answer.h").as_uri(), "sha256": sha256}]
    build = {
        "system": "cc",
        "library": "a",
        "sources": ["lib.c"],
        "flags": ["-include", "answer.h"],
    }
    cli.add("package:lib", {"tags": ["answer"], "source": sources, "build": build})
    tiny_wheel(upstream)
    pip = {"system": "pip", "requirements": ["--no-index", f"--find-links={upstream}", "tiny"]}
    cli.add("package:tiny", {"tags": ["tiny"], "build": pip})
    cli.add("dataset:base", {"dataset_files": ["in"]})
    cli.add("dataset:input", {"_base_entry": "base", "tags": ["words"]}, {"in": "data"})
    cli.add("script:common", files={"common.h": "#include <stdio.h>\nint answer(void);"})
    cli.add("dataset:unrelated")
    text = "$#BIN_FILE#$; cat $#dataset_path#$in; $#python#$ -c 'import tiny' > /dev/null"
    meta = {
        "source_files": ["main.c"],
        "compile_deps": {"lib": {"tags": "answer"}},
        "run_deps": {"tiny": {"tags": "tiny"}},
        "run_cmds": {"default": {"dataset_tags": ["words"], "run_time": {"run_cmd_main": text}}},
    }
    main = '#include "../../script/common/common.h"\nint main(void) { printf("%d", answer()); }'
    cli.add("program:p", meta, {"main.c": main, ".env": "TOKEN=hunter2"})

    archive = cli.json("bundle", "program:p")["path"]
    shutil.rmtree(upstream)
    other = Cli(tmp_path / "other")
    other.ok("add", "repo", f"--zip={archive}")
    assert other.ok("run", "program:p").stdout.startswith("42data\n")
    assert other.ok("ls", "p-bundle:dataset:").stdout.split() == ["base", "input"]
    other.ok("validate")
    assert not list(other.repos.rglob(".env"))
