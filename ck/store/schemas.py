"""Checking metas against their module's JSON Schema.

Importing jsonschema takes longer than a warm run, so each pass is remembered in the cache
under a hash of the meta and the schemas together.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck.documents import read_document
from ck.errors import CkError, did_you_mean
from ck.home import bundled
from ck.names import Cid
from ck.store.repo import Module

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

    from ck.store.store import Store

_COMMON = bundled("schemas") / "common.schema.json"
_MISSPELLING = 0.88  # likeness at which `check` is near `checks`, and no CK 2 key is near ours
_SHOWN_PROBLEMS = 5
_SHOWN_CHARACTERS = 200


class _Remarks:
    """What validation notices besides errors. ``known`` holds each object's keys, by its id."""

    def __init__(self) -> None:
        self.is_strict = False
        self.doubts: set[str] = set()
        self.ignored: set[str] = set()
        self.known: dict[int, set[str]] = {}


class Schemas:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._validators: dict[Path, Validator] = {}
        self._remarks = _Remarks()

    def check(self, module: Module, meta: dict[str, Any], source: object) -> list[str]:
        """Raise if the schema forbids a meta. Returns the keys to ignore, after a warning."""
        if (passed := self._pass_file(module, meta, "")).exists():
            return []
        problems, doubts = self.review(module, meta)
        for doubt in doubts:
            self._store.warn(f"{source}: {doubt}")
        if problems:
            shown = "; ".join(problems[:_SHOWN_PROBLEMS])
            raise CkError(f"{source}: not a valid {module.name}: {shown}")
        if not doubts:
            _remember(passed)
        return sorted(self._remarks.ignored)

    def check_strictly(
        self,
        module: Module,
        meta: dict[str, Any],
        error_at: Callable[[Sequence[object], str, str], CkError],
    ) -> None:
        """Raise for the first key that the schema does not know, or value that it forbids."""
        if (passed := self._pass_file(module, meta, "strict")).exists():
            return
        from jsonschema.exceptions import best_match

        errors = self._errors(module, meta, is_strict=True)
        for keys, known in _unknown_keys(meta, self._remarks.known):
            hint = did_you_mean(str(keys[-1]), known) or f"known here: {', '.join(sorted(known))}"
            raise error_at(keys, f"unknown key {keys[-1]}", hint)
        if errors:
            raise error_at(list(best_match(errors[:1]).absolute_path), _explain(errors[0]), "")
        _remember(passed)

    def review(self, module: Module, meta: dict[str, Any]) -> tuple[list[str], list[str]]:
        """What the schema forbids, and the unknown keys that look like misspelled known ones."""
        errors = self._errors(module, meta, is_strict=False)
        return sorted({_explain(error) for error in errors}), sorted(self._remarks.doubts)

    def _errors(
        self, module: Module, meta: dict[str, Any], is_strict: bool
    ) -> list[ValidationError]:
        from jsonschema import SchemaError
        from referencing.exceptions import Unresolvable

        vars(self._remarks).update(vars(_Remarks()), is_strict=is_strict)
        try:
            for path in (paths := (_COMMON, self._schema_file(module))):
                if path not in self._validators:
                    self._validators[path] = _validator(path, self._remarks)
            return [e for path in paths for e in self._validators[path].iter_errors(meta)]
        except (SchemaError, Unresolvable) as error:
            raise CkError(f"{path}: not a usable schema: {str(error).splitlines()[0]}") from error

    def _pass_file(self, module: Module, meta: dict[str, Any], kind: str) -> Path:
        schemas = _COMMON.read_bytes() + self._schema_file(module).read_bytes()
        digest = hashlib.sha256(schemas + f"{kind}{meta!r}".encode())
        return self._store.home.cache / "checked" / digest.hexdigest()[:32]

    @staticmethod
    def bundled_file(name: str) -> Path:
        """Where the bundled schema of a module, or of some other format, lies."""
        return _COMMON.with_name(f"{name}.schema.json")

    def _schema_file(self, module: Module) -> Path:
        """A bundled schema, else the ``schema.json`` in the module's own entry."""
        shipped = self.bundled_file(module.name)
        # A user's module may be named like a format that is no module, such as `record`.
        if shipped.exists() and not self._store.own_module(module.name):
            return shipped
        for entry in self._store.entries(Cid(module="module", entry=module.uid)):
            if (entry.path / "schema.json").exists():
                return entry.path / "schema.json"
        return _COMMON


