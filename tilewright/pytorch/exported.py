"""Lowers a `torch.export` program to one module, whose weights are arguments."""

import contextlib
import logging
import os
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._export.utils import (
    _collect_all_valid_cia_ops,
    _collect_all_valid_cia_ops_for_aten_namespace,
    _get_decomp_for_cia,
    _is_cia_op,
)
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_unflatten
from torch.utils._sympy.printers import PythonPrinter

from tilewright import Error
from tilewright.errors import Location
from tilewright.models import Interface, Model
from tilewright.pytorch.decompositions import tracing
from tilewright.pytorch.frozen import arrange
from tilewright.pytorch.frozen.prepared import take_as_inputs
from tilewright.pytorch.graph_edits import extracted
from tilewright.pytorch.group import Group, GroupModule
from tilewright.pytorch.grouping import as_call
from tilewright.pytorch.kinds import is_representable, why_in_eager
from tilewright.pytorch.nodes import fake
from tilewright.pytorch.options import Options
from tilewright.pytorch.partition import partition
from tilewright.pytorch.plan import Plan
from tilewright.pytorch.reports import user_frame
from tilewright.pytorch.segment import Segment
from tilewright.pytorch.signature import Signature
from tilewright.pytorch.size_texts import require_text, size_from_text
from tilewright.pytorch.symbols import expression_of, is_symbol
from tilewright.pytorch.updates import update_in_place
from tilewright.targets.cpu import Cpu
from tilewright.targets.names import is_known

aten = torch.ops.aten
_UPDATES = ("BUFFER_MUTATION", "PARAMETER_MUTATION", "USER_INPUT_MUTATION")
_HINTS = (aten.sym_constrain_range.default, aten.sym_constrain_range_for_size.default)


def load(path: os.PathLike[str]) -> Any:
    logger, reasons = logging.getLogger("torch.export"), list[Any]()

    def keep_quiet(record: logging.LogRecord) -> bool:
        """PyTorch logs the true cause with its traceback, and then raises something vaguer."""
        reasons.extend(record.exc_info[1:2] if record.exc_info else ())
        return not record.exc_info

    logger.addFilter(keep_quiet)
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            with zipfile.ZipFile(file) as archive:
                if (damaged := archive.testzip()) is not None:
                    raise ValueError(f"its part {damaged} is damaged")
                if any(name.endswith("/data.pkl") for name in archive.namelist()):
                    raise ValueError("torch.save wrote it")
            file.seek(0)
            return torch.export.load(file)
    except Exception as error:
        reason = str([*reasons, error][0]).partition("\n")[0]
        raise Error(
            f"cannot read '{os.fspath(path)}' as a program from torch.export.save: {reason}"
        ) from None
    finally:
        logger.removeFilter(keep_quiet)


def lower(original: Any, frozen_for: str | None = None) -> Model:
    """With a CPU target as `frozen_for`, what depends on the weights alone goes into a module of its own."""
    program = _decomposed(original)
    graph, specs = program.graph, program.graph_signature.input_specs
    placeholders = dict(zip(graph.find_nodes(op="placeholder"), specs, strict=True))
    own = [node for node, spec in placeholders.items() if spec.kind == InputKind.USER_INPUT]
    constants = {x.name: placeholders[x].arg.value for x in own if hasattr(placeholders[x].arg, "value")}
    inputs = [node for node in own if node.name not in constants]
    results, updates = _settle_results(program, placeholders)
    stored = {node: spec.target for node, spec in placeholders.items() if node not in own and node.users}
    for node in (*inputs, *stored):
        _make_row_major(graph, node, stored.get(node, node.name))
    assertions = _take_assertions(graph)
    weights, preparation = _split_off_preparation(graph, list(stored), updates, frozen_for)
    group = _as_group(graph, updates)
    group.inputs = dict.fromkeys([*inputs, *weights])
    group.outputs = dict.fromkeys([*results, *updates.values()])
    group.donations = updates
    sizes = _named_sizes(inputs)
    if not all(symbol.free_symbols <= sizes.keys() for symbol in group.loose_symbols()):
        raise Error("each dynamic size must be that of an axis of an argument, and not only derived from one")

    def prologue(signature: Signature) -> None:
        leaves = [constants[x.name] if x.name in constants else signature.tensors[x] for x in own]
        _require_ranges(signature, inputs, original.range_constraints | program.range_constraints)
        for text in getattr(original, "_guards_code", ()):
            require_text(signature.f, text, {"L": _by_name(original, leaves)})
        for condition in assertions:
            symbols = {str(symbol): signature.size(symbol) for symbol in condition.free_symbols}
            require_text(signature.f, PythonPrinter().doprint(condition), symbols)
        arguments = {node.name: signature.tensors[node] for node in inputs}
        for symbol in group.loose_symbols():
            text = PythonPrinter().doprint(symbol.xreplace(sizes))
            signature.define(symbol, size_from_text(signature.f, text, arguments))

    names = {node: node.name for node in group.inputs}
    module, library = GroupModule(group, has_own=False).build(names, prologue)
    tensors = program.state_dict | program.constants
    interface = Interface(
        tuple(node.name for node in own),
        constants,
        {name: tensors[name] for name in stored.values()},
        len(results),
    )
    return Model(module, interface, library if library.functions else None, preparation)


