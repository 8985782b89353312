"""The name and shape of every tensor that the runtime reads from a checkpoint."""

from __future__ import annotations

from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig

Shapes = dict[str, tuple[int, ...]]

DILATIONS = (1, 3, 9)
TAPS = 7


def backbone_shapes(config: BackboneConfig) -> Shapes:
    width, hidden = config.width, config.mlp_width
    queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
    layer: Shapes = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.q_norm": (config.head_dim,),
        "self_attn.k_norm": (config.head_dim,),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    return {
        "audio_embeddings.weight": (config.codebooks * config.audio_vocab, width),
        "audio_heads.weight": (config.codebooks * config.audio_vocab, width),
        "llm.embed_tokens.weight": (config.text_vocab, width),
        "llm.norm.weight": (width,),
        **{
            f"llm.layers.{i}.{name}.weight": shape
            for i in range(config.layers)
            for name, shape in layer.items()
        },
    }


def decoder_shapes(config: CodecConfig, codebooks: int) -> Shapes:
    shapes: Shapes = {}

    def affine(name: str, *shape: int, outputs: int | None = None) -> None:
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = shape, (outputs or shape[0],)

    for index in range(codebooks):
        quantizer = f"quantizer.quantizers.{index}"
        shapes[f"{quantizer}.codebook.embed"] = (config.codebook_size, config.codebook_dim)
        affine(f"{quantizer}.project_out", config.quantizer_width, config.codebook_dim)
    affine("fc2", config.latent_width, config.quantizer_width)

    width = config.decoder_width
    affine("acoustic_decoder.conv1", width, config.latent_width, TAPS)
    for index, stride in enumerate(config.strides):
        block = f"acoustic_decoder.block.{index}"
        shapes[f"{block}.snake1.alpha"] = (1, width, 1)
        affine(f"{block}.conv_t1", width, width // 2, 2 * stride, outputs=width // 2)
        width //= 2
        for unit in range(1, len(DILATIONS) + 1):
            for part, taps in ((1, TAPS), (2, 1)):
                shapes[f"{block}.res_unit{unit}.snake{part}.alpha"] = (1, width, 1)
                affine(f"{block}.res_unit{unit}.conv{part}", width, width, taps)
    shapes["acoustic_decoder.snake1.alpha"] = (1, width, 1)
    affine("acoustic_decoder.conv2", 1, width, TAPS)
    return shapes
