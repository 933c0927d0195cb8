"""What passes share to change IR."""
