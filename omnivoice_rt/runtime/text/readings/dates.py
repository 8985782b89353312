"""Dates and times of day."""

from __future__ import annotations

import functools

import regex

from omnivoice_rt.runtime.text.readings.language import Language
from omnivoice_rt.runtime.text.readings.patterns import END, START, Doubt, Form, Place, any_of, compiled

_YEAR = r"(?:1\d|20)\d\d"


def forms(language: Language) -> list[Form]:
    words = language.pattern
    date = words(
        rf"{START}(?:(?P<year>{_YEAR}|{{other_year}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
        r"|(?P<first>\d\d?)(?P<mark>[-/.]|\. (?=\d\d?\. \d{4}))(?P<second>\d\d?)(?P=mark)"
        rf"(?P<year>{_YEAR}|{{other_year}}|(?<=/|\d\d\.\d\d\.)\d\d))"
        rf"{{after_date}}?{{suffix}}?(?:{END}|(?P<time_follows>T)(?=\d\d:\d\d))"
    )
    season = rf"{START}(?P<year>{_YEAR})(?:[-–/](?P<last>\d\d)|/(?P<last>{_YEAR})){END}"
    # 9.30 is a time only beside a word that says so.
    time = words(
        rf"{START}(?P<hour>[01]?\d|2[0-4])(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
        r"|(?:(?<=(?i:\b{before_time}) (?:\d\d?\.\d\d ?\ufffc ?)?\d\d?)"
        r"|(?=\.\d\d(?: ?(?:[-–\ufffc]|{until}) ?[\d.]+)?{clock}))"
        r"\.(?P<minute>[0-5]\d)(?! ?(?:[%\p{Sc}°]|{not_time}))"
        r"|{hour_mark}(?P<minute>[0-5]\d))"
        rf"(?:{{after_time}}(?!\p{{L}}))?{{suffix}}?(?:{END}|(?=[ap]\.?m\b|[AP]M\b|Z\b))"
    )
    short = any_of(language.names.short_months)
    month = words(
        rf"(?<=[\d\ufffc](?:\.|st|nd|rd|th|er)? (?:de |of )?)(?P<name>(?i-f:{short}))"
        r"(?:\.(?= ?[\d,]| \p{Ll})|(?= \d{4})|(?<=\p{Lu}\p{Ll}+)(?![\w'-])|(?<=\..)\.)"
        rf"|(?<!\w)(?=\p{{Lu}})(?P<name>{short})\.?(?= {{number}})"
        rf"|(?<!\w)(?P<name>(?i-f:{short}))\.?(?= \d\d?,? \d{{4}})"
    )
    readers = {date: _date, season: _season, time: _time, month: _month}
    return [Form(compiled(pattern), functools.partial(read, language)) for pattern, read in readers.items()]


def say_date(language: Language, year: str, month: str, day: str, place: Place) -> str:
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        raise Doubt
    day, month = day.lstrip("0"), month.lstrip("0")
    return language.say("date" if year else "day_and_month", year, place, year=year, month=month, day=day)


def _date(language: Language, match: regex.Match[str], place: Place) -> str:
    month, day = match["month"], match["day"]
    if not month:
        day, month = match["first"], match["second"]
        order = language.data["date_order"]
        if order == "year first" or (order == "either" and day != month and max(int(day), int(month)) <= 12):
            raise Doubt
        if int(month) > 12:
            day, month = month, day
    words = say_date(language, match["year"], month, day, place) + _suffix(match)
    return words + language.data["pause"] if match["time_follows"] else words


def _season(language: Language, match: regex.Match[str], place: Place) -> str:
    """2023/24 and 1939–45, but not 2010-11, which may be a November."""
    year, last = match["year"], match["last"]
    if last <= year[-len(last) :] or ("–" not in match[0] and int(last) <= 12):
        raise Doubt
    return language.say("season", match[0], place, year=year, last=last)


def _time(language: Language, match: regex.Match[str], place: Place) -> str | None:
    if language.choose("colon", match[0], place) == "ratio":
        return None
    hour, minute, second = str(int(match["hour"])), match["minute"], match["second"] or ""
    written = ":".join(filter(None, (hour, minute, second)))
    words = language.say("time", written, place, hour=hour, minute=minute, second=second) + _suffix(match)
    return words + " " * (place.after[:1].isascii() and place.after[:1].isalpha())


def _month(language: Language, match: regex.Match[str], place: Place) -> str | None:
    numbers = {name.lower(): number for name, number in language.names.short_months.items()}
    number = numbers.get(match["name"].lower())
    return language.names.month(number) if number else None


def _suffix(match: regex.Match[str]) -> str:
    return match.groupdict().get("suffix") or ""
