"""The passes that `lower{target=pallas}` runs after the ones that all targets share."""

from xdsl.passes import ModulePass

from tilewright.lowering.pipelines.lower import Lower
from tilewright.lowering.tix_to_tile import TixToTile
from tilewright.passes.common.bufferize import Bufferize
from tilewright.passes.common.cse import CSE
from tilewright.passes.tile.infer_masks import InferMasks
from tilewright.passes.tpu.form_block_specs import FormBlockSpecs
from tilewright.passes.tpu.legalize import LegalizeTPU
from tilewright.passes.tpu.schedule import ScheduleTPU


def passes(options: Lower) -> tuple[ModulePass, ...]:
    target = options.target
    return (
        ScheduleTPU(target),
        Bufferize(),
        ScheduleTPU(target),  # For the copies that `bufferize` makes.
        TixToTile(),
        CSE(),
        FormBlockSpecs(),
        LegalizeTPU(),
        InferMasks(),
        CSE(),
    )
