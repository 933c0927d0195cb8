"""The attributes that record a schedule beside the `lanes` of a loop."""

WARPS = "warps"
"""The attribute of a kernel that says how many warps run one program."""
DEFAULT_WARPS = 4
