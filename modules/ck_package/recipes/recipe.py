"""A package with its options chosen: variations, variables and parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ck import CkError, Context, Entry, TagQuery, as_flag, as_list, as_text, merged
from ck_package.recipes.files import own_files
from ck_package.recipes.hashing import digest, payload_digest
from ck_package.recipes.parameters import resolve_parameters
from ck_package.recipes.placeholders import Placeholders, check_variable_names

_DESCRIPTIVE_KEYS = ("desc", "description")


@dataclass(frozen=True)
class Recipe:
    """A package and its options. ``given_*`` leave out the defaults, which may still change."""

    entry: Entry
    variations: list[str]
    given_variables: dict[str, str]
    given_params: dict[str, Any]

    @classmethod
    def choose(
        cls,
        context: Context,
        entry: Entry,
        tags: TagQuery,
        variables: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Recipe:
        """The package with the variations that ``tags`` names, and the defaults that still fit."""
        check_variable_names(variables or {})
        recipe = cls(entry, _variations(entry, tags), dict(variables or {}), dict(params or {}))
        if "build" in entry.meta:
            return recipe
        readings = context.plugins.collect("ck_recipe", context=context, recipe=recipe)
        return next(iter(readings), recipe)

    def builder(self, context: Context) -> Any:
        """The ``Builder`` that its ``build.system`` names."""
        settings = self.meta.get("build", {})
        return builder_of(context, self.entry, settings)

    def __str__(self) -> str:
        return f"package:{self.entry.name}"

    @cached_property
    def meta(self) -> dict[str, Any]:
        meta = self.entry.checked_meta()
        customize = dict(meta.get("customize", {}))
        for variation in self.chosen:
            meta = merged(meta, variation.get("extra_meta", {}))
            customize |= variation.get("extra_customize", {})
        return {**meta, "customize": customize}

    @property
    def version(self) -> str:
        return as_text(self.meta["customize"].get("version"))

    @property
    def tags(self) -> list[str]:
        extra = [tag for chosen in self.chosen for tag in _extra_tags(chosen)]
        return [*self.entry.tags, *self.variations, *extra]

    @cached_property
    def placeholders(self) -> Placeholders:
        """Its parameters and version, and as variables those of the install."""
        params = resolve_parameters(self.entry, self.given_params)
        known = Placeholders(str(self.entry), {**params, "version": self.version})
        variables = known.mapping(self.meta["customize"].get("install_env"))
        for variation in self.chosen:
            variables |= known.mapping(variation.get("extra_env"))
        return Placeholders(known.owner, known.values, variables | self.given_variables)

    @cached_property
    def stamp(self) -> str:
        return recipe_stamp(self.entry)

    @property
    def chosen(self) -> list[dict[str, Any]]:
        return [self.entry.meta["variations"][name] for name in self.variations]


def builder_of(context: Context, entry: Entry, settings: Mapping[str, Any]) -> Any:
    """The ``Builder`` that a ``build`` object names, and that must read all its keys."""
    try:
        builder = context.plugins.find(
            "ck_builders", settings.get("system", "copy"), "build system"
        )
    except CkError as error:
        raise entry.error(["build", "system"], error.message, error.hint) from error
    for key in settings.keys() - {"system", *(builder.keys or settings)}:
        hint = f"it takes: {', '.join(builder.keys)}"
        raise entry.error(["build", key], f"{builder.name} takes no {key}", hint)
    return builder()


def recipe_stamp(package: Entry) -> str:
    """A hash of a package's meta and files."""
    meta = {key: value for key, value in package.meta.items() if key not in _DESCRIPTIVE_KEYS}
    return digest(meta, payload_digest(package.path, own_files(package)))


def offered_tags(package: Entry) -> list[str]:
    """Every tag that some choice of variations gives the package."""
    variations = package.meta.get("variations")
    named = variations.items() if isinstance(variations, dict) else ()
    extra = [tag for name, variation in named for tag in (name, *_extra_tags(variation))]
    return [*package.tags, *extra]


def _extra_tags(variation: object) -> list[str]:
    return as_list(variation.get("extra_tags")) if isinstance(variation, dict) else []


def _variations(entry: Entry, tags: TagQuery) -> list[str]:
    offered: dict[str, dict[str, Any]] = entry.checked_meta().get("variations", {})
    chosen = [name for name in offered if name in tags.required]
    for tag in tags.required:
        if tag not in entry.tags and not any(tag in _extra_tags(offered[name]) for name in chosen):
            chosen += [name for name in offered if tag in _extra_tags(offered[name])][:1]
    setters: dict[str, tuple[str, object]] = {}
    for name in chosen:
        for variable, value in offered[name].get("extra_env", {}).items():
            other, other_value = setters.setdefault(variable, (name, value))
            if other_value != value:
                raise CkError(f"{entry}: the variations {other} and {name} disagree on {variable}")
    settings = set(setters)
    for name, variation in offered.items():
        refused = not set(tags.excluded).isdisjoint([name, *_extra_tags(variation)])
        overridden = not settings.isdisjoint(variation.get("extra_env", {}))
        if as_flag(variation.get("on_by_default")) and not (refused or overridden):
            chosen.append(name)
            settings.update(variation.get("extra_env", {}))
    return sorted(set(chosen))
