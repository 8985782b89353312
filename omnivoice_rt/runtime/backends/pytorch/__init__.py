"""The model as PyTorch ops and Triton kernels, on a CPU or a CUDA device."""
