"""Whether a matrix product or a convolution is faster in our kernels than in the vendor's.

Both sides are scored in cycles, by their arithmetic and the bytes that they move. Ours takes in the decoding
of weights and the epilogue. The vendor's is often closer to the peak, but needs a pass for each of those.
"""

import math
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.pytorch.neighbours import decoding_of, epilogue_of, unpacking_of
from tilewright.pytorch.nodes import MATRIX_PRODUCTS, bytes_of, fake
from tilewright.pytorch.symbols import typical
from tilewright.targets.cpu import AVX2, TILE_PRODUCTS, Cpu
from tilewright.targets.gpu import ANY_GPU
from tilewright.targets.host import is_intel, this_cpu
from tilewright.targets.names import is_known, target_of_kind

aten = torch.ops.aten
MEASURED = "tilewright_ours_is_faster"
"""On a node, this overrides the model."""
UNIT_TYPES = {torch.bfloat16: "bf16", torch.int8: "i8"}
_HALVES = (torch.float16, torch.bfloat16)
_SCORED = (*MATRIX_PRODUCTS, aten.bmm.default, aten.mv.default, aten._int_mm.default)
_REDUCTIONS = (aten.var_mean, aten.var, aten.mean, aten.sum, aten.amax)

# Shares of the peak.
_VENDOR, _OURS, _OURS_DYNAMIC, _OURS_IN_TILES, _OURS_ON_GPU = 0.9, 0.79, 0.55, 0.45, 0.72
# Of one core, or one multiprocessor.
_CORE_BYTES_PER_CYCLE, _CALL_CYCLES, _PACKING_CYCLES = 6, 8000, 0.9
_TENSOR_CORE_PRODUCTS, _LAUNCH_CYCLES = 2048, 3000
_HOST_CYCLES = 100_000
"""That a GPU waits for one call of the vendor's, unless a CUDA graph replays it with others."""
_UNPACKED_ROWS = 16
"""Up to so many, oneDNN reads the weights as they lie."""
_SMALL_WINDOW, _GPU_TILE = 25, 128
ALIGNED_HALVES = 8


class _Product(NamedTuple):
    left: Any
    right: Any
    products: int
    passes: int
    """That the vendor needs beside the product."""
    passed_bytes: int

    @classmethod
    def of(cls, node: Node) -> "_Product":
        (left, right), result = map(fake, node.args[-2:]), fake(node)
        epilogue = epilogue_of(node)
        readers = {user for step in epilogue for user in step.users}.difference(epilogue)
        # A kernel that follows anyway, such as a norm, would take in the epilogue just as well.
        ends = bool(epilogue) and not any(
            getattr(x.target, "overloadpacket", None) in _REDUCTIONS for x in readers
        )
        beside = [result] * ends + [right] * bool(decoding_of(node))
        terms, passed = typical(left.shape[-1]), 2 * sum(map(bytes_of, beside))
        return cls(left, right, terms * typical(result.numel()), len(beside), passed)

    @property
    def rows(self) -> int:
        return typical(self.left.shape[-2])

    @property
    def has_static_weights(self) -> bool:
        return all(isinstance(n, int) for n in (*self.right.shape[-2:], *self.right.stride()[-2:]))

    @property
    def streams_its_weights(self) -> bool:
        """With one row, each weight is read once. No packing and no matrix unit can then pay."""
        is_plain = self.right.dim() == 2 and self.has_static_weights and 1 in self.right.stride()
        has_one_row = statically_known_true(self.left.shape[0] == 1)
        return is_plain and has_one_row and self.left.dtype in (torch.float32, *_HALVES)


def is_ours_faster(node: Node, cpu: str) -> bool:
    if MEASURED in node.meta or unpacking_of(node):
        return bool(node.meta.get(MEASURED, True))
    if not isinstance(result := fake(node), torch.Tensor):
        return False
    if node.target not in _SCORED:
        return result.is_cpu and (_lacks_vendor_kernels(result.dtype) or _is_small_depthwise(node))
    if (product := _Product.of(node)).streams_its_weights:
        return True
    if not result.is_cpu:
        return node.target in MATRIX_PRODUCTS and _gain_on_gpu(product, _is_only_product(node)) > 0
    target = target_of_kind(cpu, Cpu) if is_known(cpu, Cpu) else this_cpu()
    return _lacks_vendor_kernels(result.dtype) or _gain_on_cpu(product, target) > 0


