"""What runs the model: PyTorch, ONNX Runtime or TensorRT, and how one is chosen and checked."""
