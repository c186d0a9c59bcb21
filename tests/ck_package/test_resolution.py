from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ck_package.recipes.versions import VersionRange
from support import require


def package(cli, name, tags=None, version="1.0", **meta):
    customize = {"version": version, **meta.pop("customize", {})}
    return cli.add(f"package:{name}", {"tags": tags or [name], "customize": customize, **meta})


def planned(cli, *words):
    return [
        item["name"].split(" for ")[0] for item in cli.json("install", *words, "--dry-run")["plan"]
    ]


def test_dependencies_resolve_by_tags_negative_tags_and_versions(cli):
    package(cli, "z-old", ["z"], "1.2")
    package(cli, "z-good", ["z"], "1.10")
    package(cli, "z-gpu", ["z", "gpu"], "1.11")
    package(cli, "z-new", ["z"], "2.1")
    need = {"tags": "z", "no_tags": "gpu", "version_from": [1, 3], "version_to": [2]}
    package(cli, "app", deps={"z": need})
    package(cli, "any", deps={"z": {"tags": "z"}})
    package(cli, "exact", deps={"z": {"tags": "z,v1.2"}})
    assert planned(cli, "package:app") == ["z-good 1.10", "app 1.0"]
    assert planned(cli, "package:any") == ["z-new 2.1", "any 1.0"]
    assert planned(cli, "package:exact") == ["z-old 1.2", "exact 1.0"]
    assert planned(cli, "package:any", "--deps.z=gpu") == ["z-gpu 1.11", "any 1.0"]
    assert planned(cli, "package", "--tags=z,-gpu") == ["z-new 2.1"]
    assert "no such dependency" in cli.fails("install", "package:any", "--deps.y=gpu").stderr


def test_a_dry_run_prints_each_command_and_changes_nothing(cli):
    text = cli.ok("install", "package:lib-gemm", "--dry-run", "--kc=128").stdout
    assert "from ck-ml:package:lib-gemm" in text
    assert "-DGEMM_KC=128" in text
    assert not cli.repos.exists()
    assert [path.name for path in cli.tools.iterdir()] == [".cache"]


def test_a_cycle_names_its_chain(cli):
    for name, needed in ("ab", "bc", "cb"):
        package(cli, name, deps={"next": {"tags": needed}})
    chain = " -> ".join(f"local:package:{name}" for name in "abcb")
    assert f"dependency cycle: {chain}" in cli.fails("install", "package:a").stderr


def test_an_unmet_need_names_its_chain_and_where_ck_looked(cli):
    package(cli, "a", deps={"b": {"tags": "b"}})
    package(cli, "b", deps={"tool": {"tags": "rare", "version_from": [2]}})
    package(cli, "rare")
    cli.add(
        "soft:rare", {"tags": ["rare"], "detect": {"files": ["rare-tool"], "roots": ["/opt/r"]}}
    )
    error = cli.fails("install", "package:a").stderr
    assert "local:package:a -> local:package:b needs tool (tags rare >=2)" in error
    assert "looked for rare-tool in $CK_DIRS, $PATH, /opt/r" in error
    assert "package:rare 1.0 has the wrong version" in error
    assert not (cli.tools / "packages").exists()


def test_a_shared_dependency_is_planned_once_and_an_unfit_one_passed_over(cli):
    package(cli, "base")
    package(cli, "base-windows", ["base"], "9", only_for_host_os_tags=["windows"])
    package(cli, "left", deps={"base": {"tags": "base"}})
    skipped = {"tags": "absent", "only_for_target_os_tags": ["android"]}
    package(cli, "top", deps={"base": {"tags": "base"}, "left": {"tags": "left"}, "x": skipped})
    assert planned(cli, "package:top") == ["base 1.0", "left 1.0", "top 1.0"]


def test_a_parameter_selects_a_dependency(cli):
    package(cli, "driver")
    params = {"device": {"enum": ["cpu", "gpu"], "default": "cpu"}}
    package(cli, "app", params=params, deps={"c": {"tags": "driver", "when": {"device": "gpu"}}})
    assert planned(cli, "package:app") == ["app 1.0"]
    assert planned(cli, "package:app", "--device=gpu") == ["driver 1.0", "app 1.0 (device=gpu)"]


