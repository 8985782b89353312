"""Writing graphs so that each weight is stored once, and so that every provider sums in float32."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from onnxscript import ir

from omnivoice_rt.runtime.checkpoints.files import StoredRows
from omnivoice_rt.runtime.checkpoints.manifest import AUDIO_TABLE, HEAD, TABLES, graph_files, graph_names

_PRODUCTS = ("Conv", "Gemm", "MatMul", "MatMulInteger")
# Smaller tensors stay in the graph's own file, unless they are matrices of products. ONNX Runtime repacks
# those, and so keeps no part of the backbone's file mapped.
_LARGE_BYTES = 1 << 18
_PAGE = 4096


class GraphWriter:
    """Writes into a folder that has its tables already."""

    def __init__(self, folder: Path, precision: str, table_rows: int) -> None:
        self._folder, self._names = folder, graph_names(precision)
        self._places: dict[tuple[str, bytes], int] = {}
        """The offset of each tensor, by its file and its hash."""
        for name in (AUDIO_TABLE, HEAD):
            table = StoredRows(folder / TABLES, name)
            self._places[TABLES, _hash(table(range(table_rows)).tobytes())] = table.offset
        self.inputs: dict[str, object] = {}

    def write(self, graphs: Iterable[tuple[str, ir.Model]]) -> None:
        for name, model in graphs:
            with (self._folder / (weights := graph_files(name)[1])).open("ab") as file:
                for value in filter(_is_stored_apart, model.graph.initializers.values()):
                    self._store(value, weights, file)
            if f"{name}.cuda" in self._names:
                self._save(f"{name}.cuda", model)
                _sum_in_float32(model.graph)
            self._save(name, model)

    def _store(self, value: ir.Value, weights: str, file: BinaryIO) -> None:
        tensor = value.const_value
        assert tensor is not None
        digest = _hash(content := tensor.tobytes())
        place = (TABLES if (TABLES, digest) in self._places else weights), digest
        if place not in self._places:
            file.write(bytes(-file.tell() % _PAGE))
            self._places[place] = file.tell()
            file.write(content)
        value.const_value = ir.ExternalTensor(
            place[0],
            self._places[place],
            len(content),
            tensor.dtype,
            shape=ir.Shape(tensor.shape.numpy()),
            name=str(value.name),
        )

    def _save(self, name: str, model: ir.Model) -> None:
        ir.save(model, self._folder / graph_files(name)[0])
        self.inputs[name] = {value.name: _described(value) for value in model.graph.inputs}


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _is_stored_apart(value: ir.Value) -> bool:
    is_matrix = any(use.node.op_type in _PRODUCTS and use.idx == 1 for use in value.uses())
    return is_matrix or (value.const_value is not None and value.const_value.nbytes >= _LARGE_BYTES)


def _described(value: ir.Value) -> dict[str, object]:
    assert value.dtype is not None
    shape = [size if isinstance(size, int) else size.value for size in value.shape or ()]
    return {"type": value.dtype.numpy().name, "shape": shape}


def _sum_in_float32(graph: ir.Graph) -> None:
    """Put casts around each fp16 product. No setting stops the WebGPU provider from summing them in fp16."""

    def cast(value: ir.Value, dtype: ir.DataType) -> ir.Node:
        return ir.node("Cast", [value], {"to": int(dtype)})

    for node in list(graph):
        if node.op_type in _PRODUCTS and (result := node.outputs[0]).dtype == ir.DataType.FLOAT16:
            # The weight's cast goes first. ONNX Runtime then runs it last, and holds one wide copy at a time.
            for index, operand in reversed(list(enumerate(node.inputs))):
                if operand is not None:
                    graph.insert_before(node, wide := cast(operand, ir.DataType.FLOAT))
                    node.replace_input_with(index, wide.outputs[0])
            # A cast that follows takes the sums unrounded.
            uses = [use for use in result.uses() if use.node.op_type != "Cast"]
            result.dtype = ir.DataType.FLOAT
            if uses:
                graph.insert_after(node, narrow := cast(result, ir.DataType.FLOAT16))
                for user, index in uses:
                    user.replace_input_with(index, narrow.outputs[0])
