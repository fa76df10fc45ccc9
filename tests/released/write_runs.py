"""Writes the stored steering run and full study: `python write_runs.py FORMATS_FOLDER`.

Run it with the release to be pinned first on `PYTHONPATH`, and before `write_records.py`.
"""

import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import interp
from tests.steering.caller import ExactJudge
from tests.studies.pair import save_pair


def write_runs(formats):
    options = {"max_new_tokens": 24, "judge": ExactJudge()}
    # Results store the names that they are given, so these are relative.
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["INTERP_CACHE"] = str(Path("cache").resolve())
        base, tuned, items = save_pair(Path())
        study = interp.study(base, tuned, items, **options)
        steering = interp.steer(tuned, items, **options)
    assert not study.missing
    assert len(steering.interventions) == 3
    for name, result in (("study-full-1", study), ("steering-run-1", steering)):
        for report in list(result.save(formats / name).rglob("report.html")):
            report.unlink()


if __name__ == "__main__":
    print(f"Running {interp.__file__}")
    write_runs(Path(sys.argv[1]).resolve())
