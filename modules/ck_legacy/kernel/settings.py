"""Finding the CK 2 settings in ``local:kernel:default`` that ck does not support."""

from __future__ import annotations

from collections.abc import Iterator

from ck import Entry

_PREFIXES = ("forbid_", "allow_writing_only", "use_indexing", "download_missing", "install_to_env")


def problems(entry: Entry) -> Iterator[str]:
    for key, value in entry.meta.items():
        if key.startswith(_PREFIXES) and value == "yes":
            yield f"the setting {key} is not supported, so it has no effect"
