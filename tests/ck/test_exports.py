"""`lazy_exports`, on packages written and shipped in several ways."""

import subprocess
import sys
import zipfile

import pytest

INIT = '''"""Mentions if TYPE_CHECKING:
in its docstring, from which nothing is taken."""
from typing import TYPE_CHECKING
from ck import lazy_exports

if TYPE_CHECKING:  # for mypy
    # taken from the parts, naïvely
    from shop.fruit import (  # noqa
        apple,  # from a tree
# pear,

        plum as damson,
    )
    from .tools import \\
        spade
else:
    __getattr__ = lazy_exports(__name__, moved={"old": "tools"})
'''
PARTS = {"fruit.py": "apple, pear, plum = 1, 2, 3", "tools.py": "spade = 4"}


def run(folder, init, code, zipped=False):
    files = {f"shop/{name}": text for name, text in {"__init__.py": init, **PARTS}.items()}
    with zipfile.ZipFile(folder / "site.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.extractall(folder / "site")
    site = str(folder / ("site.zip" if zipped else "site"))
    argv = [sys.executable, "-c", f"import sys; sys.path.append({site!r}); import shop; {code}"]
    return subprocess.run(argv, capture_output=True, text=True)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_name_is_imported_on_first_use(tmp_path, zipped, newline):
    code = "print(shop.apple, shop.damson, 'shop.tools' in sys.modules, shop.spade)"
    code += "; print(hasattr(shop, 'pear'), hasattr(shop, 'plum'))"
    done = run(tmp_path, INIT.replace("\n", newline), code, zipped)
    assert done.stdout == "1 3 False 4\nFalse False\n", done.stderr


def test_a_moved_module_is_the_same_under_both_names(tmp_path):
    done = run(tmp_path, INIT, "import shop.old, shop.tools; print(shop.old is shop.tools)")
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize("line", ["import os", "Fruit = int"])
def test_a_block_with_anything_but_from_imports_is_refused(tmp_path, line):
    done = run(tmp_path, INIT.replace("else:", f"    {line}\nelse:"), "shop.apple")
    assert "expected only from-imports" in done.stderr
