"""The options that say how data is read."""

from dataclasses import dataclass, fields
from pathlib import Path

from ck import CkError
from ck_model.data.preprocessing import Recipe

NOT_OPTIONAL = "seed", "pretrained", "own_scaling", "only_tests"


@dataclass(frozen=True)
class DataOptions:
    """How to read data. But for the last three, each is the flag of the same name."""

    seed: int = 0
    size: int | None = None
    sequence_length: int | None = None
    tokenizer: Path | None = None
    label_column: str = ""
    mean: str = ""
    std: str = ""
    pretrained: bool = False
    """Whether the model comes with trained weights, and so expects ImageNet's scaling."""
    own_scaling: Recipe | None = None
    """What the model was last trained with, if its file says."""
    only_tests: bool = False
    """Whether nothing is trained, so that data without a test part is tested whole."""

    def __post_init__(self) -> None:
        for name in "size", "sequence_length":
            if (length := getattr(self, name)) is not None and length < 1:
                raise CkError(f"--{name} must be at least 1, got {length}")

    def allow_only(self, *names: str, path: Path | str, kind: str) -> None:
        """Refuse any other option, since it would have no effect on this kind of data."""
        for option in fields(self):
            is_given = getattr(self, option.name) != option.default
            if is_given and option.name not in (*names, *NOT_OPTIONAL):
                problem = f"--{option.name} has no effect on {path}, which holds {kind}"
                raise CkError(problem, hint="leave it out")
