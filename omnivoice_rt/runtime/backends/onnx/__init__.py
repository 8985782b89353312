"""A bundle's graphs on ONNX Runtime: on a CPU, through WebGPU, or on CUDA."""
