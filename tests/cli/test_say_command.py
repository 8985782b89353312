import contextlib
import io
import os
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from omnivoice_rt.runtime.audio.recording import read_recording
from omnivoice_rt.runtime.longform import book_cache
from omnivoice_rt.runtime.longform.journal import open_journal

PARAGRAPHS = [
    "The ferry left the north pier before dawn and crossed the grey water.",
    "The crew coiled ropes.",
    "The cook lit the stove.",
    "Fog lay over the café.",
    "Everybody else slept.",
]
BOOK = ("say", "-f", "book.txt", "-o", "book.wav", "--num-step", 1)


def write_book(paragraphs):
    Path("book.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")


def test_an_argument_a_file_and_standard_input_give_what_python_gives(command, tts, samples, monkeypatch):
    text = "Fog lay over\nthe café.\n\nAll slept."
    as_saved = b"\xef\xbb\xbf" + f"\n{text}\n\n".replace("\n", "\r\n").encode()
    Path("é.txt").write_bytes(as_saved)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_saved)))
    expected = tts.say(text, seed=1, num_step=1).audio
    for source in ([text], ["-f", "é.txt"], []):
        assert command("say", *source, "-o", "new/out.wav", "--seed", 1, "--num-step", 1) == 0
        np.testing.assert_allclose(samples("new/out.wav"), expected, atol=1e-4)


def test_the_suffix_names_the_format(command):
    assert command("say", "Hi.", "-o", "a.FLAC", "--num-step", 1) == 0
    assert Path("a.FLAC").read_bytes().startswith(b"fLaC")
    assert command("say", "Hi.", "-o", "a.ulaw", "--num-step", 1, "--duration", 1, "--sample-rate", 8000) == 0
    assert Path("a.ulaw").stat().st_size == 8000


