"""Tells the user of what runs in eager."""

import logging

from tilewright import Error

_log = logging.getLogger("tilewright")
_logged: set[str] = set()


def report_eager(reason: str, strict: bool) -> None:
    if strict:
        raise Error(f"{reason}, and `strict` forbids running it in eager")
    if reason not in _logged:
        _logged.add(reason)
        _log.warning("%s, and runs in eager", reason)
