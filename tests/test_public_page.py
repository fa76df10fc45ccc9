"""The manual's list of public names, and its API reference, agree with the packages."""

import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import pytest

import interp

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
SOURCE = Path(interp.__file__).parent


def listed_names():
    page = (REFERENCE / "public.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(interp[\w.]*)` \| (.+) \|$", page, re.MULTILINE)
    return {package: set(re.findall(r"`(\w+)`", names)) for package, names in rows}


LISTED = listed_names()


def test_every_package_that_exports_names_is_listed():
    exporting = {
        ".".join(path.parent.relative_to(SOURCE.parent).parts)
        for path in SOURCE.rglob("__init__.py")
        if "__all__" in path.read_text(encoding="utf-8")
    }
    # The engine's inner layers export names only to the rest of the package.
    assert set(LISTED) == {name for name in exporting if not name.startswith("interp.engine.")}


@pytest.mark.parametrize("package", LISTED)
def test_a_package_exports_exactly_the_listed_names(package):
    module = import_module(package)
    exported = {name for name in module.__all__ if not ismodule(getattr(module, name))}
    assert LISTED[package] == exported


def test_the_api_reference_has_each_public_name_once():
    page = (REFERENCE / "api.md").read_text(encoding="utf-8")
    documented = re.findall(r"^::: [\w.]+\.(\w+)$", page, re.MULTILINE)
    assert sorted(documented) == sorted(set().union(*LISTED.values()))
