"""The cached files that compiling made or used, for a frontend that ships them to other processes."""

import re

from tilewright.errors import Error
from tilewright.runtime import cache
from tilewright.runtime.cache import collecting

__all__ = ["collecting", "install"]


def install(name: str, content: bytes) -> None:
    """Puts in the cache what `collecting` gave. It may be machine code, so you must trust its source."""
    if not re.fullmatch(r"[0-9a-f]{64}\.[a-z]+", name):
        raise Error(f"expected the name of a cached file, found {name!r}")
    cache.write_sealed(name, content)
