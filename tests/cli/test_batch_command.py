import contextlib
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnivoice_rt import Voice, VoiceStore
from omnivoice_rt.runtime.longform import batch
from omnivoice_rt.runtime.longform.rows import FIELDS, Row, read_rows

BATCH = ("batch", "list.jsonl", "-o", "out", "--num-step", 1)
SAID = "What I said in the clip."


def write_list(*rows):
    lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
    Path("list.jsonl").write_text("\n".join(lines), encoding="utf-8")


def outputs():
    return sorted(path.name for path in Path("out").iterdir() if path.suffix != ".journal")


def test_rows_give_what_python_gives_and_a_recording_is_encoded_once(
    command, tts, recording, samples, monkeypatch
):
    voice, clones = tts.clone(recording, SAID), []
    monkeypatch.setattr(tts, "clone", lambda *arguments, **_: clones.append(arguments) or voice)
    cloned = {"ref_audio": recording.name, "ref_text": SAID}
    write_list(
        {"id": 1, "text": "2 cats.", "language_id": "de", "speed": 1.5, **cloned},
        {"id": "b", "text": "Hi.", "duration": 1, **cloned},
        {"id": "c", "text": "3 dogs.", "instruct": "male", "ref_audio": "", "speed": None},
    )
    assert command(*BATCH, "--seed", 1, "--lang_id", "en") == 0
    assert clones == [(recording, SAID)]
    for name, text, options in [
        ("1", "2 cats.", {"language": "de", "speed": 1.5, "voice": voice}),
        ("b", "Hi.", {"language": "en", "duration": 1, "voice": voice}),
        ("c", "3 dogs.", {"language": "en", "instruct": "male"}),
    ]:
        expected = tts.say(text, seed=1, num_step=1, **options).audio
        np.testing.assert_allclose(samples(f"out/{name}.wav"), expected, atol=1e-4)


def test_bad_rows_are_reported_by_line_and_the_rest_go_on(command, caplog, recording):
    Path("out").mkdir()
    kept = recording.rename("out/me.wav")
    write_list(
        {"id": "a", "text": "Good morning \ud83d everyone."},
        "",
        '{"id": "b", "text": "Cut off',
        {"id": "../up", "text": "Hi."},
        {"id": "A", "text": "Hi."},
        {"id": "c"},
        {"id": "d", "text": "..."},
        {"id": "e", "text": "Hi.", "speed": "fast"},
        {"id": "f", "text": "Hi.", "ref_audio": "gone.wav"},
        {"id": "g", "text": "Hi.", "ref_audio": str(kept), "ref_text": SAID * 20},
        {"id": "me", "text": "Hi."},
        {"id": "z", "text": "Hi.", "sped": 2},
    )
    assert command(*BATCH) == 1
    assert outputs() == ["a.wav", "me.wav", "z.wav"]
    assert kept.stat().st_size == 96_044
    assert {int(line): field for line, field in re.findall(r"jsonl:(\d+): (\w+):", caplog.text)} == dict(
        enumerate(["row", "id", "id", "text", "text", "speed", "ref_audio", "ref_text", "id"], 3)
    )
    assert "jsonl:12: the field 'sped' is not used; did you mean 'speed'?" in caplog.text


def test_a_second_run_does_only_what_is_missing_or_changed(command, killed, jobs, tmp_path):
    rows = [{"id": name, "text": f"Row {name}."} for name in "abcd"]
    write_list(*rows)
    killed(3, "batch", tmp_path / "list.jsonl", "-o", tmp_path / "out", "--num-step", 1)
    assert command(*BATCH) == 0
    assert (len(jobs), outputs()) == (2, ["a.wav", "b.wav", "c.wav", "d.wav"])
    untouched = Path("out/d.wav").read_bytes()
    write_list({"id": "a", "text": "Another text."}, *rows[1:])
    Path("out/b.wav").unlink()
    Path("out/c.wav").write_bytes(b"RIFF")
    assert command(*BATCH, "--overwrite") == 0
    assert (len(jobs), Path("out/d.wav").read_bytes()) == (5, untouched)


def test_a_list_as_people_save_it_reads_like_a_clean_one(tmp_path):
    (tmp_path / "é.wav").touch()
    first = '{"id": 7, "text": "a\u2028b", "ref_audio": "é.wav", "duration": NaN}'
    saved = "\ufeff" + first + ' \r\n\r\n{"id": "8", "text": "c"}'
    (tmp_path / "list").write_bytes(saved.encode())
    assert read_rows(tmp_path / "list") == [
        Row(1, "7", "a\u2028b", tmp_path / "é.wav", None, {}),
        Row(3, "8", "c", None, None, {}),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        ('[{"id": 1}]', "a JSON array"),
        ("id,text\n1,Hi.", "is not JSON"),
        ('{"id": null}', "only empty rows"),
    ],
)
def test_a_file_that_is_no_list_is_one_error(command, capsys, content, cause):
    write_list(content)
    assert command(*BATCH) == 1
    assert cause in capsys.readouterr().err


VALUES = st.one_of(
    st.text(st.characters()),
    st.sampled_from(["..", "/a", "x" * 999]),
    st.floats(),
    st.integers(),
    st.lists(st.none()),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES, st.dictionaries(st.sampled_from(sorted(FIELDS)), VALUES, max_size=2))
