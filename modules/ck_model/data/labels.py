"""The names of a classifier's classes."""

import codecs
from pathlib import Path

from ck import CkError

LABELS_FILE = "labels.txt"
MAX_FILE_BYTES = 2**24


def read_labels(file: Path | None, classes: int) -> list[str]:
    """A name on each line that is not blank, or numbers if there is no file."""
    if file is None:
        return [f"class {index}" for index in range(classes)]
    labels = [plain_label(line) for line in _read_text(file).splitlines() if line.strip()]
    if len(labels) != classes:
        hint = "give one on each line, in the order of the model's scores"
        raise CkError(f"{file} has {len(labels)} labels for {classes} classes", hint=hint)
    return labels


def plain_label(name: str) -> str:
    """On one line, with nothing that cannot be printed."""
    return "".join(filter(str.isprintable, " ".join(name.split()))) or "?"


def _read_text(file: Path) -> str:
    if not file.is_file():
        raise CkError(f"{file}: no such file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise CkError(f"{file} is over {MAX_FILE_BYTES >> 20} MiB, too large for a list of labels")
    content = file.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise CkError(f"{file} is not UTF-8 text", hint="save it as UTF-8") from error
