"""What a sort moves in place of the elements: their keys and their positions, which no two share."""

from collections.abc import Hashable, Sequence

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tix
from tilewright.dialects.building.builder import Builder
from tilewright.dialects.common.scalar import bit_width, constant_of, definition, function_of, index
from tilewright.passes.edits.rewriting import ValueMap, clone

Item = Sequence[SSAValue]
_ORDERINGS = ("cmpi.slt", "cmpi.sgt", "cmpi.ult", "cmpi.ugt")


class Keys:
    """Splits `less` into what it computes from one element, which is done once, and what compares two."""

    def __init__(self, op: tix.SortOp) -> None:
        block, count = op.less.block, len(op.sources)
        *ops, end = block.ops
        self.arguments, self.verdict = block.args, end.operands[0]
        self.sides: dict[SSAValue, set[int]] = {x: {x.index // count} for x in block.args}
        """For each value, which of the two elements it depends on."""
        numbers: dict[Hashable, int] = {}
        self.forms: dict[SSAValue, int] = {
            x: numbers.setdefault(x.index % count, len(numbers)) for x in block.args
        }
        """Values that are the same function, of either element, have the same number."""
        for inner in ops:
            (result,) = inner.results
            parts = [self.forms.get(x, repr(constant_of(x))) for x in inner.operands]
            self.sides[result] = set[int]().union(*(self.sides.get(x, ()) for x in inner.operands))
            form = function_of(inner), repr(constant_of(result)), result.type, *inner.operand_types, *parts
            self.forms[result] = numbers.setdefault(form, len(numbers))
        self._own_ops = [inner for inner in ops if len(self.sides[inner.results[0]]) < 2]
        self._comparing = [inner for inner in ops if len(self.sides[inner.results[0]]) != 1]
        used = (x for user in (*self._comparing, end) for x in user.operands)
        self.compared = [x for x in dict.fromkeys(used) if len(self.sides.get(x, ())) == 1]
        self.distinct = {self.forms[x]: x for x in self.compared}
        """The keys: one compared value of each form."""

    def of(self, build: Builder, elements: Sequence[SSAValue]) -> list[SSAValue]:
        mapping = ValueMap(zip(self.arguments, [*elements, *elements], strict=True))
        clone(self._own_ops, build, mapping)
        return [mapping[key] for key in self.distinct.values()]

    def less(self, build: Builder, *keys: Sequence[SSAValue]) -> SSAValue:
        places = list(self.distinct)
        mapping = {x: keys[min(self.sides[x])][places.index(self.forms[x])] for x in self.compared}
        clone(self._comparing, build, mapping)
        return mapping.get(self.verdict, self.verdict)


class Items:
    """Positions from `length` on are padding, which comes last."""

    def __init__(self, keys: Keys, length: SSAValue) -> None:
        self.keys, self.length = keys, length
        self.types: list[Attribute] = [*(key.type for key in keys.distinct.values()), i32]

    def make(self, build: Builder, elements: Sequence[SSAValue], position: SSAValue) -> Item:
        return [*self.keys.of(build, elements), build.apply("index_cast", position, to=i32)]

    def position(self, build: Builder, item: Item) -> SSAValue:
        return build.apply("index_cast", item[-1], to=index)

    def precedes(self, build: Builder, a: Item, b: Item) -> SSAValue:
        is_earlier, is_later = (build.apply(f"cmpi.{test}", a[-1], b[-1]) for test in ("slt", "sgt"))
        end = build.apply("index_cast", self.length, to=i32)
        are_real = build.apply("cmpi.slt", build.apply("maxsi", a[-1], b[-1]), end)
        overtakes, is_overtaken = (
            build.apply("andi", are_real, self.keys.less(build, x[:-1], y[:-1])) for x, y in ((a, b), (b, a))
        )
        stays = build.apply("andi", is_earlier, build.logical_not(is_overtaken))
        return build.apply("ori", stays, build.apply("andi", is_later, overtakes))

    def first(self, build: Builder, a: Item, b: Item) -> Item:
        wins = self.precedes(build, a, b)
        return [build.apply("select", wins, *pair) for pair in zip(a, b, strict=True)]


class PackedItems(Items):
    """A key of up to 32 bits above the position, so that one comparison of integers orders them."""

    def __init__(self, keys: Keys, length: SSAValue) -> None:
        super().__init__(keys, length)
        function, (left, _) = definition(keys.verdict)
        assert function is not None
        self.types, self._is_signed = [i64], function[-3] == "s"
        self._descends = (function[-2] == "g") == (keys.sides[left] == {0})

    def make(self, build: Builder, elements: Sequence[SSAValue], position: SSAValue) -> Item:
        (key,) = self.keys.of(build, elements)
        if key.type != i32:
            key = build.apply("extsi" if self._is_signed else "extui", key, to=i32)
        if flipped := (0 if self._is_signed else -(2**31)) ^ -self._descends:
            key = build.apply("xori", key, build.constant(flipped, i32))
        is_real = build.apply("cmpi.slt", position, self.length)
        key = build.apply(
            "extsi", build.apply("select", is_real, key, build.constant(2**31 - 1, i32)), to=i64
        )
        upper = build.apply("shli", key, build.constant(32, i64))
        return [build.apply("ori", upper, build.apply("index_cast", position, to=i64))]

    def position(self, build: Builder, item: Item) -> SSAValue:
        return build.apply(
            "index_cast", build.apply("andi", item[0], build.constant(2**31 - 1, i64)), to=index
        )

    def precedes(self, build: Builder, a: Item, b: Item) -> SSAValue:
        return build.apply("cmpi.slt", a[0], b[0])

    def first(self, build: Builder, a: Item, b: Item) -> Item:
        return [build.apply("minsi", a[0], b[0])]


def items_of(op: tix.SortOp, length: SSAValue) -> Items:
    keys = Keys(op)
    function, operands = definition(keys.verdict)
    is_plain = function in _ORDERINGS and len(keys.distinct) == 1 and set(operands) == set(keys.compared)
    fits = is_plain and keys.sides[keys.verdict] == {0, 1} and 1 < bit_width(operands[0].type) <= 32
    return (PackedItems if fits else Items)(keys, length)
