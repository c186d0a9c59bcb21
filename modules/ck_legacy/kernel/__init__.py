"""The functions of CK 2's kernel: a hook's ``ck_kernel``, a module's ``ck``, and ``ck.kernel``."""

from __future__ import annotations

from typing import Any

from ck_legacy import session
from ck_legacy.kernel import store
from ck_legacy.kernel.calling import access
from ck_legacy.kernel.files import (
    convert_json_str_to_dict,
    dumps_json,
    gen_tmp_file,
    list_all_files,
    load_json_file,
    load_text_file,
    save_json_to_file,
    save_text_file,
)
from ck_legacy.kernel.store import (
    cid,
    detect_cid_in_current_path,
    gen_uid,
    is_uid,
    load_module_from_path,
    load_repo_info_from_cache,
    parse_cid,
)
from ck_legacy.kernel.system import (
    eout,
    err,
    get_current_date_time,
    get_os_ck,
    inp,
    out,
    run_and_get_stdout,
    select_uoa,
    system_with_timeout,
)
from ck_legacy.kernel.values import (
    compare_dicts,
    flatten_dict,
    get_by_flat_key,
    get_from_dicts,
    merge_dicts,
    safe_float,
    safe_int,
    set_by_flat_key,
)

__all__ = [
    "__version__",
    "access",
    "cid",
    "compare_dicts",
    "convert_json_str_to_dict",
    "detect_cid_in_current_path",
    "dumps_json",
    "eout",
    "err",
    "flatten_dict",
    "gen_tmp_file",
    "gen_uid",
    "get_by_flat_key",
    "get_current_date_time",
    "get_from_dicts",
    "get_os_ck",
    "inp",
    "is_uid",
    "list_all_files",
    "load_json_file",
    "load_module_from_path",
    "load_repo_info_from_cache",
    "load_text_file",
    "merge_dicts",
    "out",
    "parse_cid",
    "run_and_get_stdout",
    "safe_float",
    "safe_int",
    "save_json_to_file",
    "save_text_file",
    "select_uoa",
    "set_by_flat_key",
    "system_with_timeout",
    "type_long",
]

__version__ = "2.6.4"
type_long = int

_OF_THE_HOME = {"cfg": store.settings, "work": store.folders}
NAMES = frozenset([*__all__, *_OF_THE_HOME])


def __getattr__(name: str) -> Any:
    if name in _OF_THE_HOME:
        return _OF_THE_HOME[name](session.current().context)
    raise AttributeError(f"ck.{name} of CK 2's kernel is not supported")
