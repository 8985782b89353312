"""`version-1.zip` holds what release 0.1.0 left after each command below, with `--model random-small`.

Its decoder's samples were replaced by a constant, so that they compress.
"""

import zipfile
from pathlib import Path

import pytest

BOOK = ("say", "-f", "book.txt", "-o", "book.wav", "--num-step", 1)
BATCH = ("batch", "list.jsonl", "-o", "out", "--num-step", 1, "--voice", "amy.voice")


@pytest.fixture(autouse=True)
def old_files(command, tts, monkeypatch):
    monkeypatch.setattr(type(tts), "fingerprint", "random-small")
    with zipfile.ZipFile(Path(__file__).with_name("version-1.zip")) as archive:
        archive.extractall()


def test_a_book_resumes_with_its_seed_and_speaker_even_after_another_text(command, jobs, samples):
    first, text = samples("book.wav"), Path("book.txt").read_text()
    Path("book.txt").write_text("Ja.\n\nNein.")
    assert command(*BOOK) == 0
    jobs.clear()
    Path("book.txt").write_text(text)
    assert (command(*BOOK), jobs) == (0, [])
    assert samples("book.wav") == pytest.approx(first, abs=1e-4)


def test_a_batch_skips_its_finished_rows_and_may_replace_them(command, jobs):
    assert (command(*BATCH), len(jobs)) == (0, 0)
    assert (command(*BATCH, "--seed", 1), len(jobs)) == (0, 2)
