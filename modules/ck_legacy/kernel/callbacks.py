"""Actions of CK 2's built-in modules that hooks may call, but that are not ck commands."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Callable
from typing import NamedTuple

from ck import Cid, CkError, as_flag
from ck_legacy.kernel import system
from ck_legacy.session import Values, current


class Callback(NamedTuple):
    action: str
    module: tuple[str, ...]
    function: Callable[[Values], Values]


def _library_paths(inputs: Values) -> Values:
    """Return the ``env.sh`` lines that export library search paths."""
    lines = []
    for variable, key in (
        ("LD_LIBRARY_PATH", "dynamic_lib_path"),
        ("LIBRARY_PATH", "static_lib_path"),
    ):
        given = inputs.get(key) or inputs.get("lib_path") or []
        if folders := ":".join(filter(None, [given] if isinstance(given, str) else given)):
            quoted = re.sub(r'([\\"$`])', r"\\\1", folders)
            lines.append(f'export {variable}="{quoted}":${variable}\n')
    return {"script": "".join(["\n", *lines]) if lines else ""}


def _library_version(inputs: Values) -> Values:
    """Read a library's version from the name of its link's target, or of a file beside it."""
    folder, name = os.path.split(inputs["path"])
    beside = sorted(os.listdir(folder), key=len, reverse=True) if os.path.isdir(folder) else []
    kin = [other for other in beside if other.startswith(f"{name}.")]
    for candidate in (os.path.realpath(inputs["path"]), *kin):
        if found := re.search(r"\.so\.(\d[\d.]*)$|[.-](\d[\d.]*)\.(?:dylib|so)$", candidate):
            return {"version": found[1] or found[2]}
    return {"version": ""}


def _shell(inputs: Values) -> Values:
    store, target = current().context.store, inputs.get("target_os")
    if target and as_flag(store.entry(Cid("", "os", target)).meta.get("remote")):
        raise CkError(f"the action shell of os is not supported on a device, such as {target}")
    done = system.run_and_get_stdout({"cmd": inputs["cmd"], "shell": "yes"})
    return done | {f"{name}_lst": done.get(name, "").split("\n") for name in ("stdout", "stderr")}


def _command_output(inputs: Values) -> Values:
    done = _shell({"cmd": inputs["cmd"]})
    if done.get("return_code"):
        raise CkError(f"{inputs['cmd']} ended with status {done['return_code']}")
    return {"output_lines": done.get("stdout", "").splitlines()}


def _host_system(inputs: Values) -> Values:
    if inputs.get("target_os") or inputs.get("device_id"):
        raise CkError("the action detect of platform.os is supported only for this machine")
    try:
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        name = f"{platform.system()} {platform.release()}"
    names = {"name": name, "name_long": platform.platform(), "name_short": platform.system()}
    return {"features": {"os": names | {"bits": system.get_os_ck({})["bits"]}}}


def _borrowed_function(inputs: Values) -> Values:
    """Call a function in another entry's script, as one package's hook does with another's."""
    from ck_legacy import kernel
    from ck_legacy.scripts import load_script

    if not (inputs.get("code") and inputs.get("func")):
        raise CkError("the action run of script is supported only with the keys code and func")
    context, module = current().context, inputs.get("script_module_uoa") or "script"
    entry = context.store.entry(Cid(inputs.get("repo_uoa", ""), module, inputs.get("data_uoa", "")))
    script = load_script(context, entry.path / f"{inputs['code']}.py", kernel)
    return script.invoke(inputs["func"], {"ck_kernel": kernel, **inputs.get("dict", {})})


_OS = ("os", "0440cb72c2bc5cc6")
CALLBACKS = (
    Callback("lib_path_export_script", _OS, _library_paths),
    Callback("shell", _OS, _shell),
    Callback("run_and_get_stdout", _OS, _shell),
    Callback("run", ("script", "84e27ad9dd12e734"), _borrowed_function),
    Callback("search_version", ("soft", "5e1100048ab875d7"), _library_version),
    Callback("capture_command_output", ("misc", "cddc5e04b0da610e"), _command_output),
    Callback("detect", ("platform.os", "41e31cc4496b8a8e"), _host_system),
)
