import os
import re
import subprocess
import sys

import pytest

PLUGIN = '''
from dataclasses import dataclass
from ck import Cid, Context, action, hookimpl

@dataclass
class Greeting:
    text: str

@action("greet", module="friend")
def greet(context: Context, cid: Cid, *, times: int = 1, loud_voice: bool = False) -> Greeting:
    """Say hello.

    Args:
        times: How often.
    """
    print("stray output")
    text = f"hello {context.store.entry(cid).name}" * times
    return Greeting(text.upper() if loud_voice else text)

@hookimpl
def ck_actions():
    return [greet]
'''
VOICE = '''
from typing import Annotated, NamedTuple

class Voice(NamedTuple):
    """A way to speak.

    Args:
        volume: How loud.
        in: Which language.
    """

    volume: int = 3
    language: Annotated[str, "in"] = ""
    secret: bytes = b""
'''


@pytest.fixture
def plugin(cli, tmp_path):
    cli.ok("version")  # a manifest from before the plugin was installed
    info = tmp_path / "site" / "greeter-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: greeter\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ck]\ngreeter = greeter\n")
    (info.parent / "greeter.py").write_text(PLUGIN)
    cli.env |= {"PYTHONPATH": str(info.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    return info.parent / "greeter.py"


def test_an_outside_plugin_adds_a_module_and_a_typed_action(cli, plugin):
    cli.ok("add", "friend:ada")
    result = cli.json("greet", "friend:ada", "--times=2", "--loud-voice")
    assert result == {"return": 0, "text": "HELLO ADAHELLO ADA"}
    assert "How often. (default: 1)" in cli.ok("greet", "--help").stdout


def test_an_edit_to_a_plugin_shows_in_the_next_command(cli, plugin):
    cli.ok("greet", "--help")
    plugin.write_text(PLUGIN.replace('"greet"', '"welcome"'))
    os.utime(plugin, (0, 0))
    assert "Say hello." in cli.ok("welcome", "--help").stdout


def test_an_edit_to_a_plugins_helper_module_shows(cli, plugin):
    cli.ok("add", "friend:ada")
    text = PLUGIN.replace("loud_voice: bool = False", "loud_voice: Voice = 'a'")
    plugin.write_text(f"from voices import Voice\n{text}")
    for last in ("b", "cc"):
        choices = f"from typing import Literal\nVoice = Literal['a', {last!r}]"
        plugin.with_name("voices.py").write_text(choices)
        cli.ok("greet", "friend:ada", f"--loud_voice={last}")


def test_actions_share_a_group_of_options_and_an_edit_to_it_shows(cli, plugin):
    group = plugin.with_name("voices.py")
    group.write_text(VOICE)
    text = PLUGIN.replace("loud_voice: bool = False", "voice: Voice")
    text = text.replace("text.upper() if loud_voice else text", "repr(voice)")
    plugin.write_text(f"from voices import Voice\n{text}")
    assert "How loud. (default: 3)" in cli.ok("greet", "--help").stdout
    cli.ok("add", "friend:ada")
    said = cli.json("greet", "friend:ada", "--volume=7", "--in=French")["text"]
    assert said == "Voice(volume=7, language='French', secret=b'')"
    assert "unknown option --secret" in cli.fails("greet", "friend:ada", "--secret=x").stderr
    group.write_text(VOICE.replace("volume", "times"))
    os.utime(group, (0, 0))
    assert "the option times is declared twice" in cli.ok("ls", "program").stderr


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [
        ("voice: Voice", "Voice: the field pitch needs a default"),
        ('loud_voice: Annotated[bool, "loud"] = False', "only a group can rename the option"),
    ],
)
def test_options_that_could_never_be_passed_are_refused_on_loading(
    cli, plugin, argument, complaint
):
    group = VOICE.replace("    volume: int", "    pitch: int\n    volume: int")
    plugin.write_text(group + PLUGIN.replace("loud_voice: bool = False", argument))
    assert complaint in cli.ok("ls", "program").stderr


def test_a_broken_plugin_is_named_and_the_rest_works(cli, plugin):
    plugin.write_text("import no_such_library")
    done = cli.ok("ls", "program")
    assert "train-bench" in done.stdout
    assert "plugin greeter is left out" in done.stderr


def test_a_plugin_may_implement_the_hook_of_one_that_is_broken(cli, plugin):
    (plugin.parent / "ck_experiment.py").write_text("import no_such_library")
    done = cli.ok("ls", "program")
    assert "train-bench" in done.stdout
    assert "plugin experiment is left out" in done.stderr


def test_a_misspelled_hook_is_refused(cli, plugin):
    plugin.write_text(PLUGIN.replace("ck_actions", "ck_acts"))
    assert "ck_acts" in cli.run("ls", "program").stderr


def test_a_damaged_manifest_is_rebuilt(cli):
    cli.ok("version")
    (manifest,) = cli.tools.glob(".cache/plugins-*.json")
    manifest.write_text("[")
    assert "train-bench" in cli.ok("ls", "program").stdout


TRANSPORTS = """
from ck import hookimpl

@hookimpl
def ck_transports():
    from pigeons import Pigeon
    from ravens import Raven

    return [Pigeon, Raven]
"""
NAMES = "print(*plugins.names('ck_transports'))"


def python(cli, code, **env):
    """What code prints that has a fresh command's `plugins`."""
    argv = [sys.executable, "-c", f"import ck, sys; plugins = ck.Context().plugins; {code}"]
    done = subprocess.run(argv, env=cli.env | env, cwd=cli.home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def birds(plugin):
    plugin.write_text(TRANSPORTS)
    plugin.with_name("pigeons.py").write_text("class Pigeon: name = 'pigeon'")
    plugin.with_name("ravens.py").write_text("from crows import Crow as Raven")
    plugin.with_name("crows.py").write_text("class Crow: name = 'raven'")
    return plugin


def test_finding_a_class_loads_neither_pluggy_nor_the_others(cli, birds):
    assert python(cli, NAMES) == "adb pigeon raven ssh"
    find = "print(plugins.find('ck_transports', 'pigeon', 'transport').__name__)"
    loaded = "print(sys.modules.keys() & {'pluggy', 'ravens', 'ck_platform', 'ck_legacy'})"
    assert python(cli, f"{find}; {loaded}") == "Pigeon\nset()"


@pytest.mark.parametrize("file", ["crows.py", "ravens.py"])
def test_an_edit_to_a_contributed_class_shows_in_the_next_command(cli, birds, file):
    assert "raven" in python(cli, NAMES)
    birds.with_name(file).write_text("class Crow: name = 'rook'\nRaven = Crow")
    assert python(cli, NAMES) == "adb pigeon rook ssh"


def test_a_hook_that_decides_is_asked_in_every_command(cli, birds):
    choice = "import os\n    return [Pigeon] if os.environ['BIRDS'] else []"
    birds.write_text(TRANSPORTS.replace("return [Pigeon, Raven]", choice))
    assert python(cli, NAMES, BIRDS="yes") == "adb pigeon ssh"
    assert python(cli, NAMES, BIRDS="") == "adb ssh"


@pytest.mark.parametrize("marker", ["ck.hookimpl", "pluggy.HookimplMarker('ck')"])
@pytest.mark.parametrize(
    ("options", "body", "expected"),
    [
        ("tryfirst=True", "return ['ours']", "['ours', 'theirs']"),
        ("trylast=True", "return ['ours']", "['theirs', 'ours']"),
        ("", "return None", "['theirs']"),
        ("wrapper=True", "return [*(yield), ['after']]", "['theirs', 'after']"),
    ],
)
def test_hooks_keep_the_order_and_wrappers_of_pluggy(cli, plugin, marker, options, body, expected):
    hook = f"@{marker}({options})\ndef ck_kernel_namespaces():\n    {body}\n"
    plugin.write_text(f"import ck, pluggy\n{hook}")
    found = "plugins.collect('ck_kernel_namespaces')"
    code = f"print([each if isinstance(each, str) else 'theirs' for each in {found}])"
    assert [python(cli, code), python(cli, code)] == [expected, expected]


def test_a_file_that_a_plugin_leaves_open_is_still_flushed(cli, plugin):
    plugin.write_text(
        PLUGIN.replace(
            'print("stray output")', 'global log; log = open("log", "w"); log.write("kept")'
        )
    )
    cli.ok("add", "friend:ada")
    cli.ok("greet", "friend:ada")
    assert (cli.home / "log").read_text() == "kept"


def test_find_loads_no_plugin(cli):
    cli.ok("version")
    imports = cli.ok("find", "program:train-bench", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "ck.store.store" in imports
    assert not re.search(r"pluggy|\bck_\w+|ck\.store\.change|dataclasses", imports)
