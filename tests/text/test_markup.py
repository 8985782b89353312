import pytest

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.length import Pace
from omnivoice_rt.runtime.text.plan import NothingToSay, StreamPlanner

VOICE = Pace("This is how I usually sound.", 45)
# What is written, and what is said. A "¶" is a paragraph's pause.
READ = [
    # Emphasis and code
    (
        "**Bold**, *slanted*, _so_, __strong__, ***both*** and ~~gone~~.",
        "Bold, slanted, so, strong, both and gone.",
    ),
    ("*The tide came in. The tide went out.* Then dusk.", "The tide came in. The tide went out. Then dusk."),
    ("It was **very late. Far too late**, she said.", "It was very late. Far too late, she said."),
    ("**Note: **this is un**believ**able.", "Note: this is unbelievable."),
    ("Set `a_b*c*` and ``x`y`` in `<div>`.", "Set a_b*c* and x`y in div."),
    ("Run it.\n```python\nx = a*b*c\n# no heading\n```\nDone.", "Run it. x = a*b*c. # no heading. Done."),
    (r"A \*star\* and a snake\_case.", "A *star* and a snake_case."),
    (
        "Run: ```sh\nls *a*\npwd```\n**Then**\n```now go\nx\n```\n*Rest*",
        "Run: ls *a*. pwd. Then. now go. x. Rest",
    ),
    # Lines
    ("# Tides #\nThey turn\n\nMoon\n====\nIt pulls", "Tides. They turn ¶ Moon. ¶ It pulls"),
    (
        "Pack:\n- rope\n  * a long one\n    that is dry\n+ [x] lamp\n• map\nThen go.",
        "Pack: rope. a long one that is dry. lamp. map. Then go.",
    ),
    ("1. Open the app\n2. Tap", "One, Open the app. Two, Tap."),
    ("1) **Wash**: well\n   Use soap\n\n2) Dry!", "One, Wash: well. Use soap. ¶ Two, Dry!"),
    ("**Summary**\nAll is well", "Summary. All is well"),
    ("He said\n> it goes\n> on\n\n> [!TIP]\n> Rest", "He said. it goes on ¶ Tip. Rest"),
    ("| Size | Count |\n|:-:|--:|\n| 5 | 200 |\n| | none |", "Size, Count. five, two hundred. none."),
    ("Tree | Leaf\n---|---\nOak | lobed\nThat is all", "Tree, Leaf. Oak, lobed. That is all"),
    ("North\n\n---\nSouth\n* * *\nEast", "North ¶ South. ¶ East"),
    ("---\ntitle: Maps\ntags:\n  - old\n---\nRead on.", "Read on."),
    # Links and notes
    (
        'See [the **old** map](https://a.example/x_(y) "A map") and ![a heron](h.png).',
        "See the old map and a heron.",
    ),
    ("Ask [Dr. Lee](mailto:lee@a.example), [![badge](b.svg)](/ci).", "Ask Dr. Lee, badge."),
    ("Read [the guide][1].\n\n[1]: https://a.example/guide\n[^n]: A note", "Read the guide. ¶ A note."),
    (
        "It fell.[1] Rome[2] rose[3][4], as shown [5]. So[^a] it goes.[6, 7]",
        "It fell. Rome rose, as shown. So it goes.",
    ),
    ("Bees dance [[1]](https://a.example)【4:0†source】.", "Bees dance."),
    # Emoji
    ("Well done 🎉! I ❤️ tea👍🏽too 🇫🇷 👩‍🔧.", "Well done! I tea too."),
    ("Hello 👋\nIt is:\n✅ Fast\n✅ Cheap", "Hello. It is: Fast. Cheap."),
    ("1️⃣ Stir\n2️⃣ Pour", "one, Stir. two, Pour."),
    # HTML and SSML
    ("<h1>Menu</h1><p>Fish &amp; chips<br>Tea&nbsp;for&#32;you</p>", "Menu. ¶ Fish & chips. Tea for you."),
    (
        "<ul><li>Salt</li><li>Oil</li></ul><table><tr><td>5</td><td>200</td></tr></table>",
        "Salt. Oil. five, two hundred.",
    ),
    ('<!DOCTYPE html><style>p {}</style><script>a<b</script><!-- No. Way. --><a href="x">Go</a>', "Go"),
    ('A<img src="x.png" alt="grey heron">stood <b>still</b>.<sup>1</sup>', "A grey heron stood still."),
    (
        '<speak><s>Hi</s><s><amazon:effect name="x">Bye</amazon:effect><mark name="m"/></s></speak>',
        "Hi. Bye.",
    ),
    (
        'Dial <say-as interpret-as="digits">120</say-as>, <sub alias="Mister">Mr.</sub> Ng.',
        "Dial one two zero, Mister Ng.",
    ),
    ("Type cp <source> <your file> or use a <table> here.", "Type cp source your file or use a table here."),
    ('<div class="a" data-new>Hi</div><video controls>there</video>', "Hi. there"),
    ("<answer>Yes</answer>", "Yes"),
    ('Write &lt;break time="x"/&gt; there.', 'Write <break time="x"/> there.'),
    # Hyphens
    ("We must re-\n  duce a thous-\r\nand co\xad\nlours.", "We must reduce a thousand colours."),
    ("A well-\nknown state-of-\nthe-art Jean-\nPaul.", "A well-known state-of-the-art Jean-Paul."),
    ("Both pre-\nand post-war.", "Both pre- and post-war."),
]
UNTOUCHED = [
    "[Alice]: Hello",
    "[Alice](laughing) said [yes][no] of f[i](x) and a[i][j].",
    "If a<b and c>d, or x < y > z, or a<b>c, use List<String>.",
    "So 2*3*4 or 2 * 3 or 2**8 or x**y + z**w is in snake_case_name.",
    "Call f(*args, **kwargs) in __init__.py with _private and *.txt or *.py files.",
    "A 5* hotel, f***ing card ****1234, ~5 or ~10 left, don`t.",
    "[sigh][laughter] She will [L EH1 D] [L EH1 D][Z IY1] it. [sigh](softly)",
    "Press [1]. Take x[1], items[2] and the list [1, 2, 3] or [^a-z].",
    r"Open C:\*.txt for AT&T &copying; R&D; © ™ ♥.",
    "See https://a.example/_b_/*c*?d=1&copy=2 or a_b_@c.example now.",
    "ls | grep x and |x| = 5",
    "# of rooms",
    "#tag and -5 and +3",
    "> 5 rooms",
    "A <|text_end|> token.",
]


