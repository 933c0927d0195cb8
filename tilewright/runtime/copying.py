"""Copies and pickles compiled functions, which hold loaded code, locks and closures."""

from collections.abc import Callable
from typing import Any, Self


class Rebuildable:
    """A copy is the object itself, as for any function. A pickle holds what it takes to compile it again."""

    _recipe: tuple[Callable[..., Any], tuple[Any, ...]]

    def made_by(self, build: Callable[..., Any], *arguments: Any) -> Self:
        self._recipe = build, arguments
        return self

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self._recipe

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
