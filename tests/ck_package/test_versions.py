import re
import subprocess
import sys

import packaging.version
from hypothesis import given
from hypothesis import strategies as st

from ck_package.recipes.versions import VersionRange, parse_version

standard = st.from_regex(
    r"v?(1!)?[0-2](\.[0-2]){0,2}((a|b|-rc)[12])?(\.post[12])?(\.dev[12])?(\+cpu)?", fullmatch=True
)
others = st.from_regex(r"[0-2]([._-][0-2]){0,3}([._-]?(x|git|ef31)[._-][0-2])?", fullmatch=True)


def ck2_numbers(text):
    numbers = [int(part) if part.isdecimal() else 0 for part in re.split("[._-]", text)]
    return numbers + [0] * (10 - len(numbers))


def order(left, right):
    return left < right, left <= right, left == right, left >= right, left > right


@given(standard, standard)
def test_standard_versions_are_ordered_by_pep_440(left, right):
    expected = order(*map(packaging.version.Version, (left, right)))
    assert order(parse_version(left), parse_version(right)) == expected


@given(others, others)
def test_other_versions_keep_ck2s_order(left, right):
    expected = order(ck2_numbers(left), ck2_numbers(right))
    assert order(parse_version(left), parse_version(right)) == expected


@given(st.lists(standard | others, max_size=6))
def test_any_mixture_has_one_order_and_ck2s_numbers(texts):
    versions = sorted(map(parse_version, texts))
    assert all(low <= high for n, low in enumerate(versions) for high in versions[n:])
    for text in texts:
        assert [*parse_version(text), *[0] * 10][:10] == ck2_numbers(text)


def test_a_version_compares_with_a_tuple_and_lies_in_ranges():
    assert (18, 9) < parse_version("19.0rc1") < (19,) == parse_version("19.0") < (19, 1)
    assert "2.1+cu130" in VersionRange([2, 1], "2.1")
    assert "2.1rc1" not in VersionRange([2, 1], None)
    assert str(VersionRange("2.1rc1", [3])) == ">=2.1rc1 <=3"


def test_plain_numbers_do_not_import_packaging():
    code = """import sys; from ck_package.recipes.versions import parse_version as parse
assert parse("12.2.0") > parse("") == (); assert "packaging.version" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_release_is_chosen_over_its_pre_release(cli):
    for name, version in {"a": "2.0rc1", "b": "2.0", "c": "2.0-rc.2", "d": "1.9"}.items():
        cli.add(f"package:{name}", {"tags": ["z"], "customize": {"version": version}})
    cli.add("package:user", {"deps": {"z": {"tags": "z"}}})
    cli.ok("install", "package:user")
    assert [path.name[:6] for path in (cli.tools / "packages").glob("?-*")] == ["b-2.0-"]
