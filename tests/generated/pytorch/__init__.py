"""Random programs of several PyTorch ops, on which the backend must agree with eager."""
