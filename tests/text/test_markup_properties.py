"""What holds for any mixture of markup and words."""

import re
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.cleaning import BREAK, STOP
from omnivoice_rt.runtime.text.markup.cursor import Cursor
from omnivoice_rt.runtime.text.plan import StreamPlanner

WORD = "{}"  # each becomes a word of its own
SIGNS = [
    *"*_~`[]()<>|#&\\!-+=:.,\"' \n\n\n\t\xad🎉\ufe0f\u20e3【】。好\ue000\ue001",
    *[
        "**",
        "~~",
        ". ",
        "\n\n",
        "\r\n",
        "-\n",
        "\n- ",
        "\n1. ",
        "\n2. ",
        "\n> ",
        "\n# ",
        "\n| ",
        " | ",
        "12",
        "$3",
    ],
    *[
        "\n---\n",
        "\n|-|-|\n",
        "[1]",
        "[sigh]",
        "](https://a.example)",
        "&amp;",
        "&#xE001;",
        "<b>",
        "</b>",
        "<p>",
    ],
    *[
        "<li>",
        "<td>",
        "<sup>",
        "</sup>",
        "</say-as>",
        "</sub>",
        "</script>",
        "-->",
        "Dr. ",
        "\n```\n",
        "x" * 70,
    ],
    *['<say-as interpret-as="characters">', '<break time="1s"/>', "and so on " * 9, " " * 70],
]
# These hide words by design, or are errors in whole text.
HIDING = [
    "<script>",
    "<!--",
    '<a href="',
    '<sub alias="z">',
    "](",
    "[^",
    "```",
    "---\na: b\n",
    "\n[a]: https://",
]
BAD = ['<break time="', "<break x>", "</break", '<break time="99s"/>']
quick = settings(derandomize=True, deadline=None, max_examples=200)


def mixtures(fragments):
    parts = st.sampled_from(fragments) | st.sampled_from([WORD, f" {WORD} ", f"{WORD}. "])
    return st.lists(parts, min_size=3, max_size=40).map(lambda parts: with_words("".join(parts) + " End"))


def with_words(template):
    numbers = count()
    return re.sub(
        r"\{\}", lambda _: "Qq" + "".join("abcdefghij"[int(d)] for d in f"{next(numbers):03}"), template
    )


def words(text):
    return re.findall("Qq[a-j]{3}", text)


def spoken(segments):
    return " ".join(segment.text for segment in segments)


@quick
@given(mixtures(SIGNS + HIDING + BAD), st.lists(st.integers(0, 300)), st.sampled_from([None, "en", "de"]))
def test_pieces_do_not_matter(stream, text, cuts, language):
    whole = stream([text], language=language)
    assert stream(text, language=language) == whole
    assert stream([text[a:b] for a, b in pairwise([0, *sorted(cuts), None])], language=language) == whole
    assert STOP not in spoken(whole) and BREAK not in spoken(whole)


@quick
@given(mixtures([sign for sign in SIGNS if sign not in "<(`~" and "say-as" not in sign and sign != "~~"]))
def test_no_word_is_lost(plan, text):
    assert words(spoken(plan(text, language="sw"))) == words(text)


@quick
@given(mixtures(SIGNS + HIDING + BAD), st.integers(1, 9), st.booleans())
def test_no_flush_wedges_a_stream(text, size, keep_number):
    planner = StreamPlanner(Options(language="en"))
    for start in range(0, len(text), size):
        planner.feed(text[start : start + size])
        planner.flush(idle=True, keep_number=keep_number)
        assert not planner.pending
    planner.flush()
    assert "All is well." in spoken(planner.feed("All is well.") + planner.flush())


PROSE = [
    "the",
    "Dr.",
    "well-known",
    "(so)",
    "it's",
    '"Yes!"',
    "R&D",
    "end.",
    "Why?",
    "—",
    "-",
    "[shrug]",
    "a/b",
    "好。",
]


@quick
@given(st.lists(st.sampled_from(PROSE), max_size=30), st.sampled_from([None, "en"]))
def test_clean_prose_is_unchanged(plan, prose, language):
    text = " ".join(["Then", *prose])
    assert plan(text, language=language) == plan(text, normalize_text=False)
    assert spoken(plan(text, language=language)) == text


SPANS = st.recursive(
    st.sampled_from(
        [WORD, f"`{WORD}`", f"{WORD}, {WORD}", f"![{WORD}](a.png)", f"[{WORD} {WORD}](/a_b 'c')"]
    ),
    lambda inner: st.tuples(st.sampled_from(["*", "**", "_", "__", "~~", ""]), inner, inner).map(
        lambda span: f"{span[0]}{WORD} {span[1]} {span[2]} {WORD}{span[0]}"
    ),
    max_leaves=4,
)
BLOCKS = ["%s", "## %s", "- %s\n- {}", "> %s", "%s\n===", "| %s | {} |\n|---|---|\n| {} | {} |", "%s\n\n***"]


@quick
@given(st.lists(st.tuples(st.sampled_from(BLOCKS), SPANS), min_size=1, max_size=4))
def test_well_formed_markdown_gives_the_words_of_its_page(plan, blocks):
    text = with_words("\n\n".join(block % span for block, span in blocks))
    page = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    visible = re.sub('<img[^>]*alt="([^"]*)"[^>]*>|<[^>]*>', r" \1 ", page)
    assert re.findall(r"[^\s.,]+", spoken(plan(text))) == re.findall(r"[^\s.,]+", visible)


@pytest.mark.parametrize(
    "unit",
    [
        "*a ",
        "_",
        "[",
        "[a](",
        "![a",
        "<a ",
        '<a b="',
        "<!--",
        "<script>",
        "`",
        "a|",
        "\n>",
        "&a",
        "a-\n",
        "<sup>",
        "🎉",
        "\n1. ",
    ],
)
@pytest.mark.parametrize("size", [7, 10_000])
def test_hostile_text_is_looked_at_a_bounded_number_of_times(monkeypatch, stream, unit, size):
    seen, through = [], Cursor.through
    monkeypatch.setattr(Cursor, "through", lambda *given: seen.append(len(view := through(*given))) or view)

    def cost(repeats):
        seen.clear()
        text = f"Go {unit * repeats} on"
        stream([text[start : start + size] for start in range(0, len(text), size)], language="sw")
        return sum(seen)

    assert cost(1800) < 2.5 * cost(900)
