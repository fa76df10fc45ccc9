"""Builds the judge's test logs from the API exchanges that other projects recorded for their tests.

    python -m benchmarks.judge.recordings DATA

DATA holds the development logs, and the test logs are written to DATA/recordings, or to --out. They
are not ours to ship, so each package's licence is saved beside its log. A recording is kept if a
tool returned a result in it, and if no development log opens with the same request.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.judge.episodes import opening_request, read_development
from benchmarks.judge.streams import read_body
from interp.errors import InterpError
from interp.tasks import read_conversations

PACKAGES = (
    "chatlas==0.23.0",  # Posit Software, PBC; MIT
    "magentic==0.41.1",  # Jack Collins; MIT
    "mirascope==2.8.2",  # Mirascope, Inc.; MIT
    "opentelemetry-instrumentation-botocore==0.66b2",  # The OpenTelemetry Authors; Apache-2.0
    "pydantic-ai==1.20.0",  # Pydantic Services Inc.; MIT
    "pydantic-ai-harness==0.36.0",  # Pydantic Services Inc.; MIT
)

_HAS_RESULT = re.compile(
    r"tool_call_id|tool_result|functionResponse|function_call_output|toolResult"
)
_MODEL_ENDPOINT = re.compile(
    r"(?:completions|messages|responses|generateContent|converse|invoke)(?:\?|$)", re.IGNORECASE
)


def unpack(requirement: str, folder: Path) -> Path:
    """Unpack a source distribution without running any of its code."""
    # pip would run the build backend to read the metadata. In an environment that lacks the
    # backend, it stops before that with an error, and --no-clean keeps what it has unpacked.
    subprocess.run([sys.executable, "-m", "venv", folder / "bare"], check=True)
    flags = "--no-deps --no-binary=:all: --no-build-isolation --check-build-dependencies --no-clean"
    pip = ["env", f"TMPDIR={folder}", folder / "bare/bin/pip", "download", *flags.split()]
    ran = subprocess.run([*pip, requirement], cwd=folder, capture_output=True, text=True)
    for project in folder.glob("pip-download-*/*/pyproject.toml"):
        return project.parent
    raise SystemExit(f"{requirement} could not be downloaded:\n{ran.stderr}")


def read_cassette(path: Path, name: str, counts: Counter[str]) -> Iterator[dict[str, Any]]:
    """Yield the successful exchanges with a model in a file that VCR.py wrote."""
    text = path.read_text(encoding="utf-8", errors="replace")
    if not _HAS_RESULT.search(text):
        return
    for index, exchange in enumerate(yaml.load(text, yaml.CSafeLoader).get("interactions", ())):
        request, response = exchange["request"], exchange["response"]
        if _MODEL_ENDPOINT.search(request["uri"]) and response["status"]["code"] == 200:
            bodies = {"request": read_body(request), "response": read_body(response)}
            if all(bodies.values()):
                yield {"id": f"{name}#{index}", **bodies}
            else:
                counts["in an encoding that is not read"] += 1


def keep_new(root: Path, known: set[str], scratch: Path, counts: Counter[str]) -> Iterator[str]:
    """Yield a line for each exchange that can be read, and that opens with a new request."""
    for path in sorted(root.glob("tests/**/*.yaml")):
        name = path.relative_to(root / "tests").with_suffix("").as_posix()
        for record in read_cassette(path, name, counts):
            line = json.dumps(record, default=str) + "\n"
            scratch.write_text(line, encoding="utf-8")
            try:
                turns = list(read_conversations(scratch, turns="all"))
            except InterpError:
                counts["refused by the log reader"] += 1
                continue
            if any(opening_request(turn.item) in known for turn in turns):
                counts["like a development log"] += 1
            else:
                counts["kept"] += 1
                yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds taubench/ and traces/")
    parser.add_argument("--out", type=Path, help="where to write, in place of DATA/recordings")
    arguments = parser.parse_args()
    out = arguments.out or arguments.data / "recordings"
    out.mkdir(parents=True, exist_ok=True)
    known = {opening_request(reply.item) for reply in read_development(arguments.data)} - {""}
    for requirement in PACKAGES:
        name, counts = requirement.partition("==")[0], Counter[str]()
        with tempfile.TemporaryDirectory() as scratch:
            root = unpack(requirement, Path(scratch))
            lines = keep_new(root, known, Path(scratch) / "exchange.jsonl", counts)
            (out / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
            shutil.copy(min(root.glob("LICENSE*")), out / f"LICENSE.{name}")
        print(f"{requirement}, exchanges: {dict(counts)}")


if __name__ == "__main__":
    main()
