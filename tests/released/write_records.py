"""Writes `records/`: `python -m tests.released.write_records`, in a checkout of a release.

The present records are those of commit efb608c. When a test disagrees with one, change the code:
writing the records again would hide the break from everyone who holds files of that release.
"""

import gzip
import json
import pkgutil
import re
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import interp
from tests.released import observe

_FLAT = re.compile(r"\[\n[^\[\]{}]*\]|\{\n(?:[^\[\]{}]|\[[^\[\]{}]*\])*\}")


def write(name, data):
    path = observe.RECORDS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(json.dumps(data).encode(), mtime=0))
    else:
        text = _FLAT.sub(lambda flat: re.sub(r"\n *", " ", flat[0]), json.dumps(data, indent=1))
        path.write_text(text + "\n")


def write_records(scratch):
    for name in observe.result_folders():
        write(f"results/{name}.json.gz", observe.stored_result(name))
    for name in observe.PATCHES:
        exports = {to: observe.exported(name, to, scratch) for to in observe.EXPORTS}
        write(f"exports/{name}.json.gz", exports)
    inner = [m.name for m in pkgutil.walk_packages(interp.__path__, "interp.") if m.ispkg]
    packages = [name for name in ("interp", *inner) if hasattr(import_module(name), "__all__")]
    write("public_names.json", {name: observe.public_names(name) for name in packages})
    write("commands.json", observe.commands())
    write("stored_fields.json", observe.stored_fields())
    folders = {line: observe.default_folder(line, scratch) for line in observe.COMMAND_LINES}
    write("run_folders.json", folders)
    write("cache_keys.json", observe.cache_keys(scratch))


if __name__ == "__main__":
    print(f"Recording {interp.__file__}")
    with TemporaryDirectory() as folder:
        write_records(Path(folder))
