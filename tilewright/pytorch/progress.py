"""Shows on a terminal how far a long compilation is."""

from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 2


def progress_bar(steps: int) -> Any:
    layout = "tilewright: {desc} {bar:20} {elapsed}"
    return tqdm(
        desc="tracing",
        total=steps,
        bar_format=layout,
        delay=_QUIET_SECONDS,
        disable=None,
        leave=False,
        miniters=0,
    )


def wait_showing(bar: Any, programs: Collection[Future[Any]]) -> None:
    bar.set_description_str("compiling", refresh=False)
    while programs:
        done, programs = wait(programs, timeout=0.5)
        bar.update(len(done))