def _split_off_preparation(
    graph: Graph, stored: list[Node], updated: Collection[Node], target: str | None
) -> tuple[list[Node], Any]:
    """Gives the weights that the graph takes afterwards, and a module that makes them of the stored ones."""
    if target is None or not is_known(target, Cpu):
        return stored, None
    options = Options(cpu=target, products="own")
    kept = arrange(graph, [node for node in stored if node not in updated], options).worth_keeping()
    if not kept:
        return stored, None
    recipe = extracted(stored, [*stored, *kept])
    weights = [*stored, *take_as_inputs(graph, kept)]
    for node in weights[len(stored) :]:
        _make_row_major(graph, node, node.name)
    with recipe.inserting_before(output := recipe.output_node()):
        pairs = zip(output.args[0], weights, strict=True)
        results = [_copy(recipe, made, fake(node)) for made, node in pairs if node.users]
    output.args = (tuple(results),)
    group = _as_group(recipe, {})
    group.inputs, group.outputs = dict.fromkeys(recipe.find_nodes(op="placeholder")), dict.fromkeys(results)
    module, _ = GroupModule(group, has_own=False).build({node: node.name for node in group.inputs})
    return [node for node in weights if node.users], module


def _decomposed(program: Any) -> Any:
    with (
        warnings.catch_warnings(action="ignore"),
        sdpa_kernel(SDPBackend.MATH),
        tracing(partition, False) as traced,
        _listing_composites_afresh(),
    ):
        # Under `torch.compile`, autograd takes these apart before any table sees them.
        composites = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops() if _is_cia_op(op)}
        return program.run_decompositions(traced["decompositions"] | composites)


@contextlib.contextmanager
def _listing_composites_afresh() -> Iterator[None]:
    """PyTorch keeps its first list of them, but while we trace some ops are none."""
    _collect_all_valid_cia_ops_for_aten_namespace.cache_clear()
    try:
        yield
    finally:
        _collect_all_valid_cia_ops_for_aten_namespace.cache_clear()


def _copy(graph: Graph, node: Node, example: Any) -> Node:
    copy = graph.call_function(aten.clone.default, (node,))
    copy.meta = node.meta | {"val": example}
    return copy


def _row_major(example: Any) -> Any:
    with example.fake_mode:
        return torch.empty(example.shape, dtype=example.dtype, device=example.device)


def _settle_results(program: Any, placeholders: Mapping[Node, Any]) -> tuple[list[Node], dict[Node, Node]]:
    """Gives the model's results and the new values of the inputs that it updates, all row-major copies."""
    graph, results, updates = program.graph, list[Node](), dict[Node, Node]()
    targets = {spec.target or node.name: node for node, spec in placeholders.items()}
    with graph.inserting_before(output := graph.output_node()):
        for node, spec in zip(output.args[0], program.graph_signature.output_specs, strict=True):
            is_update = spec.kind.name in _UPDATES
            if node is None:
                continue
            if not isinstance(node, Node) or not isinstance(fake(node), torch.Tensor):
                raise Error(f"expected tensors as the model's results, found {getattr(node, 'name', node)}")
            if not is_update and spec.kind != OutputKind.USER_OUTPUT:
                raise Error(f"cannot lower a model with a result of the kind {spec.kind.name}")
            if is_update:
                updates[targets[spec.target]] = _copy(graph, node, _row_major(fake(node)))
            else:
                results.append(_copy(graph, node, _row_major(fake(node))))
        for target, copy in updates.items():
            graph.call_function(aten.copy_.default, (target, copy)).meta = copy.meta.copy()
    output.args = (tuple(results),)
    return results, updates


