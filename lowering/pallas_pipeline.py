"""The passes that `lower{target=pallas}` runs after the ones that all targets share."""

from xdsl.passes import ModulePass

from tilewright.lowering.tix_to_tile import TixToTile
from tilewright.passes.bufferize import Bufferize
from tilewright.passes.cse import CSE
from tilewright.passes.form_block_specs import FormBlockSpecs
from tilewright.passes.infer_masks import InferMasks
from tilewright.passes.legalize_tpu import LegalizeTPU
from tilewright.passes.schedule_tpu import ScheduleTPU


def passes() -> tuple[ModulePass, ...]:
    return (
        ScheduleTPU(),
        Bufferize(),
        TixToTile(),
        CSE(),
        FormBlockSpecs(),
        LegalizeTPU(),
        InferMasks(),
        CSE(),
    )
