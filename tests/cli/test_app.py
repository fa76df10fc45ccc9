import json
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from interp.cli import main, options
from interp.cli.app import app
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import DEFAULT_TOOLS, LoadFlags, OutputFlags
from interp.cli.runs import identify, run_and_publish
from interp.errors import InterpError, InterpWarning
from tests.reports.example import Example


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Run some work as a command, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run(work, *flags):
        @expand_flags(omit=["backend"])
        def demo(*, seed: options.Seed = 0, load_flags: LoadFlags, output: OutputFlags):
            run_and_publish("demo", {"seed": seed, **load_flags.inputs()}, work, output)

        monkeypatch.setattr(app, "registered_commands", [])
        app.command()(demo)
        return main(["demo", *flags])

    return run


@pytest.mark.parametrize(("command", "default"), DEFAULT_TOOLS.items())
def test_help_states_how_many_tools_a_command_takes(command, default, capsys):
    assert main([command, "--help"]) == 0
    stated = f"By default, {default} tools" if default else "seed. By default all are used."
    assert stated in " ".join(capsys.readouterr().out.split())


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "interp", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "pandas", "numpy", "plotly", "scipy"}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InterpError("No such model."), 2, "error: No such model."),
        (PermissionError(13, "Permission denied", "x"), 2, "error: x: Permission denied"),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_a_failure_is_one_line(run, capsys, error, status, message):
    def work():
        raise error

    assert run(work) == status
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert line.startswith(message)


def test_json_keeps_stdout_for_the_result(run, capsys):
    def work():
        print("chatter")
        warnings.warn("two\nlines", InterpWarning, stacklevel=1)
        return Example()

    assert run(work, "--json") == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["values"] == [0.25, None]
    assert "warning: two lines\n" in err


def test_text_reaches_the_terminal_as_text(run, capsys):
    assert run(Example) == 0
    out = capsys.readouterr().out
    assert "[bold]a[/bold]" in out
    assert "\x1b" not in out


def test_each_set_of_inputs_has_its_own_folder(run):
    assert [run(Example, "--think", choice) for choice in ("on", "on", "off")] == [0, 0, 0]
    assert len(list(Path("runs").glob("demo-*/report.html"))) == 2
    assert run(Example, "--think", "maybe") == 2


def test_a_command_has_the_flags_of_its_groups_but_for_those_it_omits(run, capsys):
    assert run(Example, "--device", "cpu") == 0
    assert run(pytest.fail, "--backend", "native") == 2
    assert "No such option" in capsys.readouterr().err


def test_a_taken_folder_is_refused_before_the_work(run):
    assert run(Example, "--out", "a") == 0
    assert run(pytest.fail, "--out", "a", "--seed", "1") == 2
    assert run(Example, "--out", "a", "--seed", "1", "--overwrite") == 0


@pytest.mark.parametrize("place", [".", "checkpoint-5", "global_step_5/actor/huggingface"])
def test_new_weights_in_the_same_folder_are_other_inputs(tmp_path, place):
    weights = tmp_path / place / "model.safetensors"
    weights.parent.mkdir(exist_ok=True, parents=True)
    weights.write_text("a")
    before = identify(tmp_path)
    assert identify(tmp_path) == before
    weights.write_text("ab")
    assert identify(tmp_path) != before
