"""Lists a folder of data without what accompanies the data."""

from pathlib import Path

from ck_model.data.labels import LABELS_FILE

NOTICES = ("license", "licence", "readme")
IGNORED = (LABELS_FILE, "thumbs.db", "desktop.ini", "__macosx")


def list_folder(folder: Path) -> list[Path]:
    """The files and subfolders, by name, without hidden ones, notices and a desktop's leavings."""
    return sorted((path for path in folder.iterdir() if _is_data(path)), key=lambda path: path.name)


def _is_data(path: Path) -> bool:
    name = path.name.lower()
    if name.startswith(".") or name in IGNORED:
        return False
    is_notice = path.stem.lower() in NOTICES and path.suffix.lower() in ("", ".txt", ".md", ".rst")
    return not is_notice or path.is_dir()
