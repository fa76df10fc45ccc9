"""`interp cache`: inspect or shrink the cache on disk."""

from math import isfinite
from typing import Annotated

from typer import Option, Typer

from interp.cli.terminal import printable
from interp.errors import InterpError
from interp.storage import cache_folder

cache = Typer(
    help="Show or shrink the cache of replies and activations.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@cache.command()
def info() -> None:
    """Show where the cache is, how large it is, and how large it may grow."""
    from interp.storage.shards import Cache, cap_in_bytes

    folder, cap = cache_folder(), cap_in_bytes()
    print(printable(f"Folder: {folder} (INTERP_CACHE)"))
    print(f"Size:   {_amount(Cache(folder).size())}")
    print(f"Cap:    {_amount(cap)} (INTERP_CACHE_GB)")


@cache.command()
def prune(
    keep: Annotated[
        float, Option("--keep", metavar="GB", help="Keep this many gigabytes of recent entries.")
    ] = 0,
) -> None:
    """Remove cached replies and activations. They are recomputed when next needed."""
    if not (isfinite(keep * 1e9) and keep >= 0):
        raise InterpError(f"--keep is {keep}. Give a number of gigabytes, 0 or more.")
    from interp.storage.shards import Cache

    stored = Cache(cache_folder())
    freed = stored.prune(int(keep * 1e9))
    print(f"Freed {_amount(freed)}, kept {_amount(stored.size())}.")


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
