"""Definitions that emitted files may need, by name. Each calls only those ahead of it."""

from tilewright.dialects.tile.boxes import ALIGNMENT, MAX_SIZE, MAX_STRIDE_BYTES
from tilewright.lowering.emit.python.helpers import HOST_HELPERS

HELPERS = {
    "CheckFailed": HOST_HELPERS["CheckFailed"],
    "trap_flags": '''
@functools.cache
def trap_flags():
    """Flags in host memory. CUDA's own error names no check, so these do when the process ends."""
    flags = torch.zeros(len(FAILURES), dtype=torch.int8, device="cpu", pin_memory=True)

    @atexit.register
    def report(process=os.getpid()):
        if os.getpid() == process and flags.any():
            check = int(flags.argmax())
            print(f"{__file__}: error: a kernel stopped at check {check}: {FAILURES[check]}", file=sys.stderr)

    return flags
''',
    "fail_where": '''
@triton.jit
def fail_where(failing, flag, trap: tl.constexpr):
    """Unlike tl.device_assert, this needs no debug mode, no barrier and no call, which would slow loops."""
    if trap:
        tl.inline_asm_elementwise(
            "{ .reg .pred p; setp.eq.b32 p, $1, 0; @p bra PASSED; "
            "st.global.u8 [$2], 1; fence.sc.sys; trap; PASSED: mov.b32 $0, 0; }",
            "=r,r,l", [failing.to(tl.int32), flag.to(tl.int64)], tl.int32, False, 1,
        )
    else:
        tl.store(flag, 1, mask=failing)
''',
    "element": '''
def element(buffer, *indices):
    """Waits for the kernels that are launched so far."""
    return buffer[indices].item()
''',
    "stop_if_failed": '''
def stop_if_failed(failed):
    """What follows from a failed check is junk, on which a loop might never end."""
    for check, flag in enumerate(failed.tolist()):
        if flag:
            raise CheckFailed(check)
''',
    "NoDescriptor": '''
class NoDescriptor(Exception):
    """The hardware cannot describe an array, so the launcher takes the kernel that uses pointers."""
''',
    "has_tma": """
@functools.cache
def has_tma(device):
    return torch.cuda.get_device_capability(device)[0] >= 9
""",
    "start_next_kernel": """
@triton.jit
def start_next_kernel(overlap: tl.constexpr):
    if overlap:
        tl.inline_asm_elementwise("griddepcontrol.launch_dependents; // $0", "=r", [], tl.int32, False, 1)
""",
    "await_kernels": """
@triton.jit
def await_kernels(overlap: tl.constexpr):
    if overlap:
        tl.inline_asm_elementwise("griddepcontrol.wait; // $0", "=r", [], tl.int32, False, 1)
""",
    "Shifted": '''
class Shifted:
    """What a descriptor needs of a tensor, `offset` elements further on. It is cheaper than a view."""

    def __init__(self, buffer, offset):
        self.buffer, self.offset, self.dtype = buffer, offset, buffer.dtype

    def data_ptr(self):
        return self.buffer.data_ptr() + self.offset * self.buffer.element_size()
''',
    "describe": f"""
def describe(buffer, offset, sizes, strides, box):
    width = buffer.element_size()
    if offset < 0 or (buffer.data_ptr() + offset * width) % {ALIGNMENT} or strides[-1] != 1:
        raise NoDescriptor
    if min(sizes) < 1 or max(sizes) > {MAX_SIZE}:
        raise NoDescriptor
    for stride in strides[:-1]:
        if stride * width % {ALIGNMENT} or not 0 < stride * width < {MAX_STRIDE_BYTES}:
            raise NoDescriptor
    base = Shifted(buffer, offset) if offset else buffer
    return tensor_descriptor.TensorDescriptor(base, sizes, strides, box)
""",
    "cdiv": """
def cdiv(a, b):
    return max(0, -(-a // b))
""",
    **{name: HOST_HELPERS[name] for name in ("wrap", "quotient")},
    "exp_flushed": '''
@triton.jit
def exp_flushed(x):
    """tl.exp without the steps that keep subnormal results."""
    power = x * 1.4426950408889634
    return tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [power], tl.float32, True, 1)
''',
    "exp2_flushed": """
@triton.jit
def exp2_flushed(x):
    return tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
""",
    "tanh_rough": """
@triton.jit
def tanh_rough(x):
    return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
""",
    "erf_rough": '''
@triton.jit
def erf_rough(x):
    """Off by at most 2e-7, and by 3e-5 of the result. The polynomial fits log2(erfc(a)) / a."""
    a = tl.abs(x)
    p = tl.fma(a, -4.5358407e-05, 0.0004455061)
    p = tl.fma(tl.fma(tl.fma(p, a, -0.0014894367), a, -0.00077463745), a, 0.028253688)
    p = tl.fma(tl.fma(tl.fma(p, a, -0.14848162), a, -0.9184164), a, -1.6279086)
    rest = tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [p * a], tl.float32, True, 1)
    return tl.where(a < 0.0078125, x * 1.1283792, libdevice.copysign(1.0 - rest, x))
''',
    "in_bands": '''
@triton.jit
def in_bands(program, rows, columns, group):
    """The matrix, row and column of a program, when bands of `group` rows run column by column."""
    inside = program % (rows * columns)
    first = inside // columns // group * group
    height = tl.minimum(rows - first, group)
    rest = inside - first * columns
    return program // (rows * columns), first + rest % height, rest // height
''',
    "hidden": '''
@triton.jit
def hidden(x):
    """x plus a zero that only the assembler sees through, which steers LLVM clear of two faults in ptxas.

    Arithmetic of known range would be narrowed to 16 bits, and ptxas 12.8 and 12.9 can drop the
    constant of an `add.s16x2`. A 64-bit remainder that is compared with 0 would become the low half of
    the product whose high half is the quotient, and ptxas 12.8 can mix the two up.
    """
    zero = tl.inline_asm_elementwise("mov.b32 $0, 0;", "=r", [], tl.int32, True, 1) & 0x100000
    return x + tl.multiple_of(zero.to(x.dtype), 0x100000)
''',
    "along_rows": '''
@triton.jit
def along_rows(offsets, runs: tl.constexpr):
    """Claims neighbours, which puts threads along the last dimension. Triton 3.6 would take the first.

    The claim widens no access, since the hidden zero leaves no alignment known.
    """
    zero = tl.inline_asm_elementwise("mov.b32 $0, 0;", "=r", [], tl.int32, True, 1)
    return tl.max_contiguous(offsets + zero, runs)
''',
    "float_of_byte": '''
@triton.jit
def float_of_byte(x):
    """Through the last bits of 1.5 * 2^23. The instruction for it is too slow for streams of weights."""
    return (x.to(tl.int32) + 0x4B400000).to(tl.float32, bitcast=True) - 12582912.0
''',
    "narrow_sum": '''
@triton.jit
def narrow_sum(a, b, dtype: tl.constexpr):
    """a + b in 8 or 16 bits, which LLVM would pack in pairs: ptxas can drop the constant of `add.s16x2`."""
    terms = a.to(tl.int32), b.to(tl.int32)
    return tl.inline_asm_elementwise("add.s32 $0, $1, $2;", "=r,r,r", terms, tl.int32, True, 1).to(dtype)
''',
    "remsi": '''
@triton.jit
def remsi(a, b):
    """x % 0 is 0."""
    return hidden(hidden(a) % tl.where((b == 0) | (b == -1), 1, b))
''',
    "divsi": '''
@triton.jit
def divsi(a, b):
    """x / 0 is 0, and x / -1 wraps."""
    special = (b == 0) | (b == -1)
    return tl.where(special, a * b, hidden(a) // tl.where(special, 1, b))
''',
    "floordivsi": """
@triton.jit
def floordivsi(a, b):
    rest = remsi(a, b)
    return divsi(a, b) - ((rest != 0) & ((rest < 0) != (b < 0))).to(a.dtype)
""",
    "remui": '''
@triton.jit
def remui(a, b):
    """x % 0 is 0."""
    return hidden(hidden(a) % tl.where(b == 0, 1, b))
''',
    "divui": '''
@triton.jit
def divui(a, b):
    """x / 0 is 0."""
    return tl.where(b == 0, 0, hidden(a) // tl.where(b == 0, 1, b))
''',
}
