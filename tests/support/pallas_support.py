"""Runs programs through Pallas in interpret mode, and exports them for a TPU, which needs none."""

import jax
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

import tilewright
from support import assert_close, run_pipeline
from tilewright.lowering.emit.pallas import emit_pallas
from tilewright.reference.interpreter import interpret

_TPU = AbstractDevice(device_kind="TPU v5 lite", num_cores=1, platform="tpu")


def emulated(source, entry=None):
    return tilewright.compile(source, "pallas", entry, emulate=True)


def emitted_for(text, pipeline="lower{target=pallas}"):
    return emit_pallas(run_pipeline(text, pipeline))


def export_for_tpu(source, arguments, symbol="tw_main"):
    """The StableHLO of the emitted text. Exporting lowers each kernel, and enforces the rules for blocks."""
    scope = {}
    exec(source, scope)
    types = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
    with use_abstract_mesh(AbstractMesh((), (), abstract_device=_TPU)):
        return jax.export.export(jax.jit(scope[symbol]), platforms=["tpu"])(*types).mlir_module()


def runs_only_interpreted(program):
    return "only with interpret=True" in program.source


def check(text, arguments, tolerance=0.0):
    """Compares with the interpreter, and exports the program unless it says that a TPU cannot run it."""
    program = emulated(text)
    assert_close(program(*arguments), interpret(run_pipeline(text), arguments), tolerance, tolerance)
    if not runs_only_interpreted(program):
        export_for_tpu(program.source, arguments, program.entry.symbol)
    return program
