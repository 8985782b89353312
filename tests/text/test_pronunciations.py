import pytest

from omnivoice_rt.runtime.errors import InvalidRequest

ENTRIES = {
    "sql": "sequel",
    "US": "you ess",
    "new": "noo",
    "New York": "[N UW1 Y AO1 R K]",
    "AK-47": "A K 47",
    "Hello, World": "hullo world",
    "sequel": "follow-up",
    "sigh": "sy",
    "o'neil": "oh neel",
    "银行": "银HANG2",
}


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("SQL, Sql and MySQL's sql.", "sequel, sequel and MySQL's sequel."),
        ("The US told us.", "The you ess told us."),
        ("A new day in New\nYork.", "A noo day in [N UW1 Y AO1 R K]."),
        ("An AK-47.", "An A K forty-seven."),
        ("Print Hello, World on the first screen.", "Print hullo world on the first screen."),
        ("A sigh [sigh] at www.sql.example now.", "A sy [sigh] at www.sql.example now."),
        ("O’Neil’s hat.", "oh neel’s hat."),
        ("去银行取钱。", "去银HANG2取钱。"),
    ],
)
def test_words_are_replaced_once(plan, stream, text, spoken):
    assert plan(text, language="en", pronunciations=ENTRIES) == plan(spoken, language="en")
    assert stream(text, language="en", pronunciations=ENTRIES) == stream([spoken], language="en")


@pytest.mark.parametrize(
    "entries",
    [
        {"": "x"},
        {"x": "..."},
        {"x": 1},
        {1: "x"},
        {"x" * 65: "y"},
        {"x": "y" * 129},
        {"x": '<break time="1s"/>'},
        {f"w{index}": "x" for index in range(5001)},
    ],
)
def test_bad_entries(plan, entries):
    with pytest.raises(InvalidRequest, match=r"^pronunciations: "):
        plan("Hello.", pronunciations=entries)
