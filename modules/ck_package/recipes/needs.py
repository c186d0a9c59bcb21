"""What a package, program or dataset asks for in its ``deps``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ck import Context, TagQuery, as_flag, as_list
from ck_package.recipes.placeholders import Placeholders
from ck_package.recipes.versions import VersionRange
from ck_platform import Target

_KEYS = {
    *("tags", "no_tags", "version_from", "version_to", "env", "params", "when", "hint", "sort"),
    *("only_for_host_os_tags", "only_for_target_os_tags", "force_target_as_host", "skip_linking"),
}


class Need(NamedTuple):
    """One item of ``deps``, with its placeholders filled."""

    name: str
    tags: TagQuery
    versions: VersionRange = VersionRange()
    for_host: bool = False
    linked: bool = True
    variables: Mapping[str, str] = {}
    params: Mapping[str, str] = {}
    hint: str = ""
    any_tags: tuple[TagQuery, ...] = ()
    detects: bool = True

    def __str__(self) -> str:
        return f"{self.name} (tags {self.tags} {self.versions}".rstrip() + ")"

    @property
    def is_compiler(self) -> bool:
        return "compiler" in self.tags.required

    def accepts(self, tags: Iterable[str], version: str) -> bool:
        tags = list(tags)
        has_any = not self.any_tags or any(query.accepts(tags) for query in self.any_tags)
        return has_any and self.tags.accepts(tags) and version in self.versions


def read_needs(
    context: Context,
    deps: Mapping[str, Any],
    placeholders: Placeholders,
    host: Target,
    target: Target,
) -> list[Need]:
    """The requests that apply, in the order in which to resolve them: compilers first."""
    deps, variables = dict(deps), placeholders.variables
    for name, dep in deps.items():
        if dep.keys() - _KEYS:  # plugins read the keys that are not ck's own
            given = {"request": dep, "variables": variables, "target": target}
            for changes in context.plugins.collect("ck_request", **given):
                deps[name] = {**deps[name], **changes}
    needs = [
        Need(
            name,
            TagQuery.parse(placeholders.words(as_list(dep["tags"])), dep.get("no_tags")),
            VersionRange(dep.get("version_from"), dep.get("version_to")),
            for_host=as_flag(dep.get("force_target_as_host")),
            linked=not as_flag(dep.get("skip_linking")),
            variables=placeholders.mapping(dep.get("env")),
            params=placeholders.mapping(dep.get("params")),
            hint=dep.get("hint", ""),
            any_tags=tuple(map(TagQuery.parse, dep.get("any_tags", ()))),
            detects=not dep.get("skip_detection"),
        )
        for name, dep in sorted(deps.items(), key=lambda item: item[1].get("sort", 0))
        if not dep.get("skip")
        and host.has_any_tag(dep.get("only_for_host_os_tags"))
        and target.has_any_tag(dep.get("only_for_target_os_tags"))
        and placeholders.meet(dep.get("when", {}))
    ]
    return sorted(needs, key=lambda need: not need.is_compiler)


def with_compiler(deps: Mapping[str, Any]) -> dict[str, Any]:
    """``deps`` with a request for any C compiler, unless they ask for a compiler already."""
    for tags in (set(as_list(dep["tags"])) for dep in deps.values() if "when" not in dep):
        languages = {tag for tag in tags if tag.startswith("lang-")}
        if "compiler" in tags and (not languages or languages & {"lang-c", "lang-cpp"}):
            return dict(deps)
    return {"compiler": {"tags": "compiler,lang-c"}, **deps}
