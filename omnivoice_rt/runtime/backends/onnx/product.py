"""A model of one product, for asking ONNX Runtime about a device."""

from __future__ import annotations

from functools import cache

import numpy as np
import onnxruntime as ort

_ONNX_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "float16": 10}


def product_model(left: str, right: str, result: str) -> bytes:
    """y = a @ b in these types, written by onnx.proto's field numbers: that package may be absent."""

    def field(number: int, content: bytes | int) -> bytes:
        if isinstance(content, int):
            return bytes([number << 3, content])
        return bytes([number << 3 | 2, len(content)]) + content

    def tensor(name: bytes, kind: str) -> bytes:
        return field(1, name) + field(2, field(1, field(1, _ONNX_TYPES[kind])))

    operator = b"MatMulInteger" if result == "int32" else b"MatMul"
    node = field(1, b"a") + field(1, b"b") + field(2, b"y") + field(4, operator)
    inputs = field(11, tensor(b"a", left)) + field(11, tensor(b"b", right))
    graph = field(1, node) + field(2, b"product") + inputs + field(12, tensor(b"y", result))
    return field(1, 8) + field(7, graph) + field(8, field(2, 18))


@cache
def int8_saturates() -> bool:
    """x86 without VNNI sums pairs of unsigned by signed bytes in 16 bits."""
    size, options = 64, ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(product_model("uint8", "int8", "int32"), options, ["CPUExecutionProvider"])
    operands = {"a": np.full((size, size), 255, np.uint8), "b": np.full((size, size), 127, np.int8)}
    return bool((session.run(None, operands)[0] != size * 255 * 127).any())
