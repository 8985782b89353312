"""Making a parsed network sum in float32. TensorRT sums in fp16 unless a product's operands are cast up."""

from __future__ import annotations

from typing import Any


def sum_in_float32(trt: Any, network: Any) -> None:
    """Each fp16 product, convolution and attention gets a twin on cast operands, which takes its place."""
    twins: dict[str, Any] = {}
    """By the name of an fp16 result, the same in float32."""
    for layer in list(network):
        kind = layer.type.name
        for index, tensor in enumerate(_inputs(layer)):
            if tensor is not None and (wide := twins.get(tensor.name)) is not None:
                # A cast, such as that of attention's scores, takes the sums unrounded.
                layer.set_input(index, wide if kind == "CAST" else _cast(network, wide, trt.float16))
        if kind in _TWINS and layer.get_input(0).dtype == trt.float16:
            operands = [tensor and _cast(network, tensor, trt.float32) for tensor in _inputs(layer)]
            original, twin = _TWINS[kind](trt, network, layer, *operands)
            twins[original.get_output(0).name] = twin.get_output(0)


def _inputs(layer: Any) -> list[Any]:
    return [layer.get_input(index) for index in range(layer.num_inputs)]


def _cast(network: Any, tensor: Any, dtype: Any) -> Any:
    return network.add_cast(tensor, dtype).get_output(0)


def _product(trt: Any, network: Any, layer: Any, left: Any, right: Any) -> tuple[Any, Any]:
    layer.__class__ = trt.IMatrixMultiplyLayer
    return layer, network.add_matrix_multiply(left, layer.op0, right, layer.op1)


def _convolution(trt: Any, network: Any, layer: Any, x: Any, filters: Any = None) -> tuple[Any, Any]:
    layer.__class__ = trt.IConvolutionLayer
    if filters is None:
        stored = network.add_constant(
            (layer.num_output_maps, x.shape[1], *layer.kernel_size_nd), layer.kernel
        )
        filters = _cast(network, stored.get_output(0), trt.float32)
    twin = network.add_convolution_nd(x, layer.num_output_maps, layer.kernel_size_nd, trt.Weights())
    twin.set_input(1, filters)
    for setting in ("pre_padding", "post_padding", "stride_nd", "dilation_nd"):
        setattr(twin, setting, getattr(layer, setting))
    return layer, twin


def _attention(trt: Any, network: Any, layer: Any, *operands: Any) -> tuple[Any, Any]:
    layer.__class__ = trt.IAttentionInputLayer
    twin = network.add_attention(*operands[:3], layer.attention.norm_op, False)
    # The builder fails on a mask that is cast up too, so it is given as true at the keys, where it is 0.
    is_padding = _cast(network, layer.attention.mask, trt.bool)
    twin.mask = network.add_unary(is_padding, trt.UnaryOperation.NOT).get_output(0)
    return layer.attention, twin


_TWINS: dict[str, Any] = {
    "MATRIX_MULTIPLY": _product,
    "CONVOLUTION": _convolution,
    "ATTENTION_INPUT": _attention,
}