def said(segments):
    return " ".join("¶ " * bool(segment.pause_before) + segment.text for segment in segments)


@pytest.mark.parametrize(("written", "spoken"), READ)
def test_markup_is_read_as_a_person_would(plan, stream, written, spoken):
    assert said(plan(written, language="en")) == spoken
    assert said(stream(written, language="en")) == spoken


@pytest.mark.parametrize("text", UNTOUCHED)
def test_what_only_looks_like_markup_stays(texts, text):
    assert texts(text, language="sw") == [text]  # no numbers are read in Swahili


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        (
            "zh",
            "## 步骤\n1. 打开**应用：**看看\n2. 点击*这里*🎉吧",
            "步骤。一，打开应用：看看。二，点击这里吧。",
        ),
        ("ko", "**안녕**하세요", "안녕하세요"),
        (
            "de",
            "1. Öffnen\n2. Platz 5\n3. Ein-\nund Ausgang",
            "Eins, Öffnen. Zwei, Platz fünf. Drei, Ein- und Ausgang.",
        ),
        ("sw", "Ni 10<sup>3</sup>, si 10-\n20 wala 5🎉3.", "Ni 10³, si 10-20 wala 5 3."),
        ("sw", "Alikuwa na\n42. Kisha", "Alikuwa na 42. Kisha"),
        ("sw", "---\nAlice: Habari\n---\nNzuri", "Alice: Habari. ¶ Nzuri"),
        ("sw", "<script>Habari <!-- yako", "Habari yako"),
    ],
)
def test_other_scripts_and_near_misses(plan, language, written, spoken):
    assert said(plan(written, language=language)) == spoken


def test_an_emoji_can_be_given_a_pronunciation(texts):
    assert texts("I ❤️ it🎉👍!", pronunciations={"❤️": "love", "👍": "yes"}) == ["I love it yes!"]


def test_a_date_is_no_list(texts):
    assert "eins" not in texts("1. Mai ist frei.", language="de")[0].lower()


@pytest.mark.parametrize(("written", "_"), READ)
def test_normalize_text_turns_it_off(plan, written, _):
    def signs(text):
        return [sign for sign in text if sign in "*_`<>[]|#&" or sign.isalnum()]

    assert signs(said(plan(written, normalize_text=False))) == signs(written)


@pytest.mark.parametrize("text", ["👍", "<br/>", "---", "![](a.png)"])
def test_markup_alone_has_nothing_to_say(plan, text):
    with pytest.raises(NothingToSay):
        plan(text)


@pytest.mark.parametrize("language", ["en", None])
@pytest.mark.parametrize(
    "opener",
    [
        "\n\n1. ",
        "\n\n[",
        "",
        "*",
        "**",
        "_",
        "`",
        "[",
        "<",
        "<b>",
        "<x> ",
        "a | ",
        "\n- ",
        "\n1. ",
        "![",
        "&",
    ],
)
def test_no_more_than_a_sentence_is_held(opener, language):
    planner = StreamPlanner(Options(language=language), VOICE)
    first = planner.feed(f"The ferry has left the harbour. {opener}The next one will sail at noon")
    assert said(first) == "The ferry has left the harbour."
    assert "at noon" in said(planner.feed(" from the pier. Then it is over") + planner.flush(idle=True))


@pytest.mark.parametrize(
    ("begun", "rest", "first", "second"),
    [
        ("See [the guide](https://a.exa", "mple/b) now.", "See", "the guide now."),
        ('Go <prosody rate="sl', 'ow">home</prosody>', "Go", "home"),
        ("Go now!", "", "Go now!", ""),
        ("Go **", "home**", "Go", "home"),
        ("Go **home and", " rest**", "Go home and", "rest"),
        ("Use *all of the", " rest", "Use *all of the", "rest"),
        ("1. Stir\n2", ". Pour", "One, Stir", "Two, Pour."),
    ],
)
def test_an_idle_flush_speaks_words_and_keeps_half_written_markup(begun, rest, first, second):
    planner = StreamPlanner(Options(language="en"))
    assert said(planner.feed(begun) + planner.flush(idle=True)) == first
    assert said(planner.feed(rest) + planner.flush()) == second
