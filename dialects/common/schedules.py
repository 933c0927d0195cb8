"""The settings that passes record on an op, beside the `lanes` of a loop.

Where one of our own ops defines it, it is a verified property, which custom syntax prints among the
attributes. Elsewhere, as on upstream ops, it is an attribute that `verify_schedule` holds to the same rule.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast

from xdsl.dialects.builtin import DenseArrayBase, DictionaryAttr, IntegerAttr, IntegerType, UnitAttr, i64
from xdsl.ir import Attribute, Operation
from xdsl.irdl import AttrConstraint, IRDLOperation, opt_prop_def
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.common.limits import MAX_SIZE

_T = TypeVar("_T")

DEFAULT_WARPS = 4
_MOST_PINNED_LANES = 2**16


@dataclass(frozen=True)
class _Rule(AttrConstraint[Attribute]):
    name: str
    expected: str
    holds: Callable[[Attribute], bool]

    def verify(self, attr: Attribute, constraint_context: object = None) -> None:
        if not self.holds(attr):
            found = attr.value.data if isinstance(attr, IntegerAttr) and attr.type == i64 else attr
            raise VerifyException(f"expected {self.expected} as '{self.name}', found {found}")

    def mapping_type_vars(self, type_var_mapping: object) -> Self:
        return self


class Setting(property, Generic[_T]):
    """Reads and writes one setting of any op. In the class of an op it is the typed accessor as well.

    IRDL admits no other descriptor than a `property`.
    """

    def __init__(self, name: str, expected: str, holds: Callable[[Attribute], bool]) -> None:
        self.name = name
        self.rule = _Rule(name, expected, holds)

    def define(self) -> Attribute | None:
        """The field that makes it a property of an op."""
        return opt_prop_def(self.rule, prop_name=self.name)

    def of(self, op: Operation) -> _T:
        return self._decode(_home(op, self.name).get(self.name))

    def is_on(self, op: Operation) -> bool:
        return self.name in _home(op, self.name)

    def set(self, op: Operation, value: _T) -> None:
        if (attribute := self._encode(value)) is None:
            _home(op, self.name).pop(self.name, None)
        else:
            _home(op, self.name)[self.name] = attribute

    def __get__(self, op: Any, owner: type | None = None) -> _T:  # type: ignore[override]
        return cast(_T, self) if op is None else self.of(op)

    def __set__(self, op: Any, value: _T) -> None:
        self.set(op, value)

    def _decode(self, attribute: Attribute | None) -> _T:
        raise NotImplementedError

    def _encode(self, value: _T) -> Attribute | None:
        raise NotImplementedError


class _Integer(Setting[int]):
    def __init__(self, name: str, expected: str, holds: Callable[[int], bool], absent: int) -> None:
        super().__init__(
            name, expected, lambda attr: isinstance(attr, IntegerAttr) and holds(attr.value.data)
        )
        self._absent = absent

    def _decode(self, attribute: Attribute | None) -> int:
        return attribute.value.data if isinstance(attribute, IntegerAttr) else self._absent

    def _encode(self, value: int) -> Attribute:
        return IntegerAttr(value, i64)


class _Mark(Setting[bool]):
    def __init__(self, name: str) -> None:
        super().__init__(name, "no value", lambda attr: isinstance(attr, UnitAttr))

    def _decode(self, attribute: Attribute | None) -> bool:
        return attribute is not None

    def _encode(self, value: bool) -> Attribute | None:
        return UnitAttr() if value else None


class _Choices(Setting[dict[str, int] | None]):
    def __init__(self, name: str) -> None:
        super().__init__(name, "a dictionary of integers", _each(lambda attr: isinstance(attr, IntegerAttr)))

    def _decode(self, attribute: Attribute | None) -> dict[str, int] | None:
        return None if attribute is None else {k: v.value.data for k, v in _entries(attribute).items()}

    def _encode(self, value: dict[str, int] | None) -> Attribute | None:
        return None if value is None else DictionaryAttr({k: IntegerAttr(n, i64) for k, n in value.items()})


class _Offers(Setting[dict[str, tuple[int, ...]]]):
    def __init__(self, name: str) -> None:
        super().__init__(name, "a dictionary of integer arrays", _each(_is_integer_array))

    def _decode(self, attribute: Attribute | None) -> dict[str, tuple[int, ...]]:
        return {} if attribute is None else {k: tuple(v.get_values()) for k, v in _entries(attribute).items()}

    def _encode(self, value: dict[str, tuple[int, ...]]) -> Attribute | None:
        arrays = {knob: DenseArrayBase.from_list(i64, values) for knob, values in value.items()}
        return DictionaryAttr(arrays) if arrays else None


def _entries(attribute: Attribute) -> Mapping[str, Any]:
    return cast(DictionaryAttr, attribute).data


def _each(holds: Callable[[Attribute], bool]) -> Callable[[Attribute], bool]:
    return lambda attr: isinstance(attr, DictionaryAttr) and all(map(holds, attr.data.values()))


def _is_integer_array(attribute: Attribute) -> bool:
    return isinstance(attribute, DenseArrayBase) and isinstance(attribute.elt_type, IntegerType)


WARPS = _Integer("warps", "a power of two up to 32", lambda n: n in (1, 2, 4, 8, 16, 32), DEFAULT_WARPS)
"""How many warps run one program of a kernel."""
GROUP = _Integer("group", "a count from 1 to 1024", lambda n: 1 <= n <= 1024, absent=1)
"""How many values of a kernel's last program id but one run side by side."""
STAGES = _Integer("stages", "a positive count", lambda n: n > 0, absent=0)
"""How many iterations of a loop have their loads in flight, in shared memory."""
UNROLL = _Integer("unroll", "a positive count", lambda n: n > 0, absent=0)
"""How many iterations of a loop to lay out in a row."""

