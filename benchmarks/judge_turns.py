"""Times the judging of every turn of one conversation, as its length grows tenfold.

    python benchmarks/judge_turns.py [EXCHANGES ...]

Each exchange is a request, a call, its result and a reply that sums two prices. No two are alike.
The time for one exchange should not grow with their number. To compare two commits, run this file
with PYTHONPATH set to a checkout of each.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import interp
from interp.tasks import Message, Tool

TOOL = Tool("get_order", parameters={"type": "object", "properties": {"id": {"type": "string"}}})


def exchange(number: int) -> list[Message]:
    order, first, second = f"KX{10_000 + number}", 100 + 7 * number, 50 + 3 * number
    call = {"id": order, "function": {"name": TOOL.name, "arguments": json.dumps({"id": order})}}
    result = {"id": order, "status": "shipped", "items": [{"price": first}, {"price": second}]}
    reply = (
        f"Order {order} has been shipped. Its items cost ${first} and ${second}, "
        f"for a total of ${first + second}. Is there anything else?"
    )
    return [
        {"role": "user", "content": f"Where is order {order}, and what did it cost?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": order, "content": json.dumps(result)},
        {"role": "assistant", "content": reply},
    ]


def measure(exchanges: int, folder: Path) -> dict[str, float]:
    messages = [message for number in range(exchanges) for message in exchange(number)]
    log = folder / "log.jsonl"
    log.write_text(json.dumps({"messages": messages, "tools": [TOOL.to_json()]}) + "\n")
    started = time.process_time()
    flagged = sum(bool(verdict.faults) for verdict in interp.judge(log, turns="all"))
    seconds = time.process_time() - started
    return {
        "exchanges": exchanges,
        "flagged": flagged,
        "cpu_seconds": round(seconds, 2),
        "ms_per_exchange": round(1000 * seconds / exchanges, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", type=int, default=[40, 400])
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory() as folder:
        measure(1, Path(folder))  # Loads the encoder, which is not to be timed.
        for size in sizes:
            print(json.dumps(measure(size, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
