import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

for package in ("jiwer", "opencc", "transformers"):
    pytest.importorskip(package)

from omnivoice_rt.evaluation.error_counts import ErrorCount, count_errors  # noqa: E402


@pytest.mark.parametrize(
    ("language", "text", "heard"),
    [
        ("en", "I have 12 cats.", "i have twelve cats"),
        ("en", "Twelve of a hundred and five, in two thousand twenty-four.", "12 of 105, in 2024"),
        ("en", "It’s $4.50 at 3:30, Mr. Li.", "It is four dollars and fifty cents at three thirty mister Li"),
        ("en", 'Yes [laughter] <break time="1s"/> the colour (red).', "Yes, the color red."),
        ("en", "# Tips\n1. **See** [the map](https://a.example/b) 🎉", "Tips. One, see the map."),
        ("en", 'Ask <sub alias="Rob">R.</sub> &amp; <b>me</b>', "Ask Rob & me"),
        ("de", "Die Straße hat 21 Häuser.", "die Strasse hat einundzwanzig Ha\u0308user"),
        ("fr", "L’eau coûte 12,5 %.", "l'eau coûte douze virgule cinq pour cent"),
        ("ru", "Ещё 12 домо\u0301в", "еще двенадцать домов"),
        ("pl", "1 200 osób", "tysiąc dwieście osób"),
        ("tr", "IŞIK İyi", "ışık iyi"),
        ("hi", "१२ किताबें और 1000 पन्ने।", "बारह किताबें और एक हज़ार पन्ने"),
        ("ar", "مَرْحَبًا بكـم", "مرحبا بكم"),
        ("he", "שָׁלוֹם", "שלום"),
        ("zh", "这个时间有12个人，两只猫。", "這個時間有十二個人 2隻貓"),
        ("ja", "ｶﾒﾗが１２台", "カメラが十二台。"),
        ("th", "มี 12 คน", "มีสิบสองคน"),
    ],
)
def test_what_sounds_the_same_is_no_error(language, text, heard):
    assert count_errors(text, heard, language, {"colour": "color"}).errors == 0


@pytest.mark.parametrize(
    ("language", "text", "heard", "expected"),
    [
        ("en", "I have 12 cats", "I have thirteen cats", ("wer", 1, 4)),
        ("en", "the red fox ran", "the fox ran far away", ("wer", 3, 4)),
        ("en", "the red fox", "", ("wer", 3, 3)),
        ("en", "the fox (a red one) ran", "the fox ran", ("wer", 3, 6)),
        ("hi", "यह किताब मेरी है", "यह कताब मेरा है", ("wer", 2, 4)),
        ("en", "यह किताब मेरी है", "you", ("wer", 4, 4)),
        ("ta", "வணக்கம் நண்பா", "வணக்கம் நண்பி", ("wer", 1, 2)),
        ("vi", "má tôi", "ma tôi", ("wer", 1, 2)),
        ("ko", "안녕 내 친구", "안녕 친구", ("wer", 1, 3)),
        ("th", "ไม้ ดี", "ไม่ดี", ("cer", 1, 5)),
        ("zh", "我用iPad。", "你用 ipad", ("cer", 1, 6)),
        ("zh", "你好", "。", ("cer", 2, 2)),
        ("en", "He said 你好 to me", "he said to me", ("wer", 1, 5)),
    ],
)
def test_what_sounds_different_is_counted(language, text, heard, expected):
    assert count_errors(text, heard, language, {}) == ErrorCount(*expected)


def test_a_text_with_no_words_has_no_rate():
    assert count_errors("[laughter]!", "ha ha", "en", {}) is None


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.text(st.characters() | st.sampled_from("0123456789 .,$%"), max_size=30),
    st.sampled_from(["en", "de", "zh", "hi", "ar", "tl", "yo"]),
)
def test_any_text_matches_itself_and_is_all_missing_from_silence(text, language):
    if same := count_errors(text, text, language, {}):
        assert same.errors == 0
        assert count_errors(text, "", language, {}).errors == same.length
