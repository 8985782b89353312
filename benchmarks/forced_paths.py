"""Time `clone` on the paths that other cards take, forced on this one, and check that each is right.

    python benchmarks/forced_paths.py --model DIR --json paths.json [--bundle DIR] [--paths formula cublas]

On a CPU it is a rehearsal: the paths that need a GPU then run the default one.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

from omnivoice_rt import Synthesizer
from omnivoice_rt.bench.speed import measure_speed
from omnivoice_rt.bench.timing import Repeats
from omnivoice_rt.bench.workloads import WORKLOADS, Script
from omnivoice_rt.kernels.choices import Tile
from omnivoice_rt.runtime.backends.choosing import describe
from omnivoice_rt.runtime.backends.pytorch.tuning import stack, tuner

PATHS = ("formula", "cublas", "no-triton", "int8", "first-start", "webgpu")


@contextlib.contextmanager
def forced(path):
    """Gives the settings of a `Synthesizer` that takes this path. The shipped tiles are hidden from all."""
    formula, ops = stack.formula_tiles, ("qkv", "out", "swiglu", "down")
    cublas = dict.fromkeys(ops, Tile(16, 128, cublas=True)) if path == "cublas" else {}
    variables = {
        "OMNIVOICE_TUNE": str(int(path == "first-start")),
        "OMNIVOICE_TRITON": str(int(path != "no-triton")),
    }
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, variables, OMNIVOICE_CACHE=cache),
        mock.patch.object(stack, "shipped_tiles", return_value=None),
        mock.patch.object(tuner, "shipped_tiles", return_value=None),
        mock.patch.object(stack, "formula_tiles", lambda *sizes: formula(*sizes).replacing(**cublas)),
    ):
        yield {"precision": "int8"} if path == "int8" else {}


def measure(path, args):
    where = (
        {"model": args.bundle, "device": "webgpu"}
        if path == "webgpu"
        else {"model": args.model, "device": args.device}
    )
    start = time.monotonic()
    with forced(path) as settings, Synthesizer(**where, **settings) as tts:
        result = {"ready_s": time.monotonic() - start, "running": describe(tts.engine._backend)}
        line = Script(tts.checkpoint, {"num_step": args.num_step}).line(WORKLOADS["clone"])
        for count in (1, 8):
            result[f"clone_x{count}_rtf"] = measure_speed(tts, [line] * count, count, Repeats(args.repeats))[
                "rtf"
            ]["p50"]
        alone, *batched = (
            tts.say(line.text, **line.arguments),
            *tts.say_many([line.text] * 5, **line.arguments),
        )
        same = all((one.segments[0].codes == alone.segments[0].codes).all() for one in batched)
        return result | {"same_codes_in_a_batch": same}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--model", default="random")
    add("--bundle", help="an fp16 bundle of the model, for webgpu")
    add("--device", default="auto")
    add("--paths", nargs="+", choices=PATHS, default=PATHS)
    add("--num-step", type=int, default=32)
    add("--repeats", type=int, default=3)
    add("--json", type=Path, required=True)
    args, results = parser.parse_args(), {}
    for path in args.paths:
        try:
            results[path] = "needs --bundle" if path == "webgpu" and not args.bundle else measure(path, args)
        except Exception as error:
            results[path] = {"error": repr(error)}
        print(path, results[path], flush=True)
        args.json.write_text(json.dumps(results, indent=1))
    return int(any("error" in result for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
