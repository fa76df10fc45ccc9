"""The manual's list of public names, and its API and command references, agree with the code."""

import html
import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import pytest
import typer

import interp
from interp.cli.app import app

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
SOURCE = Path(interp.__file__).parent
REGENERATE = (
    'typer interp.cli.app utils docs --name interp --title "Command reference" '
    "--output docs/reference/cli.md"
)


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


def commands(name, command):
    for word, subcommand in getattr(command, "commands", {}).items():
        yield f"{name} {word}", subcommand
        yield from commands(f"{name} {word}", subcommand)


def test_the_command_reference_has_every_flag_with_its_help():
    page = html.unescape((REFERENCE / "cli.md").read_text(encoding="utf-8"))
    _, *parts = re.split(r"^#+ `(interp [\w ]+)`$", page, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    stale = []
    for name, command in commands("interp", typer.main.get_command(app)):
        section = " ".join(sections.get(name, "").split())
        texts = [command.help, *(parameter.help or "" for parameter in command.params)]
        texts += [flag for p in command.params for flag in p.opts if flag.startswith("--")]
        stale += [(name, text) for text in texts if " ".join(text.split()) not in section]
    assert not stale, f"Regenerate the page with: {REGENERATE}"