def test_any_row_is_read_or_reported_and_stays_in_its_folder(tmp_path_factory, id, fields):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text(json.dumps({"id": id, "text": "Hi.", **fields}))
    (row,) = read_rows(path)
    assert row.line == 1
    if isinstance(row, Row):
        assert (path.parent / row.file_name).resolve().parent == path.parent


def test_rows_spoken_in_int8_are_not_taken_for_exact_ones(command, jobs, tts, monkeypatch):
    write_list({"id": "a", "text": "Row a."})
    for precision, spoken in (("int8", 1), ("fp32", 2), ("bf16", 2)):
        monkeypatch.setattr(tts.engine, "precision", precision)
        assert (command(*BATCH), len(jobs)) == (0, spoken)


def test_only_its_own_unchanged_files_are_replaced(command, jobs, caplog, recording):
    write_list(*({"id": name, "text": "Hi."} for name in ("own", "edited")))
    command(*BATCH)
    clip = recording.rename("out/clip.wav").read_bytes()
    for name in ("edited", "foreign"):
        Path(f"out/{name}.wav").write_bytes(b"Somebody's work")
    rows = [{"id": name, "text": "Bye."} for name in ("own", "edited", "foreign", "clip")]
    write_list(*rows, {"id": "typo", "txt": "Hi.", "ref_audio": "out/clip.wav"})
    jobs.clear()

    assert (command(*BATCH), len(jobs)) == (1, 1)
    assert {Path(f"out/{name}.wav").read_bytes() for name in ("edited", "foreign")} == {b"Somebody's work"}
    assert "edited.wav has been changed" in caplog.text and "foreign.wav was not written" in caplog.text
    assert (command(*BATCH, "--overwrite"), len(jobs)) == (1, 3)
    assert Path("out/foreign.wav").read_bytes().startswith(b"RIFF")
    assert Path("out/clip.wav").read_bytes() == clip


def test_a_file_that_appears_while_its_row_is_spoken_is_kept(command, tts, monkeypatch):
    submit = tts.engine.submit
    monkeypatch.setattr(
        tts.engine, "submit", lambda job: Path("out/a.wav").write_text("Mine") and submit(job)
    )
    write_list({"id": "a", "text": "Hi."})
    assert (command(*BATCH), Path("out/a.wav").read_text()) == (1, "Mine")


@pytest.mark.parametrize("is_written", [False, True])
def test_a_crash_as_a_file_is_replaced_does_not_make_it_foreign(command, jobs, monkeypatch, is_written):
    atomic_file = batch.atomic_file

    @contextlib.contextmanager
    def crashing(path):
        with atomic_file(path) if is_written else io.BytesIO() as file:
            yield file
        raise KeyboardInterrupt

    write_list({"id": "a", "text": "Hi."})
    command(*BATCH)
    write_list({"id": "a", "text": "Bye."})
    with monkeypatch.context() as patch:
        patch.setattr(batch, "atomic_file", crashing)
        assert command(*BATCH) == 130
    assert (command(*BATCH), len(jobs)) == (0, 2 if is_written else 3)


def test_each_row_is_spoken_in_its_own_voice(command, jobs, caplog, recording):
    amy, bob, flag = (Voice([[code] * 40] * 8, SAID) for code in range(3))
    store = VoiceStore("voices")
    store.add("amy", amy), store.add("flag", flag), bob.save("bob.voice")
    named = [{"voice": "amy "}, {"voice": "bob.voice"}, {}, {"voice": "ann"}]
    named += [{"voice": "amy", "ref_audio": recording.name}]
    write_list(*({"id": id, "text": "Hi.", **fields} for id, fields in enumerate(named)))
    assert command(*BATCH, "--voice", "flag") == 1
    assert [job.voice_codes[0, 0] for job in jobs] == [0, 1, 2]
    assert (
        "4: voice: there is no voice called 'ann'" in caplog.text and "5: voice: give either" in caplog.text
    )
    store.add("amy", bob, replace=True)
    command(*BATCH, "--voice", "flag")
    assert [job.voice_codes[0, 0] for job in jobs[3:]] == [1]


@pytest.mark.parametrize(
    "saved",
    [
        {"id": 7.0, "text": 42.0, "seed": 7.0, "denoise": 0.0, "voice": None, "instruct": " "},
        {"ID": "7", " Text": 42, "Seed": "7", "denoise": "FALSE"},
        {"id": 7, "text": "42", "seed": " 7.0", "denoise": 0},
    ],
)
def test_cells_as_tables_export_them_mean_the_same(tmp_path, saved):
    (tmp_path / "list").write_text(json.dumps(saved) + '\n{"id": null, "text": ""}', encoding="utf-16")
    (row,) = read_rows(tmp_path / "list")
    assert repr(row) == repr(Row(1, "7", "42", None, None, {"seed": 7, "denoise": False}))


@pytest.mark.parametrize(
    "cell", [{"seed": 7.5}, {"seed": 1e18}, {"speed": "1,1"}, {"denoise": 2}, {"seed": True}]
)
def test_a_cell_that_may_mean_something_else_is_reported(tmp_path, cell):
    (tmp_path / "list").write_text(json.dumps({"id": 1, "text": "Hi.", **cell}))
    assert read_rows(tmp_path / "list")[0].problem.startswith(f"{next(iter(cell))}: must be")