def _peak(cpu: Cpu, dtype: Any) -> int:
    """Products in a cycle of one core, which has two units for fused multiply-adds."""
    return cpu.products_of(UNIT_TYPES.get(dtype, "")) or max(1, cpu.isa.bits // 16)


def _gain_on_cpu(product: _Product, cpu: Cpu) -> float:
    left, right = product.left, product.right
    if left.dtype not in (torch.float32, *UNIT_TYPES):
        return 0
    if right.dim() == 1:
        return product.passes
    is_f32, peak = left.dtype == torch.float32, _peak(cpu, left.dtype)
    # MKL keeps its AVX-512 kernels for Intel's processors.
    host = (
        this_cpu().narrowed(AVX2) if is_f32 and not is_intel() and this_cpu().isa.runs(AVX2) else this_cpu()
    )
    share = (
        _OURS_IN_TILES if peak >= TILE_PRODUCTS else _OURS if product.has_static_weights else _OURS_DYNAMIC
    )
    columns, packing = max(1, typical(right.shape[-1])), typical(right.numel()) * _PACKING_CYCLES
    lanes_used = columns / (columns + -columns % max(1, cpu.isa.bits // 32))
    ours = product.products / (peak * share * lanes_used)
    vendor = product.products / (_peak(host, left.dtype) * _VENDOR)
    is_linear = product.has_static_weights and right.stride(-2) == 1
    ours += 0 if is_f32 and is_linear else packing
    vendor += 0 if not is_f32 and product.rows <= _UNPACKED_ROWS else packing
    return vendor + product.passed_bytes / _CORE_BYTES_PER_CYCLE + product.passes * _CALL_CYCLES - ours


def _is_only_product(node: Node) -> bool:
    return not any(other is not node and other.target in _SCORED for other in node.graph.nodes)


def _gain_on_gpu(product: _Product, is_alone: bool) -> float:
    left, right, gpu = product.left, product.right, ANY_GPU
    sizes = [*right.shape, *left.stride(), *right.stride()]
    is_aligned = all(isinstance(n, int) and (n == 1 or n % ALIGNED_HALVES == 0) for n in sizes)
    if left.dtype not in _HALVES or not is_aligned or min(right.shape) == 1:
        return 0
    arithmetic = product.products / (gpu.multiprocessors * _TENSOR_CORE_PRODUCTS)
    # Rows that start in the middle of a sector are loaded twice.
    share = _OURS_ON_GPU / (1.5 if max(left.stride()) % (2 * ALIGNED_HALVES) else 1)
    streaming = (bytes_of(left) + bytes_of(right)) / gpu.bytes_per_cycle
    tiles = math.prod(-(-n // _GPU_TILE) for n in (product.rows, right.shape[1]))
    waves = -(-tiles // gpu.multiprocessors)
    in_tiles = waves * _GPU_TILE**2 * right.shape[0] / _TENSOR_CORE_PRODUCTS
    # With few tiles their sums are cut, and a second launch adds up the parts.
    is_cut = 2 * tiles <= gpu.multiprocessors
    ours = max((arithmetic if is_cut else in_tiles) / share, streaming) + _LAUNCH_CYCLES * is_cut
    vendor = max(arithmetic / _VENDOR, streaming) + product.passed_bytes / gpu.bytes_per_cycle
    return max(vendor + product.passes * _LAUNCH_CYCLES, _HOST_CYCLES * is_alone) - ours


def _is_small_depthwise(node: Node) -> bool:
    """With the channels first, the vendor spends most of its time changing the layout."""
    if node.target is not aten.convolution.default or (result := fake(node)).dtype != torch.float32:
        return False
    filters, channels, *window = shape = fake(node.args[1]).shape
    if not all(isinstance(size, int) for size in (*shape, *result.shape[2:])):
        return False
    is_depthwise = channels == 1 and node.args[-1] == filters > 1
    return (
        is_depthwise and math.prod(window) <= _SMALL_WINDOW and statically_known_true(result.stride(-1) == 1)
    )


def _lacks_vendor_kernels(dtype: Any) -> bool:
    if dtype not in _HALVES:
        return False
    query = f"_is_mkldnn_{'bf16' if dtype == torch.bfloat16 else 'fp16'}_supported"
    return not (torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, query)())
