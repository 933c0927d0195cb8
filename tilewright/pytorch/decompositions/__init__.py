"""How AOTAutograd traces a program, so that the graph still means what eager does."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from tilewright.pytorch.decompositions.composites import eagers_composites
from tilewright.pytorch.decompositions.rehearsal import Rehearsal
from tilewright.pytorch.decompositions.table import decompositions
from tilewright.pytorch.decompositions.unused_checks import keeping_checks, partition_with_checks


@contextlib.contextmanager
def tracing(partition: Callable[..., Any], draws_in_kernels: bool) -> Iterator[dict[str, Any]]:
    """Gives the settings for AOTAutograd, which must run inside.

    PyTorch's tables are changed meanwhile. Dynamo compiles one graph at a time, and eager reads none of them.
    """
    rehearsal = Rehearsal()
    try:
        with eagers_composites(rehearsal), keeping_checks():
            yield {
                "decompositions": rehearsal.watching(decompositions(draws_in_kernels)),
                "partition_fn": functools.partial(partition_with_checks, partition),
            }
    except Exception:
        # Eager's complaint says more than what went wrong for lack of it.
        rehearsal.run()
        raise
    rehearsal.run()
