import subprocess
import sys
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from omnivoice_rt import InvalidRequest, Voice, VoiceStore
from omnivoice_rt.runtime.voices.store import UnknownVoice, VoiceExists, checked_name


def voice(number):
    return Voice(np.full((8, 50), number), f"Voice {number}.")


def test_changes_by_another_store_are_seen(tmp_path):
    ours, theirs = VoiceStore(tmp_path / "new"), VoiceStore(tmp_path / "new")
    assert ours.names() == []
    theirs.add("amy", voice(1))
    assert ours.get("amy") == voice(1)
    theirs.add("amy", voice(2), replace=True)
    assert ours.items() == [("amy", voice(2))]
    theirs.remove("amy")
    for act in (ours.get, ours.remove):
        with pytest.raises(UnknownVoice):
            act("amy")


def test_names_never_become_paths(tmp_path):
    store, names = (
        VoiceStore(tmp_path / "voices"),
        ["../up", "/root", "..", "CON", "a\\b", "Amy", "amy", "声" * 100],
    )
    for number, name in enumerate(names):
        store.add(name, voice(number))
    assert [store.get(name) for name in names] == [voice(number) for number in range(len(names))]
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {store.folder}


def test_a_name_is_the_same_in_either_unicode_form(tmp_path):
    store = VoiceStore(tmp_path)
    store.add(unicodedata.normalize("NFD", "Zoë"), voice(1))
    assert store.names() == ["Zoë"]
    assert store.get("Zoë") == voice(1)


@pytest.mark.parametrize("name", ["山田\u3000太郎", "علی\u200cرضا", "ශ්\u200dරී", "M.\xa0Roy", "👩\u200d🚀"])
def test_a_name_may_hold_its_script_s_spaces_and_joiners(name, tmp_path):
    VoiceStore(tmp_path).add(name, voice(1))
    assert VoiceStore(tmp_path).items() == [(name, voice(1))]


def test_every_printable_character_is_a_name():
    """Stored voices have such names, and must stay open to `replace`."""
    for character in filter(str.isprintable, map(chr, range(0x21, sys.maxunicode + 1))):
        assert checked_name(character)


@pytest.mark.parametrize(
    "name",
    [
        "",
        " a",
        "a\u3000",
        "a\nb",
        "a\u2028b",
        "\x1b[0m",
        "a\u202eb",
        "\ufeffa",
        "\u200c",
        "\ud800",
        "x" * 101,
    ],
)
def test_a_bad_name_is_refused(name, tmp_path):
    with pytest.raises(InvalidRequest, match=r"^name"):
        VoiceStore(tmp_path).add(name, voice(1))


def test_of_many_who_create_a_name_one_wins(tmp_path):
    barrier = threading.Barrier(8)

    def create(number):
        barrier.wait()
        try:
            VoiceStore(tmp_path).add("amy", voice(number))
        except VoiceExists:
            return None
        return voice(number)

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(create, range(8)))) == [VoiceStore(tmp_path).get("amy")]
    assert len(list(tmp_path.iterdir())) == 1


def test_dying_in_the_middle_of_a_write_keeps_the_old_voice(tmp_path):
    VoiceStore(tmp_path).add("amy", voice(1))
    script = f"""
import os
from omnivoice_rt import Voice, VoiceStore
os.fsync = lambda descriptor: os._exit(9)
VoiceStore({str(tmp_path)!r}).add("amy", Voice([[2]], "New."), replace=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert VoiceStore(tmp_path).items() == [("amy", voice(1))]


def test_a_damaged_file_hides_no_other_voice(tmp_path, caplog):
    store = VoiceStore(tmp_path)
    store.add("amy", voice(1))
    (tmp_path / "junk.voice").write_bytes(b"\xff{")
    voice(2).save(tmp_path / "copied.voice")
    with pytest.raises(UnknownVoice, match=r"the voices are amy$"):
        store.get("bob")
    assert "junk.voice cannot be used: it is damaged" in caplog.text
    assert "voice add NAME --file" in caplog.text
