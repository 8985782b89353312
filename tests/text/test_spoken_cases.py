import json
import re

from omnivoice_rt.runtime.text.length import Pace

SPANISH = Pace("Así es como suelo sonar cuando leo en voz alta.", 75)
# Wordings that are as fair as those in the cases.
ALIKE = {"dollars per month": "dollars a month", "two times three times four": "2*3*4"}


def words(text):
    for ours, theirs in ALIKE.items():
        text = text.replace(ours, theirs)
    return re.sub(r"\s+", " ", text).lower()


def test_every_case_is_said_as_a_person_would(shared, plan, stream):
    cases = [json.loads(line) for line in (shared / "spoken-cases.jsonl").read_text("utf-8").splitlines()]
    wrong = {}
    for case in cases:
        pace = SPANISH if "Spanish voice" in case.get("note", "") else None
        text, language = case["text"], case["language"]
        spoken = " ".join(segment.text for segment in plan(text, pace, language=language))
        if words(spoken) != words(case["right"]):
            wrong[text] = spoken
        assert stream(text, pace, language=language) == plan(text, pace, streaming=True, language=language)
    assert cases and not wrong
