"""Finding where a model represents tool misuse (probing), and what causes it (patching)."""

from interp.probing.api import probe
from interp.probing.difference_vector import mean_difference
from interp.probing.linear_probe import Probe, load_probe
from interp.probing.patching.api import patch
from interp.probing.patching.result import Patching
from interp.probing.result import Probing

__all__ = ["Patching", "Probe", "Probing", "load_probe", "mean_difference", "patch", "probe"]
