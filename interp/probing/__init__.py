"""Where a fault lives: probes with their controls, directions, and activation patching."""

from interp.probing.job import probe
from interp.probing.monitor import Probe, load_probe
from interp.probing.patching.job import patch
from interp.probing.patching.result import Patching
from interp.probing.result import Probing

__all__ = ["Patching", "Probe", "Probing", "load_probe", "patch", "probe"]
