"""The manual's examples run, and the commands and source files that it names exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from interp.cli.app import app
from tests.engine.tiny import save_tiny

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "probes" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```", re.S | re.M)
COMMAND = re.compile(r"(?:^|-m )interp (.*)")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples_in(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [code for fence, code in blocks if fence == 'python title="Tested example"']


def commands_in(text):
    """The words after `interp`, from shell blocks and from code within sentences."""
    shell = "".join(code for fence, code in BLOCK.findall(text) if fence in ("bash", "sh"))
    inline = re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    lines = [*shell.replace("\\\n", "").splitlines(), *(" ".join(code.split()) for code in inline)]
    matches = filter(None, map(COMMAND.search, lines))
    return [shlex.split(match[1], comments=True) for match in matches]


@pytest.fixture(scope="module")
def unknown_words():
    root = typer.main.get_command(app)

    def find(words):
        command, rest = root, list(words)
        while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
            name = rest.pop(0)
            if name == "COMMAND":
                return []
            if name not in command.commands:
                return [name]
            command = command.commands[name]
        flags = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
        used = (word.partition("=")[0] for word in rest if word.startswith("--"))
        return [flag for flag in used if flag not in {*flags, "--help"}]

    return find


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=name_of)
def test_the_tested_examples_run(page, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "example"}
    for code in examples_in(page):
        exec(compile(code.replace(REAL_MODEL, tiny.as_posix()), name_of(page), "exec"), variables)


def test_the_marker_of_tested_examples_is_recognised():
    assert len(examples_in(ROOT / "docs" / "guides" / "models.md")) >= 3


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_their_flags_exist(page, unknown_words):
    commands = commands_in(page.read_text(encoding="utf-8"))
    assert [(words, wrong) for words in commands if (wrong := unknown_words(words))] == []


def test_a_wrong_command_or_flag_would_be_noticed(unknown_words):
    text = (
        "Run `interp mend\nMODEL` or `interp cache prune --keep 5`.\n"
        "```bash\ninterp steer MODEL --no-rivals \\\n    --split test  # not --this\n"
        "accelerate launch --num_processes 2 -m interp cache empty\n```\n"
    )
    assert list(map(unknown_words, commands_in(text))) == [["--split"], ["empty"], ["mend"], []]


def test_the_source_files_in_the_contributing_guide_exist():
    text = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"`(\w+/[\w/]+(?:\.py|/))`", text))
    assert "engine/model.py" in paths
    homes = (ROOT, ROOT / "interp")
    assert [path for path in paths if not any((home / path).exists() for home in homes)] == []
