import subprocess

from hypothesis import given
from hypothesis import strategies as st

from ck_package.recipes.placeholders import Placeholders
from ck_program.running.shell_text import shell_command

PLACES = [
    "printf %s {}",
    'printf %s "{}"',
    "printf %s '{}'",
    'printf %s "$(printf %s {})"',
    "printf %s \"$(printf %s '{}')\"",
    'true "it\'s #" \\" \'"\\\'; printf %s {}',
    "# it's a comment\nprintf %s {}",
]


@given(st.sampled_from(PLACES), st.text("ab '\"`$\\(){}*;&|<>#~!é\t", max_size=8))
def test_a_value_stays_text_wherever_it_stands(place, value):
    argv = shell_command(place.format("$#value#$"), Placeholders("test", {"value": value}))
    assert subprocess.check_output(argv, text=True) == value
