"""Killing all of a command's descendants, even those that left its group or lost their parent.

Every descendant inherits a variable that holds the command's token. Run as a script with a token,
this is what the watchdog does when ck itself has been killed.
"""

from __future__ import annotations

import contextlib
import sys

VARIABLE = "CK_PROCESS_TREE"


def kill_tree(token: str, root: int | None = None) -> None:
    import psutil

    unwanted = []
    with contextlib.suppress(psutil.Error):
        unwanted = psutil.Process(root).children(recursive=True) if root else []
    for process in psutil.process_iter(["environ"]):
        if token in (process.info["environ"] or {}).get(VARIABLE, "").split():
            unwanted.append(process)
    for process in unwanted:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    kill_tree(sys.argv[1])
