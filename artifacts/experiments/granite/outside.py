"""The exported weights on BFCL's live sets and Seal-Tools, before and after `calibrate`.

python artifacts/experiments/granite/outside.py DATA, a folder with bfcl/ and sealtools/ in it.
"""

import sys
from pathlib import Path

from figures import DTYPE, FIX, MODEL, WORK, ask, compare, exported, keep
from outside_items import outside_items

import interp

scored, calls = outside_items(Path(sys.argv[1]))
before, shipped = (ask(model, scored) for model in (MODEL, exported()))
measured = {"as shipped": compare(before, shipped)}
keep("outside", measured, [before, shipped])

fix = interp.calibrate(FIX, calls, dtype=DTYPE)
file = fix.export(WORK / "calibrated.safetensors", overwrite=True)
calibrated = ask(exported(file), scored)
measured |= {"calibrated": compare(before, calibrated), "certificate": fix.card["certificate"]}
keep("outside", measured, [before, shipped, calibrated])
