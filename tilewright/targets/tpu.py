"""The shape of a TPU's vector register."""

LANES = 128
SUBLANES = 8
