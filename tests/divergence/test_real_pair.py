import json
import subprocess
import sys


def test_the_main_job_finds_what_rl_changed(tmp_path):
    command = [sys.executable, "-m", "interp.divergence", "--tools", "4", "--sites", "resid_post"]
    done = subprocess.run([*command, "--json"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (checkpoint,) = json.loads(done.stdout)["checkpoints"]
    tool = checkpoint["mean_over_layers"]["resid_post"]["tool"]
    assert tool["cka_shuffled"]["value"] + 0.2 < tool["cka"]["value"] < 1
    assert checkpoint["final_kl"]["tool"]["low"] > 0
    (report,) = tmp_path.glob("runs/*/report.html")
    assert "averaged over layers" in report.read_text(encoding="utf-8")
