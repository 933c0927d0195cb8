"""A StableHLO module as plain data, from what `worker.py` prints."""

import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from tilewright.dialects.common.limits import MAX_DEPTH, MAX_OPS
from tilewright.errors import Error, Location

_STANDARD_INPUT = "-"
_CALLING = ("callee", "decomposition", "called_computations")


class Type(NamedTuple):
    shape: Sequence[int | None] | None
    """`None` unless it is a ranked tensor."""
    element: str


class Block(NamedTuple):
    arguments: dict[int, Type]
    ops: list["Op"]
    """Without the terminator."""
    results: list[int]

    def definition(self, value: int) -> "Op | None":
        return next((op for op in self.ops if value in op.results), None)


class Op:
    """Values are numbers. Attributes are text as MLIR prints it, or lists and dictionaries of that."""

    def __init__(self, record: dict[str, Any], outer: Location, filename: str) -> None:
        self.name: str = record["name"]
        self.operands: list[int] = record["operands"]
        self.results = _typed(record["results"])
        self.attributes: dict[str, Any] = record["attributes"]
        self.location = _location(record["position"], outer, filename)
        self.blocks = []
        for arguments, records in record["blocks"]:
            ops = [Op(inner, self.location, filename) for inner in records]
            self.blocks.append(Block(_typed(arguments), ops[:-1], ops[-1].operands if ops else []))

    @property
    def types(self) -> list[Type]:
        return list(self.results.values())

    @property
    def callees(self) -> list[str]:
        named = (self.attributes.get(key, []) for key in _CALLING)
        return [name for names in named for name in ([names] if isinstance(names, str) else names)]

    def error(self, problem: str) -> Error:
        return Error(f"'{self.name}' {problem}", self.location)

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.attributes[name].partition(":")[0]) if name in self.attributes else default

    def integers(self, name: str, default: Sequence[int] = ()) -> list[int]:
        """Of an `array`, where true is 1."""
        if name not in self.attributes:
            return list(default)
        words = re.findall(r"-?\w+", self.attributes[name].partition(":")[2])
        return [int(word == "true") if word.isalpha() else int(word) for word in words]

    def word(self, name: str) -> str:
        """The case of an enumeration."""
        return str(re.findall(r"\w+", self.attributes.get(name, "none"))[-1])

    def fields(self, name: str) -> dict[str, list[int]]:
        """Of dimension numbers. Those that are empty or 0 are left out."""
        pairs = re.findall(r"(\w+) = (\[[^]]*]|\d+)", self.attributes[name])
        return {key: list(map(int, re.findall(r"\d+", text))) for key, text in pairs}


def _typed(values: list[Any]) -> dict[int, Type]:
    return {number: Type(*type_) for number, type_ in values}


def _location(position: list[Any] | None, outer: Location, filename: str) -> Location:
    if position is None or not position[1]:
        return outer
    return Location(filename if position[0] == _STANDARD_INPUT else position[0], *position[1:])


def ops_in(blocks: Sequence[Block], depth: int = 1) -> Iterator[tuple[Op, int]]:
    for op in (op for block in blocks for op in block.ops):
        yield op, depth
        yield from ops_in(op.blocks, depth + 1)


class Program:
    def __init__(self, record: dict[str, Any], start: Location) -> None:
        if "refusal" in record:
            message, position = record["refusal"]
            if other := re.match(r"Dialect `(\w+)' not found", message):
                message = f"StableHLO cannot share a file with {other[1]}"
            raise Error(message, _location(position, start, start.file))
        ops = [Op(function, start, start.file) for function in record["functions"]]
        for op in ops:
            if op.name not in ("func.func", "sdy.mesh") or len(op.blocks) > 1:
                raise op.error("is not supported here: expected functions of one block")
        self.functions = {op.attributes["sym_name"]: op for op in ops if op.blocks}
        self.platform: int = record.get("platform", 0)
        self.unused = {number: Type(*type_) for number, type_ in record.get("unused", ())}
        """The arguments of an exported function that its module leaves out."""
        self._measures: dict[str, tuple[int, int]] = {}
        calls = {
            name: [x for op, _ in ops_in(f.blocks) for x in op.callees] for name, f in self.functions.items()
        }
        try:
            for name in filter(self.functions.__contains__, TopologicalSorter(calls).static_order()):
                self._measures[name] = self.measure(self.functions[name].blocks)
        except CycleError as error:
            name = error.args[1][0]
            raise Error(
                f"cannot inline @{name}: recursion is not supported", self.functions[name].location
            ) from None

    def body_of(self, caller: Op) -> Block:
        if (name := caller.callees[0]) not in self.functions:
            raise caller.error(f"calls @{name}, which has no body")
        return self.functions[name].blocks[0]

    def measure(self, blocks: Sequence[Block]) -> tuple[int, int]:
        """The number of ops, and the depth of regions and calls, once those are inlined."""
        count = deepest = 0
        for op, depth in ops_in(blocks):
            inner = [self._measures.get(name, (0, 0)) for name in op.callees]
            count += 1 + sum(ops for ops, _ in inner)
            deepest = max(deepest, depth + max((levels for _, levels in inner), default=0))
            if count > MAX_OPS:
                raise Error(
                    f"with its calls inlined, this function has more than {MAX_OPS:,} ops", op.location
                )
            if deepest > MAX_DEPTH:
                raise Error(f"regions and calls are nested more than {MAX_DEPTH} deep", op.location)
        return count, deepest