def test_it_clones_a_recording_and_never_overwrites_it(command, recording, jobs):
    words = ("say", "Hi.", "--audio", recording, "--transcript", "What I said in the clip.", "--num-step", 1)
    assert command(*words, "-o", "a.wav") == 0
    assert command(*words, "-o", recording.name) == 1
    assert [job.voice_codes.shape for job in jobs] == [(8, 50)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["Hi.", "-o", "a.doc"], "must end in one of .wav"),
        (["...", "-o", "a.wav"], "nothing to say"),
        (["-f", "gone.txt", "-o", "a.wav"], "gone.txt: No such file"),
        (["-f", "wide.txt", "-o", "a.wav"], "UTF-16"),
        (["-f", "wide.txt", "-o", "a.wav", "--encoding", "hex"], "not a text encoding"),
        (["Hi.", "-o", "wide.txt/a.wav"], "wide.txt"),
        (["Hi.", "-o", "a.wav", "--speed", "9"], "speed: must be from"),
        (["Hi.", "-o", "a.wav", "--language", "Germna"], "did you mean"),
        (["Hi.", "-o", "a.wav", "--voice", "amy"], "no voice called 'amy'"),
        (["Hi.", "-o", "a.wav", "--audio", "wide.txt"], "is not WAV"),
        (["Hi.", "-o", "a.wav", "--transcript", "Hi."], "--audio"),
        (["Hi.", "-o", "a.wav", "--subtitles", "a.txt"], ".srt or .vtt"),
        (["Hi.", "-o", "a.mp3", "--sample-rate", "9000"], "mp3 takes only"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(command, capsys, tmp_path, words, cause):
    Path("wide.txt").write_text("Привет, Bob.", encoding="utf-16-le")
    assert command("say", *words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["wide.txt"]


def test_subtitles_have_each_segments_text_and_times(command):
    text = 'Salt & ice. <break time="2s"/> Go --> on.'
    for name in ("a.srt", "a.vtt"):
        command("say", text, "-o", "a.wav", "--subtitles", name, "--duration", 5, "--num-step", 1)
    _, first, second, _ = Path("a.vtt").read_text(encoding="utf-8").split("\n\n")
    cut = float(first.split()[3][6:])
    assert first == f"1\n00:00:00.000 --> 00:00:{cut:06.3f}\nSalt &amp; ice."
    assert second == f"2\n00:00:{cut + 2:06.3f} --> 00:00:05.000\nGo --&gt; on."
    assert Path("a.srt").read_text(encoding="utf-8").endswith("--> 00:00:05,000\nGo --＞ on.\n\n")


def test_after_an_edit_only_the_changed_segments_are_rendered(command, jobs, samples):
    write_book(PARAGRAPHS)
    command(*BOOK)
    first, voice = samples("book.wav"), jobs[1].voice_codes
    jobs.clear()
    command(*BOOK)
    assert not jobs
    np.testing.assert_array_equal(samples("book.wav"), first)

    # The first paragraph was the voice of the rest, and still is.
    write_book([PARAGRAPHS[0].replace("north", "south"), "A gull cried.", *PARAGRAPHS[1:]])
    command(*BOOK, "--paragraph-pause", 1, "--loudness", -16)
    assert len(jobs) == 2
    np.testing.assert_array_equal(jobs[0].voice_codes, voice)

    write_book(PARAGRAPHS[:2])
    command(*BOOK, "--guidance-scale", 1)
    assert len(jobs) == 4


def test_after_kill_9_only_the_missing_segments_are_rendered(command, killed, jobs, samples, tts, tmp_path):
    write_book(PARAGRAPHS)
    killed(4, "say", "-f", tmp_path / "book.txt", "-o", tmp_path / "book.wav", "--num-step", 1, "--seed", 2)
    assert not Path("book.wav").exists()
    assert command(*BOOK) == 0
    assert len(jobs) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["book.txt", "book.wav", "book.wav.journal"]
    expected = tts.say("\n\n".join(PARAGRAPHS), seed=2, num_step=1).audio
    np.testing.assert_allclose(samples("book.wav"), expected, atol=1e-4)


def test_a_journal_that_cannot_be_used_says_why(command, capsys):
    write_book(PARAGRAPHS[1:3])
    journal = Path("book.wav.journal")
    with open_journal(journal):
        assert command(*BOOK) == 1
    with contextlib.closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA user_version = 2")
    assert command(*BOOK) == 1
    journal.write_text("not a journal " * 20)
    assert command(*BOOK) == 1
    assert command(*BOOK, "--no-journal") == 0
    lines = capsys.readouterr().err.splitlines()
    assert all(cause in line for cause, line in zip(("another run", "newer", "damaged"), lines, strict=True))


def test_a_book_outlasts_runs_with_other_texts(command, jobs):
    write_book(PARAGRAPHS)
    command(*BOOK)
    first = Path("book.wav").read_bytes()
    for paragraphs, flags in [(PARAGRAPHS[1:3], []), (PARAGRAPHS[2:], ["--seed", 1]), (["Ja.", "Nein."], [])]:
        write_book(paragraphs)
        assert command(*BOOK, *flags) == 0
    assert len(jobs) == 5 + 0 + 4 + 3  # The speaker's sample, too, is a job.
    assert jobs[-3].text_ids != jobs[0].text_ids
    jobs.clear()
    write_book(PARAGRAPHS)
    command(*BOOK)
    assert (jobs, Path("book.wav").read_bytes()) == ([], first)


def test_a_journal_keeps_twice_its_largest_run_and_forgets_the_least_used(command, jobs, monkeypatch):
    monkeypatch.setattr(book_cache, "LEAST_BYTES_KEPT", 0)
    write_book(PARAGRAPHS[:2])
    rendered, sizes = [], []
    for seed in (1, 2, 1, 3, 1, 2):
        jobs.clear()
        command(*BOOK, "--seed", seed)
        rendered.append(len(jobs))
        sizes.append(Path("book.wav.journal").stat().st_size)
    assert rendered == [2, 2, 0, 2, 0, 2]
    assert max(sizes) < 2.1 * sizes[0]


@pytest.mark.parametrize(
    "damage", [lambda value: value[:-9], lambda value: value.replace(b"<f4", b"<f2"), lambda _: "text"]
)
def test_a_damaged_segment_is_rendered_again(command, jobs, damage):
    write_book(PARAGRAPHS[:2])
    command(*BOOK)
    first = Path("book.wav").read_bytes()
    with open_journal(Path("book.wav.journal")) as journal:
        sizes = journal.sizes()
        journal.put(key := max(sizes, key=sizes.get), damage(journal.get(key)))
    assert (command(*BOOK), len(jobs), command(*BOOK), len(jobs)) == (0, 3, 0, 3)
    assert Path("book.wav").read_bytes() == first


@pytest.mark.parametrize("value", [b"\xff{", b"[[]]", b'"7"'])
def test_damaged_records_cost_only_what_depends_on_them(command, jobs, value):
    write_book(PARAGRAPHS[:2])
    command(*BOOK, "--seed", 1)
    with open_journal(Path("book.wav.journal")) as journal:
        journal.update(dict.fromkeys(["seed", "sample", "texts", "order", "largest", "version 1"], value))
    assert (command(*BOOK, "--seed", 1), len(jobs)) == (0, 2)


@pytest.mark.parametrize(
    ("saved_as", "flags"),
    [
        ("utf-16", []),
        ("utf-32", []),
        ("cp1252", ["--encoding", "cp1252"]),
        ("utf-8-sig", ["--encoding", "utf8"]),
    ],
)
def test_any_encoding_gives_the_same_speech(command, jobs, saved_as, flags):
    Path("book.txt").write_text(PARAGRAPHS[3], encoding=saved_as)
    assert command(*BOOK, *flags) == command("say", PARAGRAPHS[3], "-o", "a.wav", "--num-step", 1) == 0
    assert jobs[0].text_ids == jobs[1].text_ids


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "Hello.")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.4\nHello.", "is a PDF"),
        (zipped("META-INF/container.xml"), "is an EPUB"),
        (zipped("word/document.xml"), "is a Word"),
        (b"{\\rtf1 Hello.}", "is an RTF"),
        (
            "Hi.\nCafé.".encode("cp1252"),
            "0xe9 on line 2 cannot be read; save it as UTF-8, or name its encoding",
        ),
    ],
    ids=["pdf", "epub", "word", "rtf", "cp1252"],
)
def test_what_is_not_plain_text_is_refused_as_what_it_is(command, capsys, content, cause):
    Path("book.txt").write_bytes(content)
    assert command(*BOOK) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs modes and symbolic links")
