"""The tile that one program computes of a matrix product, from its sizes and the width of its elements."""

from dataclasses import dataclass, replace

from tilewright.dialects.tile.reductions import DOT_LANES
from tilewright.passes.analysis.lanes import lanes_for
from tilewright.passes.analysis.occupancy import BLOCK_BYTES, staged_bytes, wave
from tilewright.targets.gpu import LINE_BYTES, REGISTERS, Gpu

_IN_FLIGHT_BYTES = 96 * 1024
"""What the stages of a plain product take, so that an H100 has room for two programs."""
_MOST_STAGES = 5
_FMA_STAGES = 3
_ENOUGH_STAGES = 3
_LEAST_CHUNK = 256
_UNKNOWN_CHUNKS = 32
_TOTALS = {True: REGISTERS // 4, False: REGISTERS // 16}
"""The registers for one program's sums, by whether they are made by tensor cores."""


@dataclass(frozen=True)
class Product:
    """The sizes of a kernel's contractions, estimated where they are not known."""

    batch: int
    rows: int
    columns: int
    depth: int | None
    width: int
    """The bytes of the widest element that a factor loads."""
    totals: int
    """The 32-bit registers that the sums for one element take."""
    tensor_cores: bool
    widest: int
    """The bytes of the widest value that the kernel has for each result."""


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int

    @property
    def area(self) -> int:
        return self.rows * self.columns

    def programs(self, product: Product) -> int:
        return product.batch * -(-product.rows // self.rows) * -(-product.columns // self.columns)

    def halved(self) -> "Tile":
        if self.rows > self.columns:
            return replace(self, rows=self.rows // 2)
        return replace(self, columns=self.columns // 2)


def choose_tile(product: Product, gpu: Gpu) -> tuple[Tile, int]:
    """The largest tile that keeps the GPU busy, and into how many chunks to cut the sum if none does."""
    tile = Tile(*(max(DOT_LANES, lanes_for(size, 128)) for size in (product.rows, product.columns)))
    most = min(_TOTALS[product.tensor_cores] // product.totals, BLOCK_BYTES // product.widest)
    while tile.area > max(most, DOT_LANES**2):
        tile = tile.halved()
    tile, smallest = _shrunk(tile, product, 64, gpu), _shrunk(tile, product, 32, gpu)
    if min(tile.rows, tile.columns) == DOT_LANES and smallest.programs(product) >= wave(gpu):
        return smallest, 1
    wanted = 2 * wave(gpu) // max(1, tile.programs(product))
    possible = _UNKNOWN_CHUNKS if product.depth is None else product.depth // _LEAST_CHUNK
    # The second launch and the partial sums pay only for a large gain in parallelism.
    if (chunks := min(wanted, possible)) >= 4 and (product.depth is not None or wanted >= 8):
        return tile, chunks
    return smallest, 1


def _shrunk(tile: Tile, product: Product, edge: int, gpu: Gpu) -> Tile:
    while tile.programs(product) < wave(gpu) and max(tile.rows, tile.columns) > edge:
        tile = tile.halved()
    return tile


def pipeline_for(
    tile: Tile, width: int, depth: int | None, least: int, loaded: int, gpu: Gpu
) -> tuple[int, int]:
    """The lanes of one step along the sum, and how many steps have their loads in flight.

    One lane of a step loads `loaded` bytes, since a factor may be made of any number of loads. Each waits
    in shared memory for all stages but the last, in which the two factors are there.
    """
    lanes = LINE_BYTES // width * (2 if tile.area <= 64 * 64 and width <= 2 else 1)
    lanes = max(least, lanes if depth is None else lanes_for(depth, lanes))
    factors, most = (tile.rows + tile.columns) * width, _FMA_STAGES if width == 4 else _MOST_STAGES
    stages = max(2, min(most, _IN_FLIGHT_BYTES // (factors * lanes)))
    while stages > 1 and ((stages - 1) * loaded + factors) * lanes > staged_bytes(gpu):
        if stages <= _ENOUGH_STAGES and lanes > least:
            lanes //= 2
        else:
            stages -= 1
    return lanes, stages
