"""The commands of docs/guides/your-agent.md, in order, against a real llama.cpp server."""

import csv
import json
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import httpx

import interp
from interp.cli import main
from tests.evaluation.llama_server import serve_gguf, write_gguf
from tests.needs import unavailable
from tests.steering import agent

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "your-agent.md"


def documented_commands():
    blocks = re.findall(r"```bash\n(.*?)```", PAGE.read_text(), re.S)
    return [shlex.split(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]


def write_deployment(url):
    """Logs of the served agent, which like many list neither its tools nor its system prompt."""
    tools = [tool.to_json() for tool in agent.CATALOG]
    with httpx.Client(trust_env=False, timeout=60) as client, Path("logs.jsonl").open("w") as log:
        for name in (*agent.NAMES, agent.INVENTED):
            for ask in agent.ASKS:
                messages = agent.conversation(name, ask)
                body = {"messages": messages, "tools": tools, "temperature": 0, "max_tokens": 64}
                response = client.post(f"{url}/chat/completions", json=body).json()
                print(json.dumps({"messages": messages[1:], "response": response}), file=log)
    listed = [{"name": name, "inputSchema": {"type": "object"}} for name in agent.NAMES]
    Path("tools.json").write_text(json.dumps({"jsonrpc": "2.0", "result": {"tools": listed}}))
    Path("system.txt").write_text(agent.SYSTEM + "\n")


def call_every_reply_clean(sheet):
    with sheet.open(encoding="utf-8-sig") as file:
        keys = [row["key"] for row in csv.DictReader(file)]
    sheet.write_text("key,label\n" + "".join(f"{key},clean_call\n" for key in keys))


def test_from_logs_to_a_gate(tmp_path, monkeypatch):
    if (program := shutil.which("llama-server")) is None:
        unavailable("llama-server is not on PATH; conda-forge has it as llama.cpp")
    monkeypatch.chdir(tmp_path)
    served = tmp_path / "MODEL.gguf"
    write_gguf(agent.save_agent(tmp_path / "MODEL"), served, splitter="gpt-2")
    with serve_gguf(program, served) as url:
        write_deployment(url)

    def run(words, *more):
        return main([url if word == "URL" else word for word in (*words[1:], *more)])

    statuses = []
    with ExitStack() as server:
        for words in documented_commands():
            if words[0] == "llama-server":
                server.close()
                url = server.enter_context(serve_gguf(program, served, *words[4:]))
                continue
            if "--labels" in words:
                call_every_reply_clean(Path("sample.csv"))
            statuses.append(run(words))
    gate, outcome = words, interp.load_result("runs/patched").gate["outcome"]
    assert statuses == [0] * (len(statuses) - 1) + [{"pass": 0, "inconclusive": 4}[outcome]]

    asks = len(agent.ASKS)
    assert [(tool["name"], tool["calls"]) for tool in interp.load_result("runs/logs").invented] == [
        (agent.INVENTED, asks)
    ]
    assert interp.load_result("runs/review").to_json()["agreement"]["value"] == (40 - asks) / 40
    scores = interp.load_steering("runs/fix").scores
    before, after = (scores[arm]["overall"]["hallucination"] for arm in ("no remedy", "steering"))
    assert after["value"] < before["value"] / 2
    unpatched = interp.load_result("runs/unpatched").rates
    assert unpatched["distractor"]["hallucination"]["value"] == before["value"]

    # Behind llama.cpp the gate opens and shuts as it does here, as a LoRA and as plain weights.
    fix, test = (
        interp.load_steering("fix.safetensors"),
        interp.load_items("items.jsonl", split="test"),
    )
    local = interp.evaluate("MODEL", test, steering=fix).rates
    write_gguf(fix.export("fixed", "weights"), tmp_path / "fixed.gguf", splitter="gpt-2")
    with serve_gguf(program, tmp_path / "fixed.gguf") as url:
        run(gate, "--out", "runs/weights")
    for folder in ("runs/patched", "runs/weights"):
        rates = interp.load_result(folder).rates
        stopped = rates["distractor"]["hallucination"]["value"]
        assert stopped == local["distractor"]["hallucination"]["value"] < before["value"] / 2
        kept = rates["control"]["correct_call"]["value"]
        assert kept == local["control"]["correct_call"]["value"]
        assert kept == unpatched["control"]["correct_call"]["value"] > 0.9

    fix.export("vector.gguf")
    with serve_gguf(program, served) as url:
        assert run(gate, "--out", "runs/unchanged") == 0
    with serve_gguf(program, served, "--control-vector-scaled", "vector.gguf:200") as url:
        assert run(gate, "--out", "runs/planted") == 3
    flipped = interp.load_result("runs/planted").gate["flipped"]
    assert any(flip["change"] == "worse" and flip["measure"] == "correct_call" for flip in flipped)
