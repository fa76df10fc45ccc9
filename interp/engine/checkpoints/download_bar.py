"""The progress bar of a download from the Hub."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from huggingface_hub.utils import tqdm

_SECONDS_WITHOUT_A_BAR = 1.0


@contextmanager
def download_bar(label: str) -> Iterator[type[tqdm]]:
    """Yield a `tqdm_class` for `snapshot_download` that draws one bar for the whole download.

    The Hub client makes three bars: files fetched, bytes received and bytes written. Only the last
    is shown. It stays hidden for the first second, so a model that is already on disk shows none.
    """
    shows_at = time.monotonic() + _SECONDS_WITHOUT_A_BAR

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            if options.get("unit") != "B" or str(options.get("name")).endswith(".transfer"):
                options["disable"] = True
            super().__init__(*args, **options | {"desc": label, "delay": _SECONDS_WITHOUT_A_BAR})
            # The client leaves its bars open, and garbage collection would draw them again later.
            open_bars.callback(self.close)

        def set_description(self, desc: str | None = None, refresh: bool | None = True) -> None:
            super().set_description(label, refresh)

        def display(self, *args: Any, **options: Any) -> Any:
            return time.monotonic() >= shows_at and super().display(*args, **options)

    with ExitStack() as open_bars:
        yield Bar
