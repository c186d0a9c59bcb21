"""Reading a CK 2 ``package`` as a recipe, with templated variables and a shell script."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ck import Cid, CkError, Context, NotFound, as_text
from ck_legacy.packages.builder import ProcessScript
from ck_legacy.packages.softs import LAST_CHOICE, referenced, toolchain_of
from ck_package import Builder, Placeholders, Recipe, Unsuitable

_PATH_TO_CID = re.compile(r"\$#path_to_cid=([^#]*)#\$")


@dataclass(frozen=True)
class ScriptRecipe(Recipe):
    context: Context

    @cached_property
    def meta(self) -> dict[str, Any]:
        meta = dict(self.entry.checked_meta())
        layers = [meta.get("customize", {}), *(v.get("extra_customize", {}) for v in self.chosen)]
        meta["customize"] = _layered(layers, self.placeholders.variables)
        if not meta.get("deps"):
            meta["deps"] = self._soft_meta.get("deps", {})
        if toolchain := toolchain_of(self.tags):
            meta["toolchain"] = toolchain
            meta["customize"]["sort"] = LAST_CHOICE
        return meta

    @cached_property
    def placeholders(self) -> Placeholders:
        declared = self.entry.checked_meta().get("customize", {}).get("install_env", {})
        layers = [declared, *(v.get("extra_env", {}) for v in self.chosen), self.given_variables]
        for name in self.given_params:
            raise CkError(f"{self.entry} has no parameter {name}", hint="use --env.NAME=VALUE")
        variables = {name: as_text(value) for name, value in _layered(layers).items()}
        return Placeholders(str(self.entry), {}, variables)

    def builder(self, context: Context) -> Builder:
        try:
            declared = {
                name: self._with_paths(value)
                for name, value in self.placeholders.variables.items()
                if name not in self.given_variables
            }
            return ProcessScript(context, self.entry, declared)
        except NotFound as error:
            raise Unsuitable(error.message, hint=error.hint) from error

    def _with_paths(self, text: str) -> str:
        def path(match: re.Match[str]) -> str:
            try:
                return str(self.context.store.entry(Cid.parse(match[1])).path)
            except NotFound as error:
                raise NotFound(f"{self.entry}: in {match[0]}: {error.message}") from error

        return _PATH_TO_CID.sub(path, text.replace("$#sep#$", "/"))

    @property
    def _soft_meta(self) -> dict[str, Any]:
        try:
            return referenced(self.context, self.entry, "soft_uoa").checked_meta()
        except CkError:  # the builder says so, if this package is ever chosen
            return {}


def _layered(
    layers: list[Mapping[str, Any]], variables: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Merge layers of variables, with later ones winning.

    ``*NAME`` is a template, filled in from ``variables`` or else from the result.
    """
    values, templates = {}, {}
    for layer in layers:
        for key in sorted(layer, key=lambda key: key.startswith("*")):
            name = key.removeprefix("*")
            values[name], templates[name] = layer[key], name != key
    known = values if variables is None else variables
    for name in filter(templates.get, values):
        template = as_text(values[name])
        values[name] = re.sub(r"\$<<(\w+)>>\$", lambda m: as_text(known.get(m[1])), template)
    return values
