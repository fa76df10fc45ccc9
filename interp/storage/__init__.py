"""Writing run folders, single files and the cache, so that each appears whole or not at all."""

from interp.storage.files import staged_file
from interp.storage.folders import check_folder, staged_folder
from interp.storage.location import cache_folder
from interp.storage.strict_json import fingerprint, read_json, to_json_text, to_plain

__all__ = [
    "cache_folder",
    "check_folder",
    "fingerprint",
    "read_json",
    "staged_file",
    "staged_folder",
    "to_json_text",
    "to_plain",
]
