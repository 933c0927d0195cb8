"""Tells the user of what runs in eager."""

import logging
import os
import re

import torch
from torch.fx import Node

from tilewright import Error
from tilewright.pytorch.kinds import why_in_eager

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_MADE_UP = "torch/fx/"
"""The start of the file that `torch.export` names for the nodes that it adds."""
_log = logging.getLogger("tilewright")
_logged: set[str] = set()


def report_eager(reason: str, strict: bool) -> None:
    if strict:
        raise Error(f"{reason}, and `strict` forbids running it in eager")
    if reason not in _logged:
        _logged.add(reason)
        _log.warning("%s, and runs in eager", reason)


def report_eager_op(node: Node, strict: bool) -> None:
    """Names the call that the user wrote, from which the op may have been decomposed."""
    _, called = (node.meta.get("source_fn_stack") or [(None, node.target)])[-1]
    name, op = getattr(called, "__name__", str(called)), str(node.target)
    subject = op if name.strip("_") in op else f"in {name}, {op}"
    place = "{}:{}: ".format(*frame) if (frame := user_frame(node)) else ""
    report_eager(f"{place}{subject} has no lowering{why_in_eager(node)}", strict)


def user_frame(node: Node) -> tuple[str, int] | None:
    """The file and line of the innermost call that led to it, outside PyTorch if there is one."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    frames = [frame for frame in frames if not frame[0].startswith(_MADE_UP)]
    outside = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)]
    return (outside or frames)[-1] if frames else None
