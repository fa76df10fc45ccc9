"""What an import brings with it. Each test needs an interpreter that has imported nothing yet."""

import subprocess
import sys


def output_of(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_subpackage_is_reached_through_the_package_alone():
    assert output_of("import interp; print(interp.engine.Edit.__name__)") == "Edit"


def test_evaluating_a_served_model_needs_no_torch():
    modules = ("interp", "interp.engine.options", "interp.evaluation")
    lines = [f"import {module}; print({module!r}, 'torch' in sys.modules)" for module in modules]
    printed = output_of("\n".join(["import sys", *lines]))
    assert printed.splitlines() == [f"{module} False" for module in modules]
