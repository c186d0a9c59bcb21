import os

import pytest

from support import require, script


@pytest.fixture
def soft(cli):
    rules = {
        "files": ["frob", "frob-[0-9]*"],
        "variables": ["FROB_HOME"],
        "version_argv": ["--version"],
        "version_regex": r"frob (\d+)\.(\d+)",
    }
    cli.add("soft:frob", {"tags": ["frob"], "detect": rules})


def frob(path, version):
    return script(path, f'echo probed >> "$HOME/probes"; cat; echo frob {version}')


def found(cli, *options, **settings):
    return [
        item["version"] for item in cli.json("detect", "soft:frob", *options, **settings)["lst"]
    ]


@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_real_compilers_are_detected(cli, name):
    require(name)
    result = cli.json("detect", f"soft:compiler.{name}")
    assert int(result["version"].split(".")[0]) >= 7
    shown = cli.ok("virtual", "env", f"--tags=compiler,{name}", "--shell_cmd=$CK_CC --version")
    assert result["version"] in shown.stdout


def test_it_looks_in_each_stated_place_and_probes_each_real_file_once(cli, soft, tmp_path):
    frob(tmp_path / "on path/frob-1", "1.0")
    (tmp_path / "on path/frob").symlink_to("frob-1")
    frob(tmp_path / "home/bin/frob", "2.0")
    frob(tmp_path / "extra/frob", "3.0")
    frob(tmp_path / "extra/very/deep/frob", "4.0")
    env = {"PATH": f"{tmp_path}/on path:{os.defpath}", "FROB_HOME": str(tmp_path / "home")}
    assert found(cli, f"--search_dirs={tmp_path}/extra", env=env) == ["1.0", "2.0", "3.0"]
    assert (cli.home / "probes").read_text().count("probed") == 3
    assert found(cli, f"--full_path={tmp_path}/extra/very/deep/frob") == ["4.0"]


def test_a_probe_that_hangs_is_given_up_on(cli, soft, tmp_path):
    script(tmp_path / "frob", "sleep 600")
    error = cli.fails("detect", "soft:frob", f"--search_dirs={tmp_path}").stderr
    assert "gave no version within 5 s" in error


def test_a_detected_tool_is_probed_again_only_when_it_changes(cli, soft, tmp_path):
    cli.add("package:p", {"deps": {"frob": {"tags": "frob"}}})
    cli.env["PATH"] = f"{tmp_path}:{os.defpath}"
    frob(tmp_path / "frob", "1.0")
    first = cli.json("install", "package:p")
    assert cli.json("install", "package:p")["cached"]
    assert (cli.home / "probes").read_text() == "probed\n"
    frob(tmp_path / "frob", "1.10")
    assert cli.json("install", "package:p")["path"] != first["path"]


def test_cc_chooses_the_compiler(cli):
    require("gcc"), require("clang")
    cli.ok("detect", "soft", "--tags=compiler")

    def compiler(**env):
        plan = cli.json("install", "package:lib-gemm", "--dry-run", env=env)["plan"]
        return plan[0]["name"].split()[0]

    assert (compiler(), compiler(CC="clang")) == ("gcc", "clang")
    done = cli.ok("install", "package:lib-gemm", "--dry-run", env={"CC": "true gcc"})
    assert "ignoring CC=true gcc" in done.stderr


def test_a_distribution_is_found_only_in_the_python_that_runs_ck(cli, tmp_path):
    (tmp_path / "My_Lib-1.2.dist-info").mkdir()
    (tmp_path / "My_Lib-1.2.dist-info/METADATA").write_text("Name: My.Lib\nVersion: 1.2\n")
    cli.add("soft:lib", {"tags": ["mine"], "detect": {"distribution": "my-lib"}})
    cli.add("soft:gpu", {"detect": {"distribution": "my-lib", "requires": ["my-gpu*"]}})
    cli.add("package:user", {"deps": {"lib": {"tags": "mine"}}})
    with_it = {"PYTHONPATH": str(tmp_path)}
    assert cli.json("detect", "soft:lib", env=with_it)["version"] == "1.2"
    assert "my-lib with my-gpu*" in cli.fails("detect", "soft:gpu", env=with_it).stderr
    cli.ok("install", "package:user", env=with_it)
    assert "looked for my-lib in" in cli.fails("install", "package:user").stderr
