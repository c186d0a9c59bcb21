"""Parameters with decimal steps, with very long values, and with names that ck also uses."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ck
from ck_package.recipes.constraints import holds

LONG = "9" * 400


def echoing(cli, params, **meta):
    argv = ["echo", *(f"$#{name}#$" for name in params)]
    commands = {"default": {"run_time": {"argv": argv}}}
    cli.add("program:p", {"params": params, "run_cmds": commands, **meta})
    return lambda *words: cli.ok("run", "program:p", *words).stdout.splitlines()[0]


def test_steps_and_constraints_are_decimal(cli):
    params = {"rate": {"type": "number", "multipleOf": 0.1}}
    run = echoing(cli, params, constraints=["rate * 3 <= 2.1", "rate + 0.6 >= 0.9"])
    assert [run("--rate=0.3"), run("--rate=0.7")] == ["0.3", "0.7"]
    assert "0.35 is not a multiple of 0.1" in cli.fails("run", "program:p", "--rate=0.35").stderr
    assert "does not hold" in cli.fails("run", "program:p", "--rate=0.8").stderr


@given(st.integers(-(10**6), 10**6), st.integers(1, 30), st.integers(-6, 3))
def test_a_multiple_is_one_in_decimal(digits, unit_digits, exponent):
    value, unit = (float(Decimal(number).scaleb(exponent)) for number in (digits, unit_digits))
    expected = digits % unit_digits == 0
    assert holds("value % unit == 0", {"value": value, "unit": unit}) == expected
    assert (not ck.schema_problems({"multipleOf": unit}, value)) == expected


def test_a_modules_schema_has_decimal_steps(cli):
    schema = {"properties": {"rate": {"multipleOf": 0.1}}}
    cli.add("module:thing", files={"schema.json": json.dumps(schema)})
    for number, rate in enumerate(("0.3", LONG)):
        cli.ok("add", f"thing:t{number}", f"--dict.rate={rate}")
    cli.ok("validate", "thing")
    assert "not a multiple" in cli.fails("add", "thing:bad", "--dict.rate=0.35").stderr


def test_a_very_long_number_is_judged_like_any_other(cli):
    params = {"n": {"type": "integer", "multipleOf": 1.5}, "x": {"type": "number", "default": 1}}
    assert echoing(cli, params)(f"--n={LONG}") == f"{LONG} 1"
    error = cli.fails("run", "program:p", f"--n={LONG}8").stderr
    assert ("not a multiple of 1.5" in error, len(error) < 300) == (True, True)
    assert "expects a number" in cli.fails("run", "program:p", f"--x={LONG}").stderr


@pytest.mark.parametrize("value", [LONG, "nan"], ids=["long", "nan"])
def test_a_dependency_cannot_ask_for_a_number_that_is_none(cli, value):
    cli.add("package:lib", {"tags": ["z"], "params": {"x": {"type": "number", "minimum": 0}}})
    cli.add("package:user", {"deps": {"z": {"tags": "z", "params": {"x": value}}}})
    assert "must be a finite number" in cli.fails("install", "package:user").stderr


def test_a_parameter_may_be_named_like_a_short_flag(cli):
    run = echoing(cli, {"f": {"default": 1}, "h": {"default": False}})
    assert [run("--f=3", "--h"), run("f=4", "h=no"), run("-f=5")] == ["3 yes", "4 no", "5 no"]
    assert run("-h").startswith("Usage")
    assert cli.ok("run", "program:-", "--f=6", "--h", input="p").stdout.startswith("6 yes")
    assert "write --f=3" in cli.fails("run", "program:p", "--f", "3").stderr


def test_the_short_flags_keep_their_other_spellings(cli):
    for flag in ("--f", "--f=yes", "-f"):
        cli.add("dataset:d")
        cli.ok("rm", flag, "dataset:d")
    assert cli.ok("rm", "--h").stdout.startswith("Usage")
    assert cli.ok("--h").stdout == cli.ok("--help").stdout
    assert "unknown option --h" in cli.fails("run", "program:train-bench", "--h=3").stderr


def test_a_parameter_that_cks_own_option_hides_is_not_lost_in_silence(cli):
    run = echoing(cli, {"action": {"default": "train"}, "debug": {"default": False}})
    assert run("--params.action=test", "--params.debug") == "test yes"
    assert "--params.action" in cli.fails("run", "program:p", "--action=test").stderr
    assert "--params.action" in cli.ok("run", "program:p", "--help").stdout
    assert "--params.debug" in cli.ok("run", "program:p", "--debug").stderr


def test_a_default_may_depend_on_another_parameter(cli):
    other = [{"when": {"rule": "fine"}, "default": 0.001}]
    params = {"rule": {"default": "coarse"}, "rate": {"default": 0.1, "other_defaults": other}}
    run = ["sh", "-c", "echo rate $#rate#$"]
    cli.add("program:p", {"params": params, "run": run, "metrics": {"seen": r"rate (\S+)"}})
    assert (
        cli.json("run", "program:p", "--rule=fine", "--rate=0.1")["characteristics"]["seen"] == 0.1
    )
    points = cli.json("benchmark", "program:p", "--sweep.rule=coarse,fine", "--repetitions=1")[
        "points"
    ]
    rates = [(point["params"]["rate"], point["statistics"]["seen"]["min"]) for point in points]
    assert rates == [(0.1, 0.1), (0.001, 0.001)]
