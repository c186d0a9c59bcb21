import os
import sys

import pytest

from ck import CkError, Context
from ck_legacy import kernel
from ck_legacy.scripts import load_script


@pytest.fixture
def load(tmp_path):
    def written(text):
        (tmp_path / "custom.py").write_text(text)
        return load_script(Context(), tmp_path / "custom.py", kernel)

    return written


def test_hook_leaves_the_process_and_its_folder_as_they_were(load, tmp_path):
    (tmp_path / "neighbour.py").write_text("N = 3")
    script = load("""
import os, neighbour
def setup(i):
    i['env']['seen'] = [os.getcwd(), os.environ['GIVEN'], neighbour.N]
    os.chdir('/'); os.environ['LEFT'] = '1'
    return {'return': 0}
""")
    before, env = (os.getcwd(), dict(os.environ), sys.path[:]), {}
    script.call("setup", {"env": env}, folder=tmp_path, variables={"GIVEN": "x"})
    assert env == {"seen": [str(tmp_path), "x", 3]}
    assert (os.getcwd(), dict(os.environ), sys.path) == before
    assert "neighbour" not in sys.modules
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {'return': 2, 'error': 'too old'}", "line 1, in setup: too old"),
        ("1 / 0", "line 2, in setup: ZeroDivisionError"),
        ("raise SystemExit(3)", "line 2, in setup: it exited with 3"),
        ("pass", "setup returned None"),
        ("print 'x'", "(?s)line 2: SyntaxError.*Python 2"),
        ("while not i['ck_kernel'].inp({'text': 'Path? '})['string']: pass", "answer to 'Path"),
    ],
)
def test_failure_names_its_place(load, body, message):
    with pytest.raises(CkError, match=message):
        load(f"def setup(i):\n    {body}\n").call("setup", {})


def test_script_finds_what_python_has_removed(load):
    script = load("""
import imp
from distutils.version import LooseVersion
def setup(i):
    return {'return': 0, 'newer': LooseVersion('1.10') > LooseVersion('1.9')}
""")
    assert script.call("setup", {})["newer"]
