"""One sample of a program: its timed run, and the further runs that counts and memory need.

No time ever comes from a run under valgrind, nor a case's count from a process that ran others.
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ck import CkError, Context, Reporter, did_you_mean
from ck_platform import NoCounters
from ck_program.readers.output import Curves
from ck_program.running.launch import Launch
from ck_program.running.metering import counter_names
from ck_program.running.run import CASES, Run

if TYPE_CHECKING:
    from ck_program.readers.cases import Case, Selection

INSTRUCTIONS, MEMORY = "instructions", "peak_memory_mb"
_MOST_ITERATIONS, _MOST_MARKED = 1_000_000, 1000
_VALGRIND_SLOWDOWN = 100
_SANITIZERS = "-fsanitize=address -fno-omit-frame-pointer -g"


class Sample(NamedTuple):
    characteristics: dict[str, Any]
    curves: Curves
    cases: list[Case]


class Sampler:
    """Samples a launch that is ready. ``needed`` names what must be measured besides its options.

    ``methods`` says by case, or under "" for a plain program, how its instructions were counted.
    Samplers that share ``iterations`` run each case equally often.
    """

    def __init__(
        self, launch: Launch, needed: Collection[str] = (), iterations: dict[str, int] | None = None
    ) -> None:
        self._launch, self._run = launch, launch.run
        self._needed, self._counters = set(needed), counter_names(launch.run.options.counters)
        self._iterations = {} if iterations is None else iterations
        self._uses_valgrind = False
        self._is_checked = not launch.run.options.memcheck
        self.methods: dict[str, str] = {}

    def sample(self, names: Sequence[str] = ()) -> Sample:
        """Run it, with just the cases of these ``names`` if any are given."""
        if not self._is_checked:
            self._check_memory()
        if (selection := self._run.invocation.selection) is None:
            return self._whole()
        selection = selection._replace(names=names)
        characteristics, curves = self._varied(selection, (), is_shown=True).execute()
        found = characteristics.pop(CASES)
        if not (cases := selection.among(found)) and not names:
            raise self._no_cases(selection.pattern, found)
        return Sample(characteristics, curves, [self._completed(case) for case in cases])

    def _whole(self) -> Sample:
        characteristics, curves = self._executed(None)
        if self._uses_valgrind and INSTRUCTIONS not in characteristics:
            characteristics[INSTRUCTIONS] = self._valgrind_count(None)[0]
        elif INSTRUCTIONS not in characteristics and INSTRUCTIONS in self._needed - {
            *self._counters
        }:
            self._counters.append(INSTRUCTIONS)  # a goal, which the program does not report itself
            return self._whole()
        if INSTRUCTIONS in self._counters:
            self.methods[""] = self._source
        return Sample(characteristics, curves, [])

    def _completed(self, case: Case) -> Case:
        """A case with what belongs to a process, from processes that run nothing else."""
        lacking = {*self._counters, *self._needed & {MEMORY, INSTRUCTIONS}} - case.values.keys()
        if case.error or not lacking:
            return case
        if INSTRUCTIONS in lacking and INSTRUCTIONS not in self._counters:
            self._counters.append(INSTRUCTIONS)
        reader = self._run.invocation.reader
        assert reader
        wanted = reader.counted_s / case.values.get("execution_time", reader.counted_s)
        count = min(10 ** max(round(math.log10(wanted)), 0), _MOST_ITERATIONS)
        count = min(count, _MOST_MARKED) if reader.marks else count  # each pause is a file
        try:
            used = self._alone(case.name, self._iterations.setdefault(case.name, count))
        except _CaseFailed as error:
            return case._replace(values={}, error=error.message)
        return case._replace(
            values={**case.values, **{k: v for k, v in used.items() if k not in case.values}}
        )

    def _alone(self, name: str, iterations: int) -> dict[str, float]:
        """A case's peak memory, and the counts of one iteration: what twice as many add."""
        from ck_program.readers.cases import Selection

        once, twice = (Selection("", [name], count) for count in (iterations, 2 * iterations))
        first, done = self._process_of(once)
        used = {MEMORY: first[MEMORY]} if MEMORY in first else {}
        if self._uses_valgrind:
            first[INSTRUCTIONS], done, region = self._valgrind_count(once)
            if region and done:
                used[INSTRUCTIONS] = region / done
                self.methods[name] = f"valgrind, for {'one' if done > 1 else 'the first'} iteration"
        if not (counters := [counter for counter in self._counters if counter not in used]):
            return used
        second, more = (
            self._process_of(twice)
            if counters != [INSTRUCTIONS] or not self._uses_valgrind
            else ({}, 0)
        )
        if self._uses_valgrind and INSTRUCTIONS in counters:
            second[INSTRUCTIONS], more, _ = self._valgrind_count(twice)
        if more != done and not 0 < 1.5 * done <= more:
            raise _CaseFailed("its iterations cannot be fixed, so it cannot be counted")
        if INSTRUCTIONS in counters:
            self.methods[name] = (
                f"{self._source}, for {'one iteration' if more > done else 'its process'}"
            )
        if more == done:
            return used | {counter: first[counter] for counter in counters}
        return used | {c: max(second[c] - first[c], 0) / (more - done) for c in counters}

    def _process_of(self, selection: Selection) -> tuple[dict[str, Any], int]:
        characteristics, _ = self._executed(selection)
        return characteristics, self._iterations_in(characteristics, selection)

    def _iterations_in(self, characteristics: dict[str, Any], selection: Selection) -> int:
        cases, call = characteristics[CASES], self._run.invocation
        assert call.reader
        if [case.name for case in cases] != selection.names or (
            self._counters and not call.reader.can_count
        ):
            raise CkError(
                f"{call.program} cannot run one case alone with its iterations fixed,"
                " which a case's memory and counts need",
                hint="with results: cases, obey CK_CASES and CK_ITERATIONS" * call.reader.can_count,
            )
        if cases[0].error:
            raise _CaseFailed(cases[0].error)
        return int(cases[0].iterations)

    def _executed(self, selection: Selection | None) -> tuple[dict[str, Any], Curves]:
        """A run with the machine's own counters, if it has them."""
        counters = [c for c in self._counters if not (c == INSTRUCTIONS and self._uses_valgrind)]
        if selection is None and counters != list(self._run.options.counters):
            self._run = self._varied(None, counters, is_shown=True)
        try:
            return (self._varied(selection, counters) if selection else self._run).execute()
        except NoCounters as error:
            if INSTRUCTIONS not in counters:
                raise
            if not (self._run.invocation.machine.is_remote or shutil.which("valgrind")):
                raise CkError(
                    error.message, hint="install valgrind, which can count them"
                ) from error
        self._uses_valgrind = True
        self._run.context.reporter.note(
            "This machine has no hardware counters, so instructions come from valgrind"
        )
        return self._executed(selection)

    @property
    def _source(self) -> str:
        return "valgrind" if self._uses_valgrind else "hardware"

    def _valgrind_count(self, selection: Selection | None) -> tuple[int, int, int | None]:
        """The instructions of a whole run, its iterations, and the instructions of just those."""
        from ck_program.running import valgrind

        call = self._run.invocation
        marks = call.reader.marks if call.reader else None
        run = self._under_valgrind(selection, valgrind.counting(self._run_path, marks))
        characteristics, _ = run.execute()
        done = self._iterations_in(characteristics, selection) if selection else 0
        total, region = valgrind.count(run.invocation.work, marks)
        if not total:
            raise CkError(
                "valgrind counted nothing", hint=f"its files are in {run.invocation.work}"
            )
        if region and not done:  # threads took turns at the marks
            raise _CaseFailed("valgrind cannot count the iterations of several threads")
        return total, done, region

    def _check_memory(self) -> None:
        from ck_program.running import valgrind

        run, call = self._run, self._run.invocation
        selection = call.selection and call.selection._replace(iterations=1)
        is_sanitized = "-fsanitize=" in str([run.options.flags, call.program.meta])
        if not is_sanitized and (call.machine.is_remote or shutil.which("valgrind")):
            run.context.reporter.note(f"Checking the memory of {call.program} with valgrind")
            try:
                self._under_valgrind(selection, valgrind.checking(self._run_path)).execute()
            finally:  # a bad access says more than the crash that it leads to
                valgrind.check(call.work, call.program)
        elif call.compilation and call.compilation.deps.toolchain:
            run.context.reporter.note(f"Checking the memory of {call.program} with the sanitizers")
            flags = f"{run.options.flags} {'' if is_sanitized else _SANITIZERS}".strip()
            options = replace(run.options, flags=flags, counters=())
            launch = Launch.planned(
                run.context, call.program, options, call.machine, self._launch.target
            )
            with launch.ready():
                replace(launch.run, context=self._silent).execute()
        else:
            raise CkError(f"--memcheck needs valgrind, since ck does not compile {call.program}")
        self._is_checked = True

    def _under_valgrind(self, selection: Selection | None, wrapper: list[str]) -> Run:
        run = self._varied(selection, ())
        # Else Python's work would differ from run to run, and symbols be looked up within a loop.
        variables = {"PYTHONHASHSEED": "0", "LD_BIND_NOW": "1", **run.invocation.variables}
        timeout = run.options.timeout and run.options.timeout * _VALGRIND_SLOWDOWN
        call = replace(run.invocation, wrapper=wrapper, variables=variables)
        return replace(run, invocation=call, options=replace(run.options, timeout=timeout))

    def _varied(
        self, selection: Selection | None, counters: Sequence[str], is_shown: bool = False
    ) -> Run:
        run = self._launch.run
        return replace(
            run,
            context=run.context if is_shown else self._silent,
            invocation=replace(run.invocation, selection=selection),
            options=replace(run.options, counters=counters),
        )

    @property
    def _silent(self) -> Context:
        context = self._run.context
        return context.once("silent", lambda: context.reporting_to(Reporter()))

    @property
    def _run_path(self) -> str:
        return str(self._run.invocation.placeholders.value("run_path"))

    def _no_cases(self, pattern: str, found: list[Case]) -> CkError:
        call = self._run.invocation
        if not pattern:
            return CkError(
                f"{call.program} reported no cases", hint=f"its files are in {call.work}"
            )
        hint = did_you_mean(pattern, (case.name for case in found))
        hint = hint or f"a pattern must match a whole name, as '{pattern.strip('*')}*' may"
        return NoCaseMatches(f"no case of {call.program} matches {pattern}", hint=hint)


class NoCaseMatches(CkError):
    """``--cases`` selects none of a program's."""


class _CaseFailed(CkError):
    pass
