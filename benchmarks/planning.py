"""Times the text front end: one sentence, a book, ten books, and hostile input.

python benchmarks/planning.py [--tokenizer CHECKPOINT/tokenizer.json] [--megabytes 1]
"""

from __future__ import annotations

import argparse
import functools
import gc
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tokenizers import Tokenizer

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.plan import Pace, StreamPlanner, plan_text
from omnivoice_rt.runtime.text.prompt import Prompter

OPTIONS = Options(language="en")
VOICE = Pace("This is how I usually sound when I read aloud.", 75)
SENTENCE = "Of course, I can move your booking to Tuesday afternoon."
NUMBERS = "On May 5, 2024, at 9:30, we paid $1,250.00 for 12 kg, which was 15% less than in 1999."
MARKUP = (
    '1. **Open** [the guide](https://example.com/a_b) 🎉, then <sub alias="doctor">Dr.</sub> `Lee` pays $12.'
)
WORDS = ["the", "river", "walked", "under", "a", "pale", "evening", "and", "nobody", "spoke", "of", "it"]
HOSTILE = {
    "one word": "a",
    "no punctuation": "on and ",
    "Chinese, no punctuation": "河水",
    "tiny sentences": "好。",
    "abbreviations": "Dr. ",
    "dots": ".",
    "digits": "7",
    "open brackets": "[A <break ",
    "combining marks": "\u0323\u0301",
    "spaces": " ",
    "open emphasis": " *a",
    "open links": "[a](",
    "links": " [a](b.c)",
    "open tags": '<a b="',
    "open scripts": "<script>",
    "pipes": "a|",
    "list items": "\n1. a",
    "emoji": "🎉",
}
SENTENCES = {
    "plain": (SENTENCE, OPTIONS),
    "plain, no language": (SENTENCE, Options()),
    "numbers": (NUMBERS, OPTIONS),
    "numbers, no language": (NUMBERS, Options()),
    "markup, no language": (MARKUP, Options()),
}
SWELLING = Options(language="en", pronunciations={"a": "777777777777. " * 9})


def book(characters: int) -> str:
    rng = random.Random(0)
    parts, length = [], 0
    while length < characters:
        words = rng.choices(WORDS, k=rng.randint(3, 14))
        if rng.random() < 0.1:
            words.insert(1, f"${rng.randint(1, 99_999):,}")
        ending = rng.choices([", ", ". ", '?" ', ".\n\n"], weights=[6, 8, 1, 2])[0]
        parts.append(" ".join(words).capitalize() + ending)
        length += len(parts[-1])
    return "".join(parts)


def by_character(text: str) -> None:
    planner = StreamPlanner(OPTIONS, VOICE)
    for character in text:
        planner.feed(character)
    planner.flush()


def best_seconds(work: Callable[[str], object], text: str, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work(text)
        times.append(time.process_time() - start)
    return min(times)


def longest_hold(work: Callable[[str], object], text: str) -> float:
    """The most CPU time that `work` spends while another thread, like a server's event loop, cannot run."""
    interval, longest = sys.getswitchinterval(), 0.0
    sys.setswitchinterval(0.001)
    gc.freeze()  # as the server does
    with ThreadPoolExecutor(1) as pool:
        last, working = time.process_time(), pool.submit(work, text)
        while not working.done():
            time.sleep(0.0005)
            longest, last = max(longest, time.process_time() - last), time.process_time()
    sys.setswitchinterval(interval)
    return longest


def report_growth(name: str, work: Callable[[str], object], make: Callable[[int], str], size: int) -> None:
    small, large = (best_seconds(work, make(characters), 2) for characters in (size, 10 * size))
    held = 1000 * longest_hold(work, make(10 * size))
    print(f"{name:<34}{size:>12,}{small:>10.3f}{large:>12.3f}{large / small:>8.1f}{held:>10.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", help="a tokenizer.json; by default, the random model's")
    parser.add_argument("--megabytes", type=float, default=1.0, help="the size of the book")
    arguments = parser.parse_args()
    if arguments.tokenizer:
        prompter = Prompter(Tokenizer.from_file(arguments.tokenizer))
    else:
        from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint

        prompter = Prompter(open_checkpoint("random-small").tokenizer())

    def first_prompt(text: str) -> list[int]:
        return prompter.ids(
            plan_text(text, OPTIONS, VOICE, streaming=True)[0].text, OPTIONS, VOICE.transcript
        )

    def whole(text: str) -> object:
        return plan_text(text, OPTIONS, VOICE)

    thousand = best_seconds(lambda text: [first_prompt(text) for _ in range(1000)], SENTENCE, 3)
    print(f"one sentence, planned and tokenized: {thousand:.3f} ms")
    for name, (text, options) in SENTENCES.items():
        plan = functools.partial(plan_text, options=options, pace=VOICE, streaming=True)
        thousand = best_seconds(lambda text, plan=plan: [plan(text) for _ in range(1000)], text, 3)
        print(f"one sentence, {name}: {thousand:.3f} ms")
    print()

    size = int(arguments.megabytes * 1e6)
    print(f"{'CPU time':<34}{'characters':>12}{'seconds':>10}{'ten times':>12}{'ratio':>8}{'held, ms':>10}")
    report_growth("book", whole, book, size)
    report_growth("book, one paragraph", whole, lambda n: book(n).replace("\n\n", " "), size // 10)
    report_growth("book, a character at a time", by_character, book, size // 100)
    swollen = functools.partial(plan_text, options=SWELLING, streaming=True)
    report_growth("words that swell 700 times", swollen, lambda n: "a " * (n // 2), size // 5000)
    for name, unit in HOSTILE.items():

        def repeated(characters: int, unit: str = unit) -> str:
            return f"A{unit * (characters // len(unit))}z"

        report_growth(name, whole, repeated, size // 10)
        report_growth("  a character at a time", by_character, repeated, size // 200)


if __name__ == "__main__":
    main()
