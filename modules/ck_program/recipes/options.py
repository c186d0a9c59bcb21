"""What a user may choose about a build or a run, as groups of flags that actions share."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from ck import CkError, as_text

COMPILER_OPTIONS = ("flags", "lflags", "speed", "static")
MEASURING_OPTIONS = ("cases", "counters", "cpus", "prepare", "memcheck")
"""They came after the first release, and so yield their names to a program's parameters."""
_MAX_REPEAT = 2**31 - 1


class Place(NamedTuple):
    """The choices that decide the machine.

    Args (Machine):
        target: Where to run: a machine entry, an attached device's serial, or emulator.
        target_os: What to build for. Alone, it runs on an attached device, or else emulated.
    """

    target: str = ""
    target_os: str = ""

    @classmethod
    def of(cls, choices: Mapping[str, Any]) -> "Place":
        return cls(*(as_text(choices.get(name)) for name in cls._fields))


# Every ck run would pay for generating comparisons and reprs that nothing uses.
@dataclass(frozen=True, eq=False, repr=False)
class CompileOptions:
    """The options of every action that builds a program.

    Args (Parameters and building):
        params: A parameter that the program declares; --NAME=VALUE is short for it.
        flags: More compiler flags, which win over the program's own.
        lflags: More linker flags.
        speed: Compile with -O3.
        static: Link everything into the binary, for a machine with another C library.
        env: An environment variable for the run.
        deps: Meet the dependency NAME with the env of this UID, or one with these tags too.
            --deps.NAME.PARAM=VALUE and --deps.NAME.env.X=VALUE choose its package's options.
    """

    params: Mapping[str, Any] = field(default_factory=dict)
    flags: str = ""
    lflags: str = ""
    speed: bool = False
    static: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    deps: Mapping[str, str] = field(default_factory=dict)

    @property
    def compiler_options(self) -> list[str]:
        """The names of the options that are set and that only a compiler reads."""
        return [name for name in COMPILER_OPTIONS if getattr(self, name)]


@dataclass(frozen=True, eq=False, repr=False)
class LaunchOptions(CompileOptions):
    """The options of every action that runs a program, once or many times.

    Args (Running):
        cmd_key: Which of the program's run_cmds to run.
        dataset_uoa: The dataset to use.
        dataset_file: Which of the dataset's files to use, instead of the first.
        timeout: Seconds after which the program and all that it started are ended, and it fails.
        unparsed: More arguments for the program. Without an address, the command to run.

    Args (Measuring):
        cases: Only the cases that these names or patterns match.
        counters: Count instructions, cycles, branches, branch_misses, cache_references,
            cache_misses or page_faults.
        cpus: Pin the run to these CPUs, as in 0,2-3, or to the big or little ones.
        prepare: Shell text to run before each run, untimed.
        memcheck: First run under valgrind or the sanitizers, and fail on a leak or bad access.

    Args (For CK 2):
        repeat: How often a program with CT_REPEAT_MAIN loops, instead of calibrating that.
        skip_output_validation: Do not compare the output with the recorded reference.
    """

    cmd_key: str = ""
    dataset_uoa: str = ""
    dataset_file: str = ""
    timeout: float | None = None
    repeat: int | None = None
    skip_output_validation: bool = False
    unparsed: Sequence[str] = ()
    _: KW_ONLY
    cases: str = ""
    counters: Sequence[str] = ()
    cpus: str = ""
    prepare: str = ""
    memcheck: bool = False

    def __post_init__(self) -> None:
        if self.timeout is not None and self.timeout <= 0:
            raise CkError(f"--timeout must be above 0, got {self.timeout:g}")
        if self.repeat is not None and not 1 <= self.repeat <= _MAX_REPEAT:
            raise CkError(f"--repeat must be from 1 to {_MAX_REPEAT:,}, got {self.repeat}")


@dataclass(frozen=True, eq=False, repr=False)
class RunOptions(LaunchOptions):
    """The options of one run, once the machine is chosen.

    Args (For CK 2):
        overwrite_reference_output: Record this run's output as the reference.
        console: Show the output that a CK 2 program sends only to files.
    """

    overwrite_reference_output: bool = False
    console: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.skip_output_validation and self.overwrite_reference_output:
            raise CkError("give --skip_output_validation or --overwrite_reference_output, not both")
