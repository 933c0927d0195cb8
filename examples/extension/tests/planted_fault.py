"""Takes the place of `lower-toy`, and subtracts the wrong way round."""

from tilewright_toy import rewrites


class LowerToy(rewrites.LowerToy):
    def apply(self, ctx, op):
        super().apply(ctx, op)
        for inner in op.walk():
            if inner.name == "arith.subf":
                inner.operands = list(inner.operands)[::-1]