APPROXIMATE = _Mark("approximate")
"""Lets `divf` or `sqrt` be off by 2 ulp, `erf` by 2e-7 and `tanh` by 2^-11, and an exponential flush to 0."""
NARROW = _Mark("narrow")
"""The `index` and `i64` values of a kernel all fit in 32 bits."""
PEELED = _Mark("peeled")
"""The borders of a loop already have loops of their own."""
SPLIT = _Mark("split")
"""The reductions of a kernel are already split."""
CHAIN = _Mark("chain")
"""A kernel computes the result of a product in tiles, and only the passes for chains reshape it."""

SCATTERED = _Mark("scattered")
"""An access has no neighbouring elements along any dimension. Its threads go along the last one."""

MATRIX = _Mark("matrix")
"""A loop is one product for a CPU's matrix unit."""

STACK = _Mark("stack")
"""A buffer lives on the stack."""
SCRATCH = _Mark("scratch")
"""A buffer is a part of the one block that its function, or its kernel's thread, allocates."""
HOISTED = _Mark("hoisted")
"""One buffer serves all the tasks of a thread."""
ADOPTED = _Mark("adopted")
"""A library call gives the memory of a buffer."""
SLOT = _Integer("slot", "an integer that is not negative", lambda n: n >= 0, absent=-1)
"""The part of its function's arena that a buffer takes."""

NUMBER = _Integer("number", "an integer that is not negative", lambda n: n >= 0, absent=-1)
"""The place of a kernel among those that are being tuned."""
CHOSEN = _Choices("chosen")
"""The value that tuning chose for each knob of a kernel."""
CANDIDATES = _Offers("candidates")
"""For each knob of a kernel, the default and then the other values that its pass offers."""

PINNED = _Offers("pinned")
"""What the author of a kernel has chosen for it: its `order`, `tile`, `lanes`, `terms` and `warps`."""
UNFUSED = _Mark("unfused")
"""Nothing is fused into a kernel, nor it into another."""

_LOOPS = ("tix.for", "tix.reduce", "tix.scan", "scf.for")
_HOLDERS = {WARPS: ("tix.kernel",), GROUP: ("tix.kernel", "tile.kernel"), STAGES: _LOOPS, UNROLL: _LOOPS}
_MARKS = (APPROXIMATE, NARROW, PEELED, SPLIT, CHAIN, UNFUSED, STACK, SCRATCH, HOISTED, ADOPTED)
_ALL: tuple[Setting[Any], ...] = (*_HOLDERS, *_MARKS, SLOT, NUMBER, CHOSEN, CANDIDATES, PINNED)
_NAMES = frozenset(setting.name for setting in _ALL)


def _home(op: Operation, name: str) -> dict[str, Attribute]:
    is_own = name in _NAMES and isinstance(op, IRDLOperation) and name in op.get_irdl_definition().properties
    return op.properties if is_own else op.attributes


def attributes_of(op: Operation) -> dict[str, Attribute]:
    """An op's settings, and then the notes that it carries."""
    return {name: value for name, value in op.properties.items() if name in _NAMES} | op.attributes


def add_attributes(op: Operation, entries: Mapping[str, Attribute]) -> None:
    for name, value in entries.items():
        _home(op, name)[name] = value


def copy_attributes(old: Operation, new: Operation) -> None:
    """Hands the settings and notes of `old` to the op that stands for it."""
    add_attributes(new, attributes_of(old))


def verify_pin(pinned: Mapping[str, Sequence[int]], rank: int) -> None:
    counts = {"order": rank, "tile": rank, "lanes": rank, "terms": 1, "warps": 1}
    for key, values in pinned.items():
        found = f"as the pinned {key}, found {list(values)}"
        if key not in counts:
            raise VerifyException(f"cannot pin '{key}': choose among {', '.join(counts)}")
        if len(values) != counts[key]:
            raise VerifyException(f"expected {counts[key]} numbers {found}")
        most = {"warps": 32, "tile": MAX_SIZE}.get(key, _MOST_PINNED_LANES)
        if key == "order" and sorted(values) != list(range(rank)):
            raise VerifyException(f"expected each axis once {found}")
        if key != "order" and not all(
            1 <= n <= most and (key == "tile" or n.bit_count() == 1) for n in values
        ):
            raise VerifyException(
                f"expected {'sizes' if key == 'tile' else 'powers of two'} from 1 to {most} {found}"
            )
    if any(
        size % lanes for size, lanes in zip(pinned.get("tile", ()), pinned.get("lanes", ()), strict=False)
    ):
        raise VerifyException(
            f"expected the pinned lanes {list(pinned['lanes'])} to divide the tile {list(pinned['tile'])}"
        )


def verify_schedule(op: Operation) -> None:
    """Checks the settings that are attributes, and that no schedule stands where nothing would read it."""
    if not op.attributes:
        return
    if op.name == "scf.for":
        _verify_attribute(op, STAGES)
        _verify_attribute(op, UNROLL)
    elif op.name.startswith(("arith.", "math.")):
        _verify_attribute(op, APPROXIMATE)
    elif op.name.startswith(("tix.", "tile.")):
        _verify_attribute(op, MATRIX)
        _verify_attribute(op, SCATTERED)
        for setting, holders in _HOLDERS.items():
            if (name := setting.name) not in op.attributes:
                continue
            if op.name in holders:
                raise VerifyException(f"expected '{name}' as a property, found it among the attributes")
            raise VerifyException(f"expected '{name}' on {' or '.join(holders)}, found it on {op.name}")


def _verify_attribute(op: Operation, setting: Setting[Any]) -> None:
    if (value := op.attributes.get(setting.name)) is not None:
        setting.rule.verify(value)
