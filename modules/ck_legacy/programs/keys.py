"""Telling a CK 2 program from one of ours, and what in it ck does not support."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ck import CkError, Entry

REPEAT = "CT_REPEAT_MAIN"

_PROGRAM_KEYS = {
    *("process_in_tmp", "no_target_file", "skip_bin_ext", "print_files_after_run"),
    *("compiler_env", "compiler_flags_as_env", "compiler_add_include_as_env_from_deps"),
    *("extra_ld_vars_first", "linker_add_lib_as_env"),
    *("compile_cmds", "link_cmds", "use_compile_script", "compile_vars"),
}
_COMMAND_KEYS = {"update_deps", "add_dataset_file_to_env"}
_RUN_TIME_KEYS = {
    *("pre_process_cmd", "pre_process_cmds", "pre_process_via_ck"),
    *("post_process_cmd", "post_process_cmds", "post_process_via_ck"),
    *("run_correctness_output_files", "run_correctness_vars", "output_invariant_of_repeat"),
    *("run_set_env2", "need_compute_device", "params"),
}
_SHARED_RUN_TIME_KEYS = {
    *("argv", "run_cmd_main", "run_cmd_main_remote", "run_cmd_out1", "run_cmd_out2"),
    *("run_input_files", "run_output_files", "fine_grain_timer_file"),
    *("metrics", "checks", "progress"),
}
_UNSUPPORTED_KEYS = {"use_preprocess_compilation_scripts"}
_UNSUPPORTED_REQUEST_KEYS = {"extra_ld_vars", "update_tags_by_target_platform2"}
_PLACEHOLDER = (
    r"\$#(src_path_local|ck_take_from_\{.*?\}|dataset_filename_\d+|dataset_number"
    r"|script_ext|up_dir|dir_sep|env1)#\$"
)


def is_used(value: object) -> bool:
    """Whether a value says anything. CK 2's templates leave most keys present and blank."""
    return value not in (None, "", "no", [], {})


def compiler_variable(meta: Mapping[str, Any]) -> str:
    return str(meta.get("compiler_env") or "CK_CC")


def is_ck2(meta: Mapping[str, Any]) -> bool:
    commands = list(meta.get("run_cmds", {}).values())
    return (
        _uses(meta, _PROGRAM_KEYS | _UNSUPPORTED_KEYS)
        or any(REPEAT in owner.get("run_vars", ()) for owner in (meta, *commands))
        or any(_uses(command, _COMMAND_KEYS) for command in commands)
        or any(_uses(command["run_time"], _RUN_TIME_KEYS) for command in commands)
        or bool(re.search(_PLACEHOLDER, json.dumps(commands)))
    )


def unsupported_in_build(meta: Mapping[str, Any]) -> list[str]:
    """The keys that ck lacks, and without which the build would be another."""
    return sorted(key for key in _UNSUPPORTED_KEYS if is_used(meta.get(key)))


def passed_over(meta: Mapping[str, Any], command: Mapping[str, Any]) -> Iterator[str]:
    """Keys that a run goes on without. Those with a ``#`` or a space in them are comments."""
    for key, value in command["run_time"].items():
        is_known = key in _RUN_TIME_KEYS | _SHARED_RUN_TIME_KEYS or key.endswith("_win")
        if not is_known and key.isidentifier() and is_used(value):
            yield f"run_time.{key}"
    for owner, group in ((meta, "compile_deps"), (meta, "run_deps"), (command, "run_deps")):
        for name, request in owner.get(group, {}).items():
            keys = sorted(_UNSUPPORTED_REQUEST_KEYS & request.keys())
            yield from (f"{group}.{name}.{key}" for key in keys)


def problems(entry: Entry) -> list[str]:
    try:
        meta = entry.checked_meta()
    except CkError:
        return []  # ck validate has already said why
    commands = meta.get("run_cmds", {}).values()
    keys = [*unsupported_in_build(meta), *(k for c in commands for k in passed_over(meta, c))]
    return [f"{key} is not supported" for key in dict.fromkeys(keys)]


def _uses(mapping: Mapping[str, Any], keys: set[str]) -> bool:
    return any(is_used(mapping.get(key)) for key in keys)