def schema_problems(schema: Mapping[str, Any], value: object) -> list[str]:
    """What a JSON Schema forbids in a value. ``multipleOf`` is judged in decimal."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    kind = validators.extend(Draft202012Validator, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
    return [_explain(error) for error in kind(schema, registry=Registry()).iter_errors(value)]


def _remember(passed: Path) -> None:
    with contextlib.suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()


def _unknown_keys(
    value: object, known: Mapping[int, set[str]], keys: tuple[object, ...] = ()
) -> Iterator[tuple[tuple[object, ...], set[str]]]:
    """The way to each key that its object's schemas do not list, and the keys that they do."""
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if id(value) in known and key not in known[id(value)]:
                yield (*keys, key), known[id(value)]
            yield from _unknown_keys(item, known, (*keys, key))


def _multiple_of(
    validator: Validator, unit: float, value: Any, schema: object
) -> Iterator[ValidationError]:
    """jsonschema divides floats, by which 0.3 is no multiple of 0.1 and a long number overflows."""
    from fractions import Fraction

    from jsonschema import ValidationError

    if not validator.is_type(value, "number"):
        return
    is_finite = all(abs(number) < math.inf for number in (value, unit))
    if not is_finite or Fraction(str(value)) % Fraction(str(unit)):
        yield ValidationError(f"{value!r} is not a multiple of {unit}")


def _validator(path: Path, remarks: _Remarks) -> Validator:
    from difflib import get_close_matches

    from jsonschema import Draft202012Validator, validators
    from referencing import Registry, Resource

    schema = read_document(path)
    kind = validators.validator_for(schema, default=Draft202012Validator)
    if path.parent != _COMMON.parent:
        kind.check_schema(schema)
    # An explicit registry also keeps a schema's $ref from reaching the network.
    registry: Registry[Any] = Registry()
    common = Resource.from_contents(read_document(_COMMON))

    def properties(validator: Validator, known: dict[str, Any], value: Any, part: Any) -> Any:
        if isinstance(value, dict) and remarks.is_strict:
            others = value if part.get("additionalProperties") else ()
            remarks.known.setdefault(id(value), set()).update(known, others)
        elif isinstance(value, dict):
            for key in value.keys() - known.keys():
                for near in get_close_matches(key, known.keys() - value.keys(), 1, _MISSPELLING):
                    # "key#" is how CK 2's users write a comment, and "no_key" is a key of its own
                    if key.isidentifier() and key != f"no_{near}":
                        remarks.doubts.add(
                            f"the unknown key {key} is ignored; did you mean {near}?"
                        )
        for error in kind.VALIDATORS["properties"](validator, known, value, part):
            # A key that came after the first release may be an old entry's own, and mean nothing.
            rule = known[key := error.path[0]] if error.path else True
            excuse = isinstance(rule, dict) and not remarks.is_strict and rule.get("ignoredIf")
            if excuse and validator.evolve(schema=excuse).is_valid(value[key]):
                remarks.doubts.add(f"the key {key} is ignored: {_explain(error)}")
                remarks.ignored.add(str(key))
            else:
                yield error

    keywords = {"properties": properties, "multipleOf": _multiple_of}
    extended = validators.extend(kind, keywords)  # type: ignore[no-untyped-call]
    schema.pop("$schema", None)  # else following a $ref would go back to the plain validator
    common.contents.pop("$schema")
    validator: Validator = extended(schema, registry=registry.with_resource(_COMMON.name, common))
    return validator


def _explain(error: ValidationError) -> str:
    from jsonschema.exceptions import best_match

    cause = best_match([error])
    message = cause.message
    if cause.validator == "not" and isinstance(cause.schema, dict):
        message = cause.schema.get("description", message)
    if len(message) > _SHOWN_CHARACTERS:
        message = f"{message[: _SHOWN_CHARACTERS // 2]} ... {message[-_SHOWN_CHARACTERS // 2 :]}"
    place = ".".join(map(str, cause.absolute_path))
    return f"{place}: {message}" if place else message