def _make_row_major(graph: Graph, node: Node, name: str) -> None:
    """The rest of the graph was traced for the example's strides, and gets a copy that has them."""
    if is_symbol(example := fake(node)):
        return
    if not isinstance(example, torch.Tensor) or not is_representable(example, example.device):
        raise Error(f"cannot pass {name}, which is a {getattr(example, 'dtype', type(example).__name__)}")
    if str((plain := _row_major(example)).stride()) != str(example.stride()):
        with graph.inserting_before(next(x for x in graph.nodes if x.op != "placeholder")):
            copy = _copy(graph, node, example)
        node.replace_all_uses_with(
            copy, lambda user: user is not copy and user.target is not aten.copy_.default
        )
    node.meta["val"] = plain


def _take_assertions(graph: Graph) -> list[Any]:
    """Removes the checks on sizes, and gives their conditions."""
    conditions = []
    for node in list(graph.nodes):
        if node.target is aten._assert_scalar.default:
            conditions.append(expression_of(fake(node.args[0]) if isinstance(node.args[0], Node) else True))
        if node.target in (aten._assert_scalar.default, *_HINTS):
            graph.erase_node(node)
    return [condition for condition in conditions if condition is not True]


def _as_group(graph: Graph, updates: Mapping[Node, Node]) -> Group:
    plan = Plan(graph, Options(products="own"), reports=False)
    steps = update_in_place(plan.steps, plan.owners, ())
    group = Group(next((step.device for step in steps if isinstance(step, Segment)), torch.device("cpu")))
    for step in steps:
        if isinstance(step, Segment):
            group.add(step)
        elif step.op != "output" and not (step.target is aten.copy_.default and step.args[0] in updates):
            if (call := as_call(plan, step)) is None or not call.fits(group.computed):
                problem = (
                    f"{step.target} has no lowering{why_in_eager(step)}, and cannot be a call in a program"
                )
                raise Error(problem, Location(*frame, 1) if (frame := user_frame(step)) else None)
            group.add(call)
    return group


def _sizes(inputs: Sequence[Node]) -> Iterator[tuple[Node, str, Any]]:
    """For each axis of a tensor, and each integer: the input, what the user calls the size, and its value."""
    for node in inputs:
        if isinstance(example := fake(node), torch.Tensor):
            yield from ((node, f"{node.name}.shape[{axis}]", n) for axis, n in enumerate(example.shape))
        else:
            yield node, node.name, example


def _named_sizes(inputs: Sequence[Node]) -> dict[Any, Any]:
    """For each symbol that the arguments give, one that prints as the user would write it."""
    return {
        symbol: type(symbol)(name, **symbol.assumptions0)
        for _, name, size in reversed(list(_sizes(inputs)))
        if getattr(symbol := expression_of(size), "is_Symbol", False)
    }


def _require_ranges(signature: Signature, inputs: Sequence[Node], ranges: Mapping[Any, Any]) -> None:
    for node, name, size in _sizes(inputs):
        if (allowed := ranges.get(expression := expression_of(size))) is None:
            continue
        with signature.at_first_use(node):
            actual = {"size": signature.size(expression)}
            # PyTorch traces as if each size were 2 or more, and takes less all the same.
            if allowed.lower.is_Integer and (allowed.lower > 2 or is_symbol(fake(node))):
                require_text(signature.f, f"size >= {allowed.lower}", actual, name)
            if allowed.upper.is_Integer:
                require_text(signature.f, f"size <= {allowed.upper}", actual, name)


def _by_name(program: Any, leaves: Sequence[Any]) -> dict[str, Any]:
    """The arguments as the model's `forward` sees them."""
    positional, named = tree_unflatten(leaves, program.call_spec.in_spec)
    names = program.module_call_graph[0].signature.forward_arg_names or ()
    return {"args": positional, "kwargs": named, **dict(zip(names, positional, strict=False)), **named}
