"""Finding the features of a CK 2 package or soft that ck lacks, without running its code."""

from __future__ import annotations

from collections.abc import Iterator

from ck import Context, Entry, NotFound

_KEYS = {
    "aux_uoa": "the entry that it names is not looked at",
    "need_gpgpu_info": "its hooks are told of no GPU",
    "no_install_path": "it gets an install folder like any other",
    "skip_setup": "it gets an env like any other",
}
_CUSTOMIZE_KEYS = {
    "env_mapping": "ck asks no questions, so those variables stay unset",
    "extra_static_libs": "only its main library is linked",
    "soft_file_as_env": "name the file with --full_path",
}
_REQUEST_KEYS = {"repeat_at_the_end": "each dependency is applied once, in the order of sort"}
_REFERENCES = (
    "soft_uoa",
    "use_scripts_from_another_entry",
    "use_preprocess_scripts_from_another_entry",
    "use_customize_script_from_another_entry",
)


def unsupported_keys(entry: Entry) -> Iterator[str]:
    meta = entry.checked_meta()
    places = [("", meta, _KEYS), ("customize.", meta.get("customize", {}), _CUSTOMIZE_KEYS)]
    places += [(f"deps.{name}.", dep, _REQUEST_KEYS) for name, dep in meta.get("deps", {}).items()]
    for where, values, keys in places:
        for key, outcome in keys.items():
            if values.get(key) not in (None, "", "no", [], {}):
                yield f"{where}{key} is not supported: {outcome}"


def problems(context: Context, entry: Entry) -> Iterator[str]:
    from ck_legacy.packages.softs import referenced

    yield from unsupported_keys(entry)
    for key in _REFERENCES:
        try:
            holder = referenced(context, entry, key)
        except NotFound as error:
            yield error.message.removeprefix(f"{entry}: ")
            continue
        script = entry.meta.get("process_script") if key == "use_scripts_from_another_entry" else ""
        if script and not (holder.path / f"{script}.sh").is_file():
            yield f"process_script: {holder} has no {script}.sh"
