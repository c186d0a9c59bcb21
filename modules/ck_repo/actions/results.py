"""Results, under the keys that CK 2 gives them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ck import Repo


class Result(dict[str, Any]):
    """An action's JSON keys, and the lines that it prints."""

    def __init__(self, keys: dict[str, Any], lines: Iterable[object]) -> None:
        super().__init__(keys)
        self._lines = lines

    def view(self) -> Iterable[object]:
        return self._lines


def repo_keys(repo: Repo) -> dict[str, Any]:
    names = dict.fromkeys(("data_uoa", "data_alias", "repo_uoa", "repo_alias"), repo.name)
    return {**names, "data_uid": repo.uid, "repo_uid": repo.uid, "path": str(repo.path)}
