"""The classes that build and run a CK 2 program."""

from ck_legacy.programs.compilation import Ck2Compilation
from ck_legacy.programs.invocation import Ck2Invocation
from ck_legacy.programs.program import Ck2Program
from ck_legacy.programs.running import Ck2Run
from ck_program import Dialect

CK2 = Dialect(Ck2Program, Ck2Compilation, Ck2Invocation, Ck2Run)