@pytest.fixture
def flavoured(cli):
    variations = {
        "fast": {"extra_env": {"MODE": "fast"}, "on_by_default": "yes"},
        "safe": {"extra_env": {"MODE": "safe"}, "extra_tags": "checked"},
    }
    build = {"system": "script", "script": "build.sh"}
    customize = {"install_env": {"MODE": "plain", "LEVEL": 1}}
    folder = package(cli, "lib", variations=variations, build=build, customize=customize)
    (folder / "build.sh").write_text('echo "$MODE $LEVEL" > "$INSTALL_DIR/made"')
    return folder


def test_variations_and_variables_make_separate_installs(cli, flavoured):
    made = {}
    for option in ("--quiet", "--tags=safe", "--tags=-fast", "--env.LEVEL=2", "--env.MODE=own"):
        result = cli.json("install", "package:lib", option)
        assert not result["cached"]
        made[result["path"]] = (Path(result["path"]) / "made").read_text().strip()
    assert list(made.values()) == ["fast 1", "safe 1", "plain 1", "fast 2", "own 1"]
    for option in ("--tags=fast", "--tags=checked", "--env.LEVEL=1"):
        assert cli.json("install", "package:lib", option)["cached"]
    assert "disagree on MODE" in cli.fails("install", "package:lib", "--tags=fast,safe").stderr
    assert "did you mean safe?" in cli.fails("install", "package:lib", "--tags=sfe").stderr


def test_dependants_use_the_options_that_were_installed_last(cli, flavoured):
    package(cli, "app", deps={"lib": {"tags": "lib"}})
    first = cli.json("install", "package:lib", "--env.LEVEL=2")["env_data_uid"]
    cli.ok("install", "package:lib", "--tags=safe")
    assert planned(cli, "package:app")[0] == "lib 1.0 (safe)"
    assert planned(cli, "package:app", f"--deps.lib={first}")[0] == "lib 1.0 (fast, LEVEL=2)"
    cli.ok("install", "package:lib", "--env.LEVEL=2")
    (flavoured / "notes.txt").write_text("a changed recipe is built again, with the same options")
    first_item = cli.json("install", "package:app", "--dry-run")["plan"][0]
    assert (first_item["action"], first_item["name"][:23]) == ("build", "lib 1.0 (fast, LEVEL=2)")


def test_a_program_and_its_libraries_use_one_compiler(cli):
    require("gcc"), require("clang")
    plan = cli.json("compile", "program:train-bench", "--deps.compiler=clang", "--dry-run")["plan"]
    compiles = [line for item in plan for line in item["commands"] if " -c " in line]
    assert len(compiles) > 10
    assert all("clang" in line.split()[0] for line in compiles)
    package(cli, "picky", deps={"compiler": {"tags": "compiler,clang"}})
    deps = {"compiler": {"tags": "compiler,gcc"}, "picky": {"tags": "picky"}}
    cli.add("program:p", {"source_files": ["a.c"], "compile_deps": deps}, {"a.c": ""})
    assert "would be linked with code from gcc" in cli.fails("compile", "program:p").stderr


versions = st.lists(st.integers(0, 3), min_size=1, max_size=4)


@given(versions, versions, versions)
def test_a_range_compares_versions_padded_with_zeros(low, version, high):
    def padded(numbers):
        return numbers + [0] * (4 - len(numbers))

    inside = ".".join(map(str, version)) in VersionRange(low, high)
    assert inside == (padded(low) <= padded(version) <= padded(high))


def test_two_versions_of_a_library_are_never_linked_together(cli):
    for number in (1, 2):
        package(cli, f"z{number}", ["z"], str(number), libraries=["z"])
        need = {"tags": "z", "version_from": [number], "version_to": [number]}
        package(cli, f"user{number}", deps={"z": need})
    package(cli, "app", deps={"a": {"tags": "user1"}, "b": {"tags": "user2"}})
    assert "z2 2 would be linked beside z1 1" in cli.fails("install", "package:app").stderr
