"""A language of one statement, such as `y[i, j] = a[i, k] * exp(b[k, j])`.

An index that is not on the left is summed over. The arguments are the tensors in order of appearance.
"""

import ast
import operator

from xdsl.dialects.builtin import ModuleOp

from tilewright import builder

OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def indices(access: ast.Subscript) -> list[str]:
    return [name.id for name in ast.walk(access.slice) if isinstance(name, ast.Name)]


def translate(statement: str) -> ModuleOp:
    (assignment,) = ast.parse(statement).body
    reads = [node for node in ast.walk(assignment.value) if isinstance(node, ast.Subscript)]
    f, tensors, extents = builder.Function(), {}, {}
    for read in sorted(reads, key=lambda node: node.col_offset):
        if read.value.id not in tensors:
            # A size that is already known is checked when the program is called.
            tensors[read.value.id] = f.tensor("f32", [extents.get(name) for name in indices(read)])
        extents = dict(zip(indices(read), tensors[read.value.id].shape, strict=True)) | extents
    kept = indices(assignment.targets[0])
    summed = [name for name in extents if name not in kept]

    def evaluate(node: ast.expr, at: dict[str, builder.Scalar]) -> builder.Scalar:
        with f.located("<statement>", 1, node.col_offset + 1):
            match node:
                case ast.Subscript(value=ast.Name(name)):
                    return tensors[name][[at[index] for index in indices(node)]]
                case ast.BinOp(left, op, right):
                    return OPERATORS[type(op)](evaluate(left, at), evaluate(right, at))
                case ast.Call(ast.Name(function), arguments):
                    return builder.apply(function, *(evaluate(argument, at) for argument in arguments))
            return f.scalar(float(ast.literal_eval(node)), "f32")

    def element(*outer: builder.Scalar) -> builder.Scalar:
        def term(*inner: builder.Scalar) -> builder.Scalar:
            return evaluate(assignment.value, dict(zip(kept + summed, outer + inner, strict=True)))

        return f.reduce("sum", [extents[name] for name in summed], term) if summed else term()

    return f.finish(f.compute([extents[name] for name in kept], element))
