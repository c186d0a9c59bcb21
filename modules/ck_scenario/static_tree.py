"""``ck export experiment.scenario.mobile``: the files, laid out for any web host."""

from __future__ import annotations

import filecmp
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ck import Cid, CkError, Context, action, staged_file
from ck_scenario.hashing import mismatch
from ck_scenario.inventory import Inventory
from ck_scenario.scenario import MODULE, Problem


@dataclass
class Tree:
    path: Path
    files: list[str]
    problems: list[Problem]

    def view(self) -> Iterator[str]:
        yield f"Laid out {len(self.files)} file{'s' * (len(self.files) != 1)} in {self.path}"
        yield from map(str, self.problems)


@action("export", module=MODULE)
def export(context: Context, cid: Cid, *, folder: Path = Path("scenarios")) -> Tree:
    """Copy live scenarios' files to the places that ck process --url_prefix names.

    Args:
        folder: What you will publish at the prefix. Other files in it are left alone.

    Example:
        ck export experiment.scenario.mobile --folder=site/scenarios
    """
    inventory, sources = Inventory.of(context, cid), {}
    for scenario, item in inventory.items():
        if (found := inventory.found(scenario, item)) and not item.is_external:
            if mismatch(item.raw, found) or not item.raw.get("md5"):
                inventory.add_problem(scenario, f"{item} is not as recorded; run ck process first")
            else:
                sources[scenario.published_path(item)] = scenario.file(item)
    for place, source in sources.items():
        _copy(source, folder / place)
    result = Tree(folder.absolute(), sorted(sources), inventory.problems)
    if inventory.problems:
        raise CkError("some files were left out", result=result)
    return result


def _copy(source: Path, target: Path) -> None:
    """Copy a file unless it is equal, so that it keeps its time for rsync and caches."""
    if not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
        with staged_file(target) as staged:
            shutil.copyfile(source, staged)
