"""What a heading says that its column holds: a level, a loss, a phase, another port."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from pinchlab._errors import InputError
from pinchlab.calibration.files.cells import METRES, Column, spelled_out
from pinchlab.calibration.sweep import LevelKind

Form = Literal["level", "loss", "magnitude", "linear", "real", "imaginary", "phase", "other"]
DEFAULT_PARAMETER = "S21"
_LONGEST = 300  # far beyond any name, and short enough for the patterns to be quick

_LOSS = (
    r"(?:(?:path|insertion|transmission|link|coupling|channel)[ _-]?)?loss(?:es)?"
    r"|attenuation|atten|isolation|\w*d(?:ä|ae|a)mpfung|pertes?|p[eé]rdidas?"
)
# The first form with a word in the heading wins: "return loss" is no loss, "S21 phase" no level.
_FORMS: dict[Form, str] = {
    "other": r"return[ _-]?loss|reflect\w*|refl|v?swr|gamma|rl|[yz][1-9]{2}|s[dc]{2}[1-9]{2}"
    r"|impedance|ohms?|(?:group)?delay|freq\d*|frequency|temp|temperature|mem\d+"
    r"|db ?(?:/|per) ?[cmk]?m|db_per_[cmk]?m|stdev|std|uncertainty|^noise"
    r"|(?:tx|transmit|source)[ _-]?(?:power|level)|(?:noise|^tx|^p_?tx|^p_?in)(?=[ _(\[]+dbm)",
    "phase": r"phases?\d*|angle|ang|arg|phi|deg|degs|degrees?|rad|radians?",
    "real": r"real\d*|re",
    "imaginary": r"imag\d*|imaginary|im",
    "linear": r"lin|linear|linmag\d*|mlin|[munpµμ]w|watts?|volts?"
    r"|(?<=[(\[])(?:[muµμ]?v|w)(?=[)\]])",
    "loss": rf"{_LOSS}|attn?|pl|il|fspl",
    "magnitude": r"mag|magnitude|abs|amplitude",
}
_SNR_WORDS = r"snr|s21|rssi|power|level|dbm|dbfs|db"
_DECIBELS = r"dbm|dbfs|db|log|logmag\d*|mlog"
_RELATIVE = r"rssi|power|prx|level|dbfs|gain|transmission|logmag\d*|mlog"
_PARAMETER = r"s_?\(?([1-9])[,_]?([1-9])\)?"
_TAGS = "|".join(
    [_PARAMETER, *_FORMS.values(), _SNR_WORDS, _DECIBELS, _RELATIVE, r"tr(?:c|ace)\d+"]
)
# Where words are run together: S21dB, hornPhase, pathlossdb.
_JOINS = re.compile(
    r"(?<=[Ss]\d\d)(?=[A-Za-z])|(?<=[a-zA-Z\d])(?=dB|(?:Loss|Phase|Real|Imag|Mag|Deg|Rad)(?![a-z]))"
    r"|(?<=[a-z])(?=S\d\d)|(?i:(?<=loss)(?=db)|(?<=phase)(?=deg|rad))"
    r"|(?i:(?:(?<=loss)|(?<=attenuation))(?=\d)|(?:(?<=\b[pi]l)|(?<=\batt))(?=\d+[ _(\[]*db))"
)
_NEGATED = re.compile(r"^[-\u2212] ?(?=\|?s_?\d\d)", re.IGNORECASE)
_COORDINATE = re.compile(r"[xyzurdh]\d*|height|gap")


@dataclass(frozen=True)
class Meaning:
    """`client` is what is left of the heading, and `marked` whether anything was understood."""

    form: Form
    parameter: str | None
    kind: LevelKind | None
    client: str
    marked: bool
    in_db: bool
    in_radians: bool


def parameters_in(option: str | None) -> tuple[str, ...]:
    """The S-parameters in an option such as S21,S31."""
    names = [name.strip().upper() for name in option.split(",")] if option is not None else []
    if not all(re.fullmatch("S[1-9][1-9]", name) for name in names):
        raise InputError(f"--parameter {option}: expected S21, or a list such as S21,S31")
    return tuple(dict.fromkeys(names))


def meanings_of(columns: Sequence[Column]) -> dict[Column, Meaning]:
    # Beside s9 or s10, s11 is one more client.
    numbered = any(re.match(r"s(\d|0\d|\d0)(_|$)", column.name) for column in columns)
    # Beside alpha or beta, so is gamma. Lin alone is a name, not the form of a level.
    greek = any(column.name in ("alpha", "beta") for column in columns)
    names = ("lin", "gamma", "phi") if greek else ("lin",)
    return {column: _meaning(column, numbered, column.name in names) for column in columns}


@lru_cache(1024)  # a folder's files repeat their headings
def _meaning(column: Column, numbered: bool, is_name: bool) -> Meaning:
    text = f"{column.name}_{column.unit or ''}" if column.renamed else column.heading
    text = _JOINS.sub("_", _NEGATED.sub("loss ", spelled_out(text[:_LONGEST]))).replace("|", " ")
    forms = [form for form, words in _FORMS.items() if _find(words, text)]
    form: Form = forms[0] if forms and not is_name else "level"
    if column.unit in METRES and _COORDINATE.fullmatch(column.name):
        form = "other"
    snr = bool(_find("snr", text))
    if snr and not _find(rf"{_LOSS}|phase|lin|linear|stdev|std|uncertainty", text):
        form = "level"  # short words such as "re" and "il" may be clients
    ports = None if snr or numbered else _find(_PARAMETER, text)
    kind: LevelKind | None = None
    if _find("dbm", text):
        kind = "dbm"
    elif snr:
        kind = "snr"
    elif ports or form != "level" or _find(_RELATIVE, text):
        kind = "relative"
    in_db = bool(_find(_DECIBELS, text))
    if form == "magnitude" and in_db:
        form = "level"
    marked = bool(kind or in_db)
    tags = _SNR_WORDS if snr or numbered or is_name else _TAGS
    client = _without(tags, text) if marked else column.heading
    parameter = f"S{ports[1]}{ports[2]}" if ports else None
    return Meaning(form, parameter, kind, client, marked, in_db, bool(_find(r"rad\w*", text)))


def _find(words: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<![^\W_])(?:{words})(?![^\W_])", text, re.IGNORECASE)


def _without(words: str, heading: str) -> str:
    """The name in a heading such as a_snr_db, "SNR a (dB)" or "a [dBm]"."""
    tag, gap = rf"(?:[(\[] ?)?(?:{words}|(?<=\()u)(?![^\W_])[)\]]?", r"[\s_:/.-]"
    last = re.compile(rf"(?:^|{gap}+|(?=[(\[])){tag}\s*$", re.IGNORECASE)
    first = re.compile(rf"^\s*{tag}{gap}*", re.IGNORECASE)
    for end in (last, first):
        while (shorter := end.sub("", heading, 1)) != heading:
            heading = shorter
    return heading.strip()
