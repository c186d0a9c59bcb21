"""The kernel of ck: names, the store, plugin hooks, dispatch and the command line.

The names in ``__all__`` are the whole public interface, for scripts and plugins alike. Each
is imported on first use, so that a command pays only for what it touches.
"""

from typing import TYPE_CHECKING

from ck.exports import lazy_exports

__version__ = "3.0.0"

if TYPE_CHECKING:
    from ck.actions.declare import Option, action
    from ck.actions.module_actions import ModuleAction
    from ck.api import access
    from ck.archives import is_archive, pack, unpack
    from ck.builtin.results import Record, added
    from ck.cli.stored import parse_command
    from ck.context import Context
    from ck.diagnosis import Finding
    from ck.documents import dump_json, read_document
    from ck.errors import CkError, NotFound, TimedOut, did_you_mean, without_credentials
    from ck.files import locked, remove_tree, staged_file, write_atomically
    from ck.hooks import hookimpl, hookspec
    from ck.names import Cid
    from ck.reporter import Reporter
    from ck.store.change import Change
    from ck.store.draft import Draft
    from ck.store.entry import Entry
    from ck.store.project import Project
    from ck.store.repo import Repo
    from ck.store.schemas import schema_problems
    from ck.tags import TagQuery
    from ck.values import as_flag, as_list, as_text, merged, to_plain
    from ck.views import Curve, Table
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "Change",
    "Cid",
    "CkError",
    "Context",
    "Curve",
    "Draft",
    "Entry",
    "Finding",
    "ModuleAction",
    "NotFound",
    "Option",
    "Project",
    "Record",
    "Repo",
    "Reporter",
    "Table",
    "TagQuery",
    "TimedOut",
    "access",
    "action",
    "added",
    "as_flag",
    "as_list",
    "as_text",
    "did_you_mean",
    "dump_json",
    "hookimpl",
    "hookspec",
    "is_archive",
    "lazy_exports",
    "locked",
    "merged",
    "pack",
    "parse_command",
    "read_document",
    "remove_tree",
    "schema_problems",
    "staged_file",
    "to_plain",
    "unpack",
    "without_credentials",
    "write_atomically",
]
