"""How large a program may be. docs/input.md lists these limits."""

MAX_OPS = 1_000_000
MAX_DEPTH = 64
"""Of regions, and of attributes and types. It is low enough for passes and printers to recurse."""
MAX_AFFINE_DEPTH = 128
MAX_ALIASED_PARTS = 100_000
"""How many attributes and types one alias may take from others. Each alias can double the last."""
MAX_RANK = 64
MAX_SIZE = 2**47
"""No array has more elements than this, since no machine addresses more bytes."""
MAX_WRITTEN_SPLAT = 2**26
"""Of a splat that has to be stored element by element, which one short line can ask for."""
MAX_INTEGER_WIDTH = 2**24 - 1
"""As in MLIR."""
MAX_VECTOR_LANES = 4096
MAX_PROGRAMS = 2**31 - 1
"""The most program instances that one launch can have."""
