"""Dates and times of day."""

from __future__ import annotations

import datetime
import functools

import regex

from omnivoice_rt.runtime.text.readings.language import Language
from omnivoice_rt.runtime.text.readings.patterns import END, START, Doubt, Form, Place, any_of, compiled

_YEAR = r"(?:1\d|20)\d\d"


def forms(language: Language) -> list[Form]:
    words = language.pattern
    date = (
        rf"{START}(?:(?P<year>{_YEAR}|{words('{other_year}')})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
        r"|(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)"
        rf"(?P<year>{_YEAR}|{words('{other_year}')}|(?<=/|\d\d\.\d\d\.)\d\d))"
        rf"{words('{after_date}?{suffix}?')}(?:{END}|(?=T\d\d:))"
    )
    # 9.30 is a time only beside a word that says so.
    time = words(
        rf"{START}(?P<hour>[01]?\d|2[0-4])(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
        r"|(?:(?<=(?i:\b{before_time}) \d\d?)|(?=\.\d\d(?: ?(?:[-–\ufffc]|{until}) ?[\d.]+)?{clock}))"
        r"\.(?P<minute>[0-5]\d)(?! ?(?:[%\p{Sc}°]|{not_time}))"
        r"|{hour_mark}(?P<minute>[0-5]\d))"
        rf"(?:{{after_time}}(?!\p{{L}}))?{{suffix}}?(?:{END}|(?=[ap]\.?m\b|[AP]M\b))"
    )
    short = any_of(language.names.short_months)
    month = words(
        rf"(?<=\d(?:\.|st|nd|rd|th|er)? (?:de |of )?)(?P<name>(?i-f:{short}))"
        r"(?:\.(?= ?[\d,]| \p{Ll})|(?= \d{4})|(?<=\p{Lu}\w++)(?![\w'-])|(?<=\..)\.)"
        rf"|(?<!\w)(?=\p{{Lu}})(?P<name>{short})\.?(?= \d)"
    )
    readers = {date: _date, time: _time, month: _month}
    return [Form(compiled(pattern), functools.partial(read, language)) for pattern, read in readers.items()]


def say_date(language: Language, year: str, month: str, day: str, place: Place) -> str:
    try:
        datetime.date(2000, int(month), int(day))
    except ValueError:
        # The solar Hijri calendar has 31 days in each of its first six months.
        if not (language.locale == "fa" and 1 <= int(month) <= 6 and day in ("30", "31")):
            raise Doubt from None
    day, month = day.lstrip("0"), month.lstrip("0")
    return language.say("date", year, place, year=year, month=month, day=day).strip(" ,")


def _date(language: Language, match: regex.Match[str], place: Place) -> str:
    month, day = match["month"], match["day"]
    if not month:
        day, month = match["first"], match["second"]
        if int(month) > 12:
            day, month = month, day
        elif int(day) <= 12 and int(day) != int(month) and not language.data["day_comes_first"]:
            raise Doubt
        if len(match["year"]) == 2 and not language.data["word_edges"]:
            raise Doubt  # where the year comes first, 24/05/12 is in 2024
    return say_date(language, match["year"], month, day, place) + _suffix(match)


def _time(language: Language, match: regex.Match[str], place: Place) -> str:
    hour, minute, second = str(int(match["hour"])), match["minute"], match["second"] or ""
    written = ":".join(filter(None, (hour, minute, second)))
    words = language.say("time", written, place, hour=hour, minute=minute, second=second) + _suffix(match)
    return words + " " * (place.after[:1].isascii() and place.after[:1].isalpha())


def _month(language: Language, match: regex.Match[str], place: Place) -> str | None:
    numbers = {name.lower(): number for name, number in language.names.short_months.items()}
    if not (number := numbers.get(match["name"].lower())):
        return None
    return language.say("short_month", str(number), Place(place.before, match[0] + place.after))


def _suffix(match: regex.Match[str]) -> str:
    return match.groupdict().get("suffix") or ""
