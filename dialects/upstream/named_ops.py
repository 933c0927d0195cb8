"""What each named linalg op means: its indexing maps and its scalar body, as in MLIR 22."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerType, i1
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from tilewright.dialects.upstream import op_class
from tilewright.dialects.upstream.attributes import meaningful_attributes


class Formula(NamedTuple):
    """An op in einsum notation. Loops that the output lacks are reductions.

    D, H and W are sliding windows: H stands for `h * stride + y * dilation`, D likewise with x, and W with z.
    """

    loops: str
    inputs: str
    output: str
    accumulate: str = "add"

    @property
    def window_rank(self) -> int:
        return sum(index in _WINDOW_OFFSETS for index in self.inputs)

    def maps(self, strides: Sequence[int], dilations: Sequence[int]) -> tuple[AffineMap, ...]:
        indices = {loop: AffineExpr.dimension(position) for position, loop in enumerate(self.loops)}
        windows = [index for index in self.inputs if index in _WINDOW_OFFSETS]
        for window, stride, dilation in zip(windows, strides, dilations, strict=True):
            indices[window] = indices[window.lower()] * stride + indices[_WINDOW_OFFSETS[window]] * dilation
        return tuple(
            AffineMap(len(self.loops), 0, tuple(indices[index] for index in operand))
            for operand in (*self.inputs.split(","), self.output)
        )


_WINDOW_OFFSETS = {"D": "x", "H": "y", "W": "z"}

# Products whose `indexing_maps` property may replace the maps given here.
REMAPPABLE = {
    "linalg.matmul": Formula("mnk", "mk,kn", "mn"),
    "linalg.batch_matmul": Formula("bmnk", "bmk,bkn", "bmn"),
    "linalg.batch_reduce_matmul": Formula("bmnk", "bmk,bkn", "mn"),
}

_PRODUCTS = {
    "dot": Formula("k", "k,k", ""),
    "matvec": Formula("mk", "mk,k", "m"),
    "vecmat": Formula("nk", "k,kn", "n"),
    "batch_matvec": Formula("bmk", "bmk,bk", "bm"),
    "batch_vecmat": Formula("bnk", "bk,bkn", "bn"),
    "mmt4d": Formula("mnkijl", "mkil,nkjl", "mnij"),
    "batch_mmt4d": Formula("bmnkijl", "bmkil,bnkjl", "bmnij"),
    "conv_1d": Formula("wz", "W,z", "w"),
    "conv_2d": Formula("hwyz", "HW,yz", "hw"),
    "conv_3d": Formula("dhwxyz", "DHW,xyz", "dhw"),
    "conv_1d_ncw_fcw": Formula("nfwcz", "ncW,fcz", "nfw"),
    "conv_1d_nwc_wcf": Formula("nwfzc", "nWc,zcf", "nwf"),
    "conv_2d_nchw_fchw": Formula("nfhwcyz", "ncHW,fcyz", "nfhw"),
    "conv_2d_nhwc_fhwc": Formula("nhwfyzc", "nHWc,fyzc", "nhwf"),
    "conv_2d_nhwc_hwcf": Formula("nhwfyzc", "nHWc,yzcf", "nhwf"),
    "conv_2d_ngchw_fgchw": Formula("ngfhwcyz", "ngcHW,fgcyz", "ngfhw"),
    "conv_2d_ngchw_gfchw": Formula("ngfhwcyz", "ngcHW,gfcyz", "ngfhw"),
    "conv_2d_nhwgc_gfhwc": Formula("nhwgfyzc", "nHWgc,gfyzc", "nhwgf"),
    "conv_3d_ncdhw_fcdhw": Formula("nfdhwcxyz", "ncDHW,fcxyz", "nfdhw"),
    "conv_3d_ndhwc_dhwcf": Formula("ndhwfxyzc", "nDHWc,xyzcf", "ndhwf"),
    "depthwise_conv_1d_ncw_cw": Formula("nwcz", "ncW,cz", "ncw"),
    "depthwise_conv_1d_nwc_wc": Formula("nwcz", "nWc,zc", "nwc"),
    "depthwise_conv_1d_nwc_wcm": Formula("nwcmz", "nWc,zcm", "nwcm"),
    "depthwise_conv_2d_nchw_chw": Formula("nhwcyz", "ncHW,cyz", "nchw"),
    "depthwise_conv_2d_nhwc_hwc": Formula("nhwcyz", "nHWc,yzc", "nhwc"),
    "depthwise_conv_2d_nhwc_hwcm": Formula("nhwcmyz", "nHWc,yzcm", "nhwcm"),
    "depthwise_conv_3d_ncdhw_cdhw": Formula("ndhwxyzc", "ncDHW,cxyz", "ncdhw"),
    "depthwise_conv_3d_ndhwc_dhwc": Formula("ndhwxyzc", "nDHWc,xyzc", "ndhwc"),
    "depthwise_conv_3d_ndhwc_dhwcm": Formula("ndhwmxyzc", "nDHWc,xyzcm", "ndhwcm"),
}

# These take two more scalar inputs, the zero points, and subtract them from the factors.
_QUANTIZED = {
    "quantized_matmul": REMAPPABLE["linalg.matmul"],
    "quantized_batch_matmul": REMAPPABLE["linalg.batch_matmul"],
    **{
        f"{name}_q": _PRODUCTS[name]
        for name in (
            "conv_2d_nchw_fchw",
            "conv_2d_ngchw_gfchw",
            "conv_2d_nhwc_fhwc",
            "conv_2d_nhwc_hwcf",
            "conv_2d_nhwgc_gfhwc",
            "conv_3d_ndhwc_dhwcf",
            "depthwise_conv_2d_nhwc_hwc",
            "depthwise_conv_2d_nhwc_hwcm",
        )
    },
}

# The second input of a pooling op gives only the window's size.
_POOLING_LAYOUTS = {
    "ncw": (Formula("ncwz", "ncW,z", "ncw"), "sum max"),
    "nwc": (Formula("nwcz", "nWc,z", "nwc"), "sum max min max_unsigned min_unsigned"),
    "nchw": (Formula("nchwyz", "ncHW,yz", "nchw"), "sum max"),
    "nhwc": (Formula("nhwcyz", "nHWc,yz", "nhwc"), "sum max min max_unsigned min_unsigned"),
    "ndhwc": (Formula("ndhwcxyz", "nDHWc,xyz", "ndhwc"), "sum max min"),
}
_FUNCTION_ALIASES = {"sum": "add", "max": "max_signed", "min": "min_signed"}

FORMULAS = {
    **REMAPPABLE,
    **{f"linalg.{name}": formula for name, formula in _PRODUCTS.items()},
    **{
        f"linalg.{name}": formula._replace(inputs=f"{formula.inputs},,")
        for name, formula in _QUANTIZED.items()
    },
    **{
        f"linalg.pooling_{layout}_{kind}": formula._replace(accumulate=_FUNCTION_ALIASES.get(kind, kind))
        for layout, (formula, kinds) in _POOLING_LAYOUTS.items()
        for kind in kinds.split()
    },
}


class _Function(NamedTuple):
    """A scalar function, by the op that computes it on floats, on integers and on i1."""

    arity: int
    on_floats: str
    on_integers: str | None = None
    on_booleans: str | None = None


# The kinds of `linalg.elementwise`. Where no op fits a type, the float op is used and fails to verify.
FUNCTIONS = {
    "exp": _Function(1, "math.exp"),
    "log": _Function(1, "math.log"),
    "abs": _Function(1, "math.absf"),
    "ceil": _Function(1, "math.ceil"),
    "floor": _Function(1, "math.floor"),
    "negf": _Function(1, "arith.negf"),
    "reciprocal": _Function(1, "arith.divf"),
    "round": _Function(1, "math.round"),
    "sqrt": _Function(1, "math.sqrt"),
    "rsqrt": _Function(1, "math.rsqrt"),
    "square": _Function(1, "arith.mulf"),
    "tanh": _Function(1, "math.tanh"),
    "erf": _Function(1, "math.erf"),
    "add": _Function(2, "arith.addf", "arith.addi", "arith.ori"),
    "sub": _Function(2, "arith.subf", "arith.subi"),
    "mul": _Function(2, "arith.mulf", "arith.muli", "arith.andi"),
    "div": _Function(2, "arith.divf", "arith.divsi"),
    "div_unsigned": _Function(2, "arith.divui"),
    "max_signed": _Function(2, "arith.maximumf", "arith.maxsi"),
    "min_signed": _Function(2, "arith.minimumf", "arith.minsi"),
    "max_unsigned": _Function(2, "arith.maximumf", "arith.maxui"),
    "min_unsigned": _Function(2, "arith.minimumf", "arith.minui"),
    "powf": _Function(2, "math.powf"),
    "select": _Function(3, "arith.select"),
}

# Named elementwise op => its function.
ELEMENTWISE = {
    **{f"linalg.{name}": name for name in FUNCTIONS if not name.startswith(("max", "min"))},
    "linalg.max": "max_signed",
    "linalg.min": "min_signed",
}


def input_count(name: str, function: str | None) -> int:
    """How many inputs the named op takes; `function` is that of an elementwise op."""
    if function is not None:
        return FUNCTIONS[function].arity
    if name in FORMULAS:
        return FORMULAS[name].inputs.count(",") + 1
    return 2 if name == "linalg.contract" else 1


def build_body(name: str, function: str | None, argument_types: Sequence[Attribute], unsigned: bool) -> Block:
    """The body of a named op, given the element types of its inputs and of its output."""
    block = Block(arg_types=argument_types)
    *inputs, output = block.args

    def cast(value: SSAValue) -> SSAValue:
        return _cast(block, value, output.type, unsigned or name.endswith("_unsigned"))

    if function is not None:
        result = _apply(block, function, *inputs)
    elif name in ("linalg.broadcast", "linalg.transpose"):
        result = inputs[0]
    elif len(inputs) == 1:
        result = cast(inputs[0])
    elif name.startswith("linalg.pooling"):
        result = _apply(block, FORMULAS[name].accumulate, output, cast(inputs[0]))
    else:
        if len(inputs) == 4:
            factors = [_apply(block, "sub", cast(inputs[i]), cast(inputs[i + 2])) for i in range(2)]
        else:
            factors = [cast(factor) for factor in inputs]
        result = _apply(block, "add", output, _apply(block, "mul", *factors))
    block.add_op(op_class("linalg.yield").create(operands=[result]))
    return block


def is_same_body(implied: Block, spelled: Block) -> bool:
    """Whether a body from a file computes what `build_body` does. Its constants may have been hoisted."""

    def is_same_op(ours: Operation, theirs: Operation) -> bool:
        return (
            (ours.name, len(ours.operands)) == (theirs.name, len(theirs.operands))
            and all(
                ours.properties.get(name) == value for name, value in meaningful_attributes(theirs).items()
            )
            and all(map(is_same_value, ours.operands, theirs.operands))
        )

    def is_same_value(ours: SSAValue, theirs: SSAValue) -> bool:
        if ours.type != theirs.type:
            return False
        if isinstance(ours, OpResult):
            return isinstance(theirs, OpResult) and is_same_op(ours.op, theirs.op)
        return any(a is ours and b is theirs for a, b in zip(implied.args, spelled.args, strict=False))

    ours, theirs = implied.last_op, spelled.last_op
    if ours is None or theirs is None:
        return False
    return all(op.results or op is theirs for op in spelled.ops) and is_same_op(ours, theirs)


def _append(
    block: Block, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
) -> SSAValue:
    op = op_class(name).create(operands=operands, result_types=[type], properties=properties)
    block.add_op(op)
    return op.results[0]


def _apply(block: Block, function: str, *operands: SSAValue) -> SSAValue:
    type = operands[-1].type
    _, name, on_integers, on_booleans = FUNCTIONS[function]
    if not isinstance(type, AnyFloat):
        name = (on_booleans if type == i1 else None) or on_integers or name
    if function == "square":
        operands *= 2
    elif function == "reciprocal" and isinstance(type, AnyFloat):
        operands = (_append(block, "arith.constant", [], type, value=FloatAttr(1.0, type)), *operands)
    return _append(block, name, operands, type)


def _cast(block: Block, value: SSAValue, type: Attribute, unsigned: bool) -> SSAValue:
    """Converts `value` to `type`. Where MLIR has no rule it is left alone, and the body fails to verify."""
    source, sign = value.type, "u" if unsigned else "s"
    if isinstance(source, AnyFloat) and isinstance(type, IntegerType):
        name = f"fpto{sign}i"
    elif isinstance(source, IntegerType) and isinstance(type, AnyFloat):
        name = f"{sign}itofp"
    elif isinstance(source, IndexType) and isinstance(type, IntegerType):
        name = "index_cast"
    elif isinstance(source, AnyFloat) and isinstance(type, AnyFloat) and source.bitwidth != type.bitwidth:
        name = "extf" if source.bitwidth < type.bitwidth else "truncf"
    elif (
        isinstance(source, IntegerType) and isinstance(type, IntegerType) and source.bitwidth != type.bitwidth
    ):
        name = f"ext{sign}i" if source.bitwidth < type.bitwidth else "trunci"
    else:
        return value
    return _append(block, f"arith.{name}", [value], type)
