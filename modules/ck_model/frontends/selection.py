"""Which of a model's weights are trained, as chosen with `--train`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from ck import CkError, did_you_mean


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def check_patterns(patterns: Sequence[str], trained: Sequence[str], fixed: Sequence[str]) -> None:
    """Refuse a pattern that has not made any weight a trained one."""
    for pattern in patterns:
        if any(fnmatchcase(name, pattern) for name in trained):
            continue
        if names := [name for name in fixed if fnmatchcase(name, pattern)]:
            raise CkError(
                f"--train: '{pattern}' matches only what cannot be trained: {', '.join(names)}",
                hint="settings and running statistics have no gradient",
            )
        hint = did_you_mean(pattern, [*trained, *fixed]) or "ck show model lists their names"
        raise CkError(f"--train: '{pattern}' matches no weight", hint=hint)
