"""Uses the user's word that weights will not change. What depends on them alone is computed once."""

from collections.abc import Collection

from torch.fx import Graph, Node

from tilewright.pytorch.frozen.constants import Constants
from tilewright.pytorch.frozen.packing import keep_channels_last, pack_weights
from tilewright.pytorch.frozen.prepared import Prepared
from tilewright.pytorch.frozen.scales import fold_scales
from tilewright.pytorch.options import Options


def freeze(graph: Graph, weights: Collection[Node], options: Options) -> Prepared | None:
    """Afterwards the graph takes what is prepared behind its own inputs."""
    constants = arrange(graph, weights, options)
    kept = constants.worth_keeping()
    return Prepared(graph, kept, constants) if kept else None


def arrange(graph: Graph, weights: Collection[Node], options: Options) -> Constants:
    """Moves as much work as it can into nodes that depend on the weights alone."""
    constants = Constants(graph, weights)
    fold_scales(graph, constants)
    if options.products != "vendor":
        keep_channels_last(graph, pack_weights(graph, constants, options))
    return constants
