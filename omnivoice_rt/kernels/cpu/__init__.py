"""What makes the plain PyTorch ops fast on a CPU."""