def test_an_output_keeps_its_mode_and_its_link(command):
    Path("store").mkdir()
    (target := Path("store/take.wav")).touch()
    target.chmod(0o640)
    Path("a.wav").symlink_to(target)
    Path("loop.wav").symlink_to("loop.wav")
    assert [command("say", "Hi.", "-o", name, "--num-step", 1) for name in ("a.wav", "loop.wav")] == [0, 1]
    assert Path("a.wav").is_symlink() and target.read_bytes().startswith(b"RIFF")
    assert (target.stat().st_mode & 0o777, list(target.parent.iterdir())) == (0o640, [target])


@pytest.mark.parametrize("flags", [[], ["--duration", 9], ["--no-postprocess-output"]])
def test_a_dry_run_prints_the_words_and_times_that_a_real_one_has(command, recording, capsys, samples, flags):
    words = [
        "say",
        '<break time="1s"/>I have 2 cats.\n\nAll slept.',
        "--language",
        "en",
        "--num-step",
        1,
        *flags,
    ]
    words += ["--audio", recording, "--transcript", "What I said in the clip"]
    assert command(*words, "-o", "a.wav", "--subtitles", "a.vtt") == command(*words, "--dry-run") == 0
    *lines, total = capsys.readouterr().out.splitlines()
    assert [line.partition(" s  ")[2] for line in lines] == ["I have two cats.", "All slept."]
    assert all(f"{line.split()[0]} -->" in Path("a.vtt").read_text() for line in lines)
    assert total == f"00:00:{len(samples('a.wav')) / 24_000:06.3f} in all, in 2 segments"


def test_standard_output_takes_the_audio_and_nothing_else(command, capsysbinary, tmp_path):
    write_book(PARAGRAPHS[:2])
    words = ("say", "-f", "book.txt", "--seed", 1, "--num-step", 1)
    assert command(*words, "-o", "-") == 0
    wav = capsysbinary.readouterr().out
    assert command(*words, "-o", "-", "--format", "pcm") == 0
    assert [path.name for path in tmp_path.iterdir()] == ["book.txt"]
    assert command(*words, "-o", "a.raw", "--format", "pcm") == 0
    assert capsysbinary.readouterr().out == Path("a.raw").read_bytes()
    np.testing.assert_array_equal(read_recording(wav)[0] * 32768, np.fromfile("a.raw", "<i2"))


def test_a_dry_run_needs_neither_the_model_nor_torch(pytestconfig):
    script = """
import sys
from omnivoice_rt.cli.main import main
sys.exit(main(["say", "Hi.", "--dry-run"]) or bool({"torch", "huggingface_hub"} & set(sys.modules)))
"""
    assert b"Hi." in subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
