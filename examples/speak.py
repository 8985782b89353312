"""Speak one short sentence from a bundle, with onnxruntime, tokenizers and NumPy. docs/bundle.md explains it.

python speak.py BUNDLE "Hello there." hello.wav [FILE.voice]
"""

import hashlib
import json
import math
import os
import sys
import unicodedata
import wave
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer


def embedded_prompt(bundle, text, voice):
    stored = Tokenizer.from_file(str(bundle / "tokenizer.json"))
    plain = Tokenizer(stored.model)  # With no control tokens, so that no text can spell one.
    plain.normalizer, plain.pre_tokenizer = stored.normalizer, stored.pre_tokenizer
    plain = plain.compile() if hasattr(plain, "compile") else plain  # From tokenizers 1.0 on.
    added = json.loads((bundle / "tokenizer.json").read_bytes())["added_tokens"]
    control = {token["content"]: token["id"] for token in added}
    ids, text = ([control["<|denoise|>"]], f"{voice['transcript']} {text}") if voice else ([], text)
    for part, words in (("lang", "None"), ("instruct", "None"), ("text", text)):
        ids += [control[f"<|{part}_start|>"], *plain.encode(words).ids, control[f"<|{part}_end|>"]]
    tables = np.memmap(bundle / "tables.safetensors", mode="r")
    start = 8 + int.from_bytes(tables[:8].tobytes(), "little")
    entry = json.loads(tables[8:start].tobytes())["llm.embed_tokens.weight"]
    kind = {"F32": "<f4", "F16": "<f2"}[entry["dtype"]]
    return np.ndarray(entry["shape"], kind, tables, start + entry["data_offsets"][0])[ids].astype(np.float32)


def frames_for(text, voice):
    """For Latin, Greek and Cyrillic letters, with numbers spelled out."""
    said, took = (voice["transcript"], len(voice["codes"][0])) if voice else ("Nice to meet you.", 25)
    weights = {"M": 0, "Z": 0.2, "P": 0.5, "S": 0.5}
    ours, theirs = (sum(weights.get(unicodedata.category(c)[0], 1) for c in words) for words in (text, said))
    frames = ours / (theirs / took)
    return max(1, int(frames if frames >= 50 else 50 * (frames / 50) ** (1 / 3)))


def generate(bundle, text, voice=None, seed=0, passes=32):
    """The codes, [frames, codebooks]."""
    manifest = json.loads((bundle / "omnivoice-rt.json").read_bytes())
    sizes, declared = manifest["backbone"], manifest["inputs"]["pass"]
    prompt, frames = embedded_prompt(bundle, text, voice), frames_for(text, voice)
    heard = np.transpose(voice["codes"]) if voice else np.zeros((0, sizes["codebooks"]))
    prefix = np.concatenate([np.full((len(prompt), sizes["codebooks"]), -1), heard])
    target, frame = np.full((frames, sizes["codebooks"]), sizes["mask_id"]), np.arange(frames)
    first, second = np.arange(len(prefix) + frames), len(prefix) + frames + frame
    inputs = {"text": prompt, "positions": [*first, *frame], "slots": [*first, *second], "frame": frame}
    inputs |= {"queries": [first], "keys": [first], "conditional_row": first[-frames:]}
    inputs |= {"unconditional": [second], "unconditional_row": second}
    for unused in ("past", "saved", "kept", "drawing"):
        inputs[unused] = np.zeros([n if isinstance(n, int) else 1 for n in declared[unused]["shape"]])
    options = {"guidance": 2, "layer_penalty": 5, "position_temperature": 5, "class_temperature": 0}
    seed = int.from_bytes(hashlib.blake2b(f"{seed} 0 {text}".encode(), digest_size=8).digest(), "little") >> 1
    times = np.linspace(0, 1, passes + 1, dtype=np.float32)
    times = (0.1 * times / (1 - 0.9 * times)).tolist()
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.x64quantprecision", "1")  # Or int8 saturates on older x86.
    session, left = ort.InferenceSession(bundle / "pass.onnx", settings), target.size
    for step in range(passes):
        fill = (
            min(left, math.ceil(target.size * (times[step + 1] - times[step]))) if step < passes - 1 else left
        )
        low, high = np.frombuffer(hashlib.blake2b(f"{seed} {step}".encode(), digest_size=8).digest(), "<i4")
        for name, value in (options | {"fill": fill, "key_low": low, "key_high": high}).items():
            inputs[name] = np.full(frames, value)
        inputs["codes"], left = np.concatenate([prefix, target, target]), left - fill
        typed = {name: np.asarray(value, declared[name]["type"]) for name, value in inputs.items()}
        (target,) = session.run(["filled"], typed)
    return target


if __name__ == "__main__":
    bundle, text, output = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    voice = json.loads(Path(sys.argv[4]).read_bytes()) if len(sys.argv) > 4 else None
    codes = generate(bundle, text, voice)
    (samples,) = ort.InferenceSession(bundle / "codec.onnx").run(["samples"], {"codes": codes})
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, 24_000, 0, "NONE", ""))
        file.writeframes((32767 * np.clip(samples * (voice["gain"] if voice else 1), -1, 1)).astype("<i2"))
