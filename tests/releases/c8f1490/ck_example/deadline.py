"""A ``deadline`` entry names a program and the seconds that it may take."""

from collections.abc import Iterator
from dataclasses import dataclass

from ck import Cid, CkError, Context, action


@dataclass(frozen=True)
class Met:
    seconds: float
    allowed_s: float

    def view(self) -> Iterator[str]:
        yield f"Took {self.seconds:.3f} s of the {self.allowed_s} s allowed"


@action("enforce", module="deadline")
def enforce(context: Context, cid: Cid, *, target: str = "") -> Met:
    """Run a deadline's program, and fail if it takes too long.

    Args:
        target: The machine to run on.

    Example:
        ck enforce deadline:quick
    """
    entry = context.store.entry(cid)
    program, allowed_s = entry.meta.get("program"), entry.meta.get("seconds")
    if not program or not isinstance(allowed_s, (int, float)):
        hint = f"ck update {entry} --dict.program=NAME --dict.seconds=10"
        raise CkError(f"{entry} needs a program and a number of seconds", hint=hint)
    run = context.call({"action": "run", "cid": f"program:{program}", "target": target})
    seconds = run.characteristics["execution_time"]
    if seconds > allowed_s:
        raise CkError(f"{program} took {seconds:.3f} s, and {entry} allows {allowed_s} s")
    return Met(seconds, allowed_s)
