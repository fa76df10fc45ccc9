"""Builds logs for the judge from the API exchanges that other projects recorded for their tests.

    python -m benchmarks.judge.recordings DATA --split development  # writes DATA/recordings
    python -m benchmarks.judge.recordings DATA --split test         # writes DATA/test

DATA holds taubench/ and traces/. The recordings are not ours to ship, so each package's licence is
saved beside its log. A recording is kept if a tool returned a result in it, and if no earlier log
opens with the same request. For the test split, the earlier logs are all the development logs.
"""

import argparse
import gzip
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.judge.episodes import (
    Reply,
    opening_request,
    read_development,
    read_recordings,
    read_supplied,
)
from benchmarks.judge.planting import plant_faults
from benchmarks.judge.streams import Json, read_body
from interp.errors import InterpError
from interp.tasks import read_conversations

PACKAGES = {
    "development": (
        "chatlas==0.23.0",  # Posit Software, PBC; MIT
        "magentic==0.41.1",  # Jack Collins; MIT
        "mirascope==2.8.2",  # Mirascope, Inc.; MIT
        "opentelemetry-instrumentation-botocore==0.66b2",  # The OpenTelemetry Authors; Apache-2.0
        "pydantic-ai==1.20.0",  # Pydantic Services Inc.; MIT
        "pydantic-ai-harness==0.36.0",  # Pydantic Services Inc.; MIT
    ),
    "test": (
        "crewai==1.15.30",  # crewAI, Inc.; MIT
        "langchain-anthropic==1.7.10",  # LangChain, Inc.; MIT
        "langchain-openai==1.7.4",  # LangChain, Inc.; MIT
        "opentelemetry-instrumentation-langchain==0.62.4",  # Traceloop; Apache-2.0
        "opentelemetry-instrumentation-llamaindex==0.62.4",  # Traceloop; Apache-2.0
        "opentelemetry-instrumentation-openai-agents==0.62.4",  # Traceloop; Apache-2.0
    ),
}

_HAS_RESULT = re.compile(
    r"tool_call_id|tool_result|functionResponse|function_call_output|toolResult"
)
_MODEL_ENDPOINT = re.compile(
    r"(?:completions|messages|responses|generateContent|converse|invoke)(?:\?|$)", re.IGNORECASE
)
_REDACTED = "**REDACTED**"


def unpack(requirement: str, sources: Path) -> Path:
    """Unpack a source distribution into a folder of `sources`, without running any of its code."""
    target, bare = sources / requirement.replace("==", "-"), sources / "bare"
    if target.exists():
        return target
    # pip would run the build backend to read the metadata. In an environment that has no backend,
    # it stops before that with an error, and --no-clean keeps what it has unpacked.
    if not bare.exists():
        subprocess.run([sys.executable, "-m", "venv", bare], check=True)
        subprocess.run([bare / "bin/pip", "uninstall", "-qy", "setuptools"], check=True)
    flags = "--no-deps --no-binary=:all: --no-build-isolation --check-build-dependencies --no-clean"
    with tempfile.TemporaryDirectory(dir=sources) as scratch:
        pip = ["env", f"TMPDIR={scratch}", bare / "bin/pip", "download", *flags.split()]
        ran = subprocess.run([*pip, requirement], cwd=scratch, capture_output=True, text=True)
        for project in Path(scratch).glob("pip-download-*/*/pyproject.toml"):
            return project.parent.rename(target)
    raise SystemExit(f"{requirement} could not be downloaded:\n{ran.stderr}")


def read_cassette(path: Path, name: str, counts: Counter[str]) -> Iterator[Json]:
    """Yield the successful exchanges with a model in a file that VCR.py wrote."""
    exchanges = _load_exchanges(path)
    for index, (request, response) in enumerate(exchanges):
        is_to_model = request["uri"] == _REDACTED or _MODEL_ENDPOINT.search(request["uri"])
        if is_to_model and response.get("status", {}).get("code") == 200:
            bodies = {"request": read_body(request), "response": read_body(response)}
            if all(bodies.values()):
                yield {"id": f"{name}#{index}", **bodies}
            else:
                counts["in an encoding that is not read"] += 1


def _load_exchanges(path: Path) -> list[tuple[Json, Json]]:
    """Each request of a recording with its response, or nothing if no tool returned a result."""
    if path.suffix == ".gz":
        # LangChain's recordings list requests and responses apart, with their bodies in Base64.
        cassette = yaml.load(gzip.decompress(path.read_bytes()), yaml.CSafeLoader)
        exchanges = list(zip(cassette["requests"], cassette["responses"], strict=True))
        return exchanges if _HAS_RESULT.search(str(exchanges)) else []
    text = path.read_text(encoding="utf-8", errors="replace")
    if not _HAS_RESULT.search(text):
        return []
    interactions = yaml.load(text, yaml.CSafeLoader).get("interactions", ())
    return [(exchange["request"], exchange["response"]) for exchange in interactions]


def keep_new(root: Path, known: set[str], scratch: Path, counts: Counter[str]) -> Iterator[str]:
    """Yield a line for each exchange that can be read, and that opens with a new request."""
    for path in sorted([*root.glob("tests/**/*.yaml"), *root.glob("tests/**/*.yaml.gz")]):
        name = path.relative_to(root / "tests").as_posix().rpartition(".yaml")[0]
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


def build(requirement: str, known: set[str], sources: Path, out: Path) -> Counter[str]:
    """Write one package's log and licence, and count what became of its exchanges."""
    name, counts = requirement.partition("==")[0], Counter[str]()
    root = unpack(requirement, sources)
    lines = keep_new(root, known, sources / "exchange.jsonl", counts)
    (out / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    # Some packages state their licence only in their metadata.
    shutil.copy(min(root.glob("LICENSE*"), default=root / "PKG-INFO"), out / f"LICENSE.{name}")
    return counts


def print_counts(replies: list[Reply], split: str) -> None:
    """Describe the logs in numbers alone, so that the test logs stay unread."""
    groups = {
        "assistant turns": replies,
        "prose replies": [reply for reply in replies if reply.text],
        "prose replies after a result": [
            reply
            for reply in replies
            if reply.text and any(message["role"] == "tool" for message in reply.item.messages)
        ],
    }
    for plant in (plant for reply in replies for plant in plant_faults(reply, split)):
        groups.setdefault(f"planted {plant.row}", []).append(plant.reply)
    for name, group in sorted(groups.items()):
        print(f"{name}: {len(group)}, about {len({reply.task for reply in group})} requests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds taubench/ and traces/")
    parser.add_argument("--split", choices=PACKAGES, required=True)
    parser.add_argument("--out", type=Path, help="where to write, in place of a folder of DATA")
    parser.add_argument("--sources", type=Path, help="a folder that keeps the downloads for reuse")
    arguments = parser.parse_args()
    is_test = arguments.split == "test"
    if is_test and not any(arguments.data.glob("recordings/*.jsonl")):
        parser.error("build the development split first, so that its requests can be left out")
    earlier = (read_development if is_test else read_supplied)(arguments.data)
    known = {opening_request(reply.item) for reply in earlier} - {""}
    out = arguments.out or arguments.data / ("test" if is_test else "recordings")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        sources = (arguments.sources or Path(scratch)).resolve()
        sources.mkdir(parents=True, exist_ok=True)
        for requirement in PACKAGES[arguments.split]:
            print(f"{requirement}, exchanges: {dict(build(requirement, known, sources, out))}")
    print_counts(read_recordings(out), arguments.split)


if __name__ == "__main__":
    main()
