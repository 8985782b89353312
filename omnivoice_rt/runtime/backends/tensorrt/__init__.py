"""A bundle's graphs as TensorRT engines, between our own embedding and sampler."""
