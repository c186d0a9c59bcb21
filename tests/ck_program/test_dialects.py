"""An outside plugin's dialect, written against the import paths of release c8f1490."""

PLUGIN = """
from dataclasses import dataclass, replace

from ck import hookimpl
from ck_program.compilation import Compilation
from ck_program.dialect import Dialect
from ck_program.invocation import Invocation
from ck_program.program import Program
from ck_program.running import Run

@dataclass(frozen=True)
class MyProgram(Program):
    @property
    def meta(self):
        return {"source_files": self.entry.meta["my_sources"]}

    def options_for_run(self, context, given):
        return replace(given, flags="-DN=7")

@dataclass(frozen=True)
class MyCompilation(Compilation):
    def note_request(self):
        print("noted")

@dataclass(frozen=True)
class MyInvocation(Invocation):
    @property
    def run_time(self):
        return {"argv": [*super().run_time["argv"], "word"], "metrics": {"n": r"word (.+)"}}

@dataclass(frozen=True)
class MyRun(Run):
    def execute(self):
        characteristics, curves = super().execute()
        return {**characteristics, "twice": 2 * characteristics["n"]}, curves

@hookimpl
def ck_program_dialects(entry):
    return [Dialect(MyProgram, MyCompilation, MyInvocation, MyRun)] * ("my_sources" in entry.meta)
"""
MAIN = '#include <stdio.h>\nint main(int c, char **v) { printf("%s %d", v[1], N); return 0; }\n'


def test_each_class_of_an_outside_dialect_takes_part(cli, tmp_path):
    info = tmp_path / "site" / "mine-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ck]\nmine = my_dialect\n")
    (info.parent / "my_dialect.py").write_text(PLUGIN)
    cli.env["PYTHONPATH"] = str(info.parent)
    cli.add("program:p", {"my_sources": ["main.c"]}, {"main.c": MAIN})
    assert "noted" in cli.ok("compile", "program:p", "--flags=-DN=1").stdout
    assert cli.json("run", "program:p")["characteristics"]["twice"] == 14
