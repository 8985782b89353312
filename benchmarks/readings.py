"""Times the reading of numbers in CPU time, and counts the test sentences that keep a digit or a sign.

python benchmarks/readings.py [--characters 20000]
"""

from __future__ import annotations

import argparse
import gc
import re
import statistics
import time
from pathlib import Path

from omnivoice_rt.runtime.text.numbers import SPELLED_LANGUAGES, spell_numbers

CASES = Path(__file__).parents[1] / "tests" / "text" / "readings" / "cases"
PROSE = "Of course, I can move your booking to Tuesday afternoon."
UNREAD = re.compile(r"[\d%$€£¥₹₽₩°@/×=+#№§¼-¾]")
HOSTILE = [
    "7",
    "7 ",
    "777 ",
    "7.",
    "7,",
    "7-",
    "7:",
    "7/",
    "7+",
    "7%",
    '7" ',
    "(7)",
    "$",
    "a7",
    "a.",
    "a@",
    "XI",
    "I ",
]


def seconds(text: str, language: str) -> float:
    start = time.process_time()
    spell_numbers(text, language)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=int, default=20_000, help="the length of the hostile texts")
    length = parser.parse_args().characters
    gc.disable()  # a collection would be charged to whichever sentence it fell in

    print(f"A sentence of prose: {statistics.mean(seconds(PROSE, 'en') for _ in range(10_000)) * 1e6:.1f} µs")
    print("language  load ms  median ms  slowest ms  kept  hostile µs/character, at 1/4 and at full length")
    for language in sorted(SPELLED_LANGUAGES):
        texts = [line.split("\t")[0] for line in (CASES / f"{language}.tsv").read_text("utf-8").splitlines()]
        load = seconds("1", language)
        times = [seconds(text, language) for text in texts]
        kept = statistics.mean(bool(UNREAD.search(spell_numbers(text, language))) for text in texts)
        short, long = (
            max(seconds("5 " + piece * (size // len(piece)), language) for piece in HOSTILE) / size
            for size in (length // 4, length)
        )
        print(
            f"{language:8} {load * 1e3:8.0f} {statistics.median(times) * 1e3:10.2f} {max(times) * 1e3:11.2f}"
            f" {kept:5.0%} {short * 1e6:8.0f} {long * 1e6:4.0f}"
        )


if __name__ == "__main__":
    main()
