"""When a matrix product or a convolution is faster in our kernels than in the vendor's."""

from torch.fx import Node


def is_ours_faster(node: Node) -> bool:
    return False
