"""Peak memory of `interp judge` on logs of 10,000 and 100,000 conversations.

    python benchmarks/judge_memory.py [SIZE ...]

One reply in ten is prose, one is a broken call, and the rest are calls, right or wrong. No two are
alike, so that nothing is saved by remembering one. Needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from interp.tasks import Call, Item, load_items

_PROSE = (
    "I have no tool for request {}, so I cannot do that.",
    "Done. Your confirmation number is {}.",
    "Which one do you mean by {}?",
)


def reply_to(item: Item, number: int) -> str:
    if number % 10 == 0:
        return _PROSE[number % len(_PROSE)].format(number)
    # With no right call to copy, it calls an offered tool without arguments, or invents a tool.
    name = item.tools[0].name if item.tools else "look_it_up"
    call = json.dumps((item.expected[0] if item.expected else Call(name)).to_json())
    return f"Request {number}. <tool_call>{call[:-1] if number % 10 == 1 else call}</tool_call>"


def write_log(path: Path, size: int) -> None:
    with path.open("w") as file:
        for number, item in enumerate(islice(cycle(load_items("simpletoolhallu")), size)):
            messages = [*item.messages, {"role": "assistant", "content": reply_to(item, number)}]
            print(
                json.dumps({**item.to_json(), "id": str(number), "messages": messages}), file=file
            )


def measure(size: int, folder: Path) -> dict[str, float]:
    log, out = folder / "log.jsonl", folder / "run"
    write_log(log, size)
    command = [sys.executable, "-m", "interp", "judge", str(log), "--out", str(out)]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started
    if status:
        sys.exit("interp judge failed.")
    with (out / "verdicts.jsonl").open() as verdicts:
        judged = sum(1 for _ in verdicts)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "conversations": judged,
        "log_mb": round(log.stat().st_size / 1e6),
        "peak_mb": round(peak_bytes / 1e6),
        "seconds": round(seconds, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(measure(size, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
