"""What a heading says that its column holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from pinchlab.calibration.files.cells import DECIBELS, Column, spelled_out
from pinchlab.calibration.files.choices import DEFAULT_PARAMETER
from pinchlab.calibration.files.report import Reason
from pinchlab.calibration.sweep import LevelKind

Form = Literal["level", "loss", "magnitude", "linear", "real", "imaginary", "phase"]
Evidence = Literal["quantity", "unit", "none"]
_LONGEST = 300  # far beyond any name, and short enough for the patterns to be quick

_LOSS = (
    r"(?:(?:path|insertion|transmission|link|coupling|channel)[ _-]?)?loss(?:es)?"
    r"|attenuation|atten|isolation|\w*d(?:ä|ae|a)mpfung|pertes?|p[eé]rdidas?"
)
# The forms in which a level is saved. The first with a word in the heading wins.
_FORMS: dict[Form, str] = {
    "phase": r"phases?\d*|angle|ang|arg|deg|degs|degrees?|rad|radians?",
    "real": r"real\d*|re",
    "imaginary": r"imag\d*|imaginary|im",
    "linear": r"lin|linear|linmag\d*|mlin|[munpµμ]w|watts?|volts?|voltage"
    r"|(?<=[(\[])(?:[muµμ]?v|w)(?=[)\]])",
    "loss": rf"{_LOSS}|attn?|pl|il|fspl",
    "magnitude": r"mag|magnitude|abs|amplitude",
}
# Quantities whose numbers can pass for a received level. A word that is not here does not make
# its column a level: `receivers.py` then looks for evidence in the values, or asks.
_OTHER_QUANTITIES: dict[Reason, str] = {
    "reflection": r"return[ _-]?loss|reflect\w*|refl|v?swr|rl",
    "noise": r"^noise|noise(?=[ _(\[]+dbm)",
    "transmit_power": r"(?:tx|transmit|source)[ _-]?(?:power|level)|^(?:p?_?tx|p_?in)(?=\W*_?dbm)",
    "statistic": r"std|stdev|sd|sem|var|uncertainty|residuals?|count",
    "temperature": r"temp|temperature",
}
_MEAN = r"mean|average|avg"
_BESIDE_A_MEAN = r"min|max|median|\d+%"
_DECIBELS = r"dbm|dbfs|db|log|logmag\d*|mlog"
_LEVEL_WORDS = r"rssi|power|prx|level|dbfs|gain|transmission|logmag\d*|mlog"
_PARAMETER = r"s_?\(?([1-9])[,_]?([1-9])\)?"
# HFSS writes S(Port2,Port1) or St(a_T1,b_T1), and CST writes S2(1),1(1) with the modes.
_NAMED_PORTS = re.compile(r"(?<![^\W_])St?\(\s*(\w+)(?::\d+)?\s*,\s*(\w+)(?::\d+)?\s*\)")
_PORTS_WITH_MODES = re.compile(r"(?<![^\W_])S(\w+)\(\d+\),(\w+)\(\d+\)")
_COMSOL_PARAMETER = re.compile(r"S-parameter(?=,)(.*), ([1-9][1-9]) component", re.IGNORECASE)
# Where words are run together: S21dB, hornPhase, pathlossdb.
_JOINS = re.compile(
    r"(?<=[Ss]\d\d)(?=[A-Za-z])|(?<=[a-zA-Z\d])(?=dB|(?:Loss|Phase|Real|Imag|Mag|Deg|Rad)(?![a-z]))"
    r"|(?<=[a-z])(?=S\d\d)|(?i:(?<=loss)(?=db)|(?<=phase)(?=deg|rad))"
    r"|(?i:(?:(?<=loss)|(?<=attenuation))(?=\d)|(?:(?<=\b[pi]l)|(?<=\batt))(?=\d+[ _(\[]*db))"
)
_NEGATED = re.compile(r"^[-\u2212] ?(?=\|?s_?\d\d)", re.IGNORECASE)
_FILLER = re.compile(r"\[\]|\w+=''|\bin (?=dB)")
_ENDS_IN_BRACKETS = re.compile(r"[(\[][^()\[\]]+[)\]]\s*$")
_PER_LENGTH = r"db(?: ?/ ?|[ _]per[ _])[cmk]?m"


@dataclass(frozen=True)
class Meaning:
    """What one heading says."""

    form: Form
    other: Reason | None
    """Why the column is no level, if the heading names another quantity or unit."""
    evidence: Evidence
    """Whether the heading names a level (`a_snr`), only a unit of one (`a (dB)`), or neither."""
    client: str
    """What is left of the heading without the words that were understood."""
    parameter: str | None
    from_port: str | None
    """The port that transmits, if the heading names its ports as HFSS does."""
    kind: LevelKind | None
    in_db: bool
    in_radians: bool
    is_mean: bool


def meanings_of(columns: Sequence[Column]) -> dict[Column, Meaning]:
    """What each heading says, given the headings beside it."""
    # Beside s9 or s10, s11 is one more client. Beside a mean, max is a statistic and not a name.
    numbered = any(re.match(r"s(\d|0\d|\d0)(_db.*|_snr|$)", column.name) for column in columns)
    has_mean = any(_find(_MEAN, column.heading[:_LONGEST]) for column in columns)
    return {column: _meaning(column, numbered, has_mean) for column in columns}


def meaning_of(text: str) -> Meaning:
    """What a text says, taken as a heading by itself."""
    return _meaning(Column.of(0, text), False, False)


@lru_cache(1024)  # a folder's files repeat their headings
def _meaning(column: Column, numbered: bool, has_mean: bool) -> Meaning:
    text = _plain(f"{column.name}_{column.unit or ''}" if column.renamed else column.heading)
    is_snr, in_db = bool(_find("snr", text)), bool(_find(_DECIBELS, text))
    form = _form(text, is_snr, in_db)
    ports = None if is_snr or numbered else _find(_PARAMETER, text)
    says_level = bool(ports or form != "level" or _find(_LEVEL_WORDS, text))
    kind: LevelKind | None = None
    if _find("dbm", text):
        kind = "dbm"
    elif is_snr:
        kind = "snr"
    elif says_level:
        kind = "relative"
    evidence: Evidence = "quantity" if is_snr or says_level else "unit" if in_db else "none"
    named_ports = _NAMED_PORTS.search(column.heading[:_LONGEST])
    is_mean = bool(_find(_MEAN, text))

    understood = [_DECIBELS, _LEVEL_WORDS, _MEAN, "snr", r"tr(?:c|ace)\d+"]
    if ports:
        understood.append(_PARAMETER)
    if form != "level":
        understood += [_FORMS[form], _FORMS["magnitude"]]
    is_bare = evidence == "none" and not is_mean
    return Meaning(
        form="level" if form == "magnitude" and in_db else form,
        other=_other_quantity(column, text, evidence, has_mean),
        evidence=evidence,
        client=column.heading if is_bare else _without("|".join(understood), text),
        parameter=f"S{ports[1]}{ports[2]}" if ports else None,
        from_port=named_ports[2] if named_ports else None,
        kind=kind,
        in_db=in_db,
        in_radians=bool(_find(r"rad\w*", text)),
        is_mean=is_mean,
    )


def _plain(heading: str) -> str:
    """The heading with its words set apart, and any S-parameter written as in S21."""
    text = spelled_out(heading[:_LONGEST])
    for pattern in (_NAMED_PORTS, _PORTS_WITH_MODES):
        text = pattern.sub(lambda ports: _parameter_between(ports[1], ports[2]), text)
    text = _COMSOL_PARAMETER.sub(lambda found: f"S{found[2]}{found[1].replace(',', '')}", text)
    text = _JOINS.sub("_", _NEGATED.sub("loss ", _FILLER.sub("", text)))
    # dB(S21) and mag(horn S21) are functions of the parameter.
    text = re.sub(r"^(\w+)\((.*S\d\d)\)", r"\2 \1", text)
    return text.replace("|", " ").strip(" -")


def _parameter_between(to_port: str, from_port: str) -> str:
    """Ports that differ only in a digit are numbered by it. Any other port names its receiver."""
    differing = [(a, b) for a, b in zip(to_port, from_port, strict=False) if a != b]
    if to_port == from_port:
        number = re.search(r"[1-9]", to_port)
        return f"S{number[0] * 2}" if number else "S11"
    if len(to_port) == len(from_port) and len(differing) == 1 and "".join(*differing).isdigit():
        return "S" + "".join(*differing)
    return f"{to_port} {DEFAULT_PARAMETER}"


def _form(text: str, is_snr: bool, in_db: bool) -> Form:
    if is_snr and not _find(rf"{_LOSS}|phase|lin|linear", text):
        return "level"  # short words such as "re" and "il" may be clients
    if text.lower() == "lin":
        return "level"  # alone, it is a name
    for form, words in _FORMS.items():
        if _find(words, text) and not (in_db and form in ("linear", "real", "imaginary")):
            return form
    return "level"


def _other_quantity(column: Column, text: str, evidence: Evidence, has_mean: bool) -> Reason | None:
    for reason, words in _OTHER_QUANTITIES.items():
        # An SNR is never a noise or a temperature, whatever its client is called.
        if _find(words, text) and (reason == "statistic" or not _find("snr", text)):
            return reason
    if has_mean and _find(_BESIDE_A_MEAN, text):
        return "statistic"
    if _find(_PER_LENGTH, text):
        return "other_unit"
    if evidence == "none" and (column.unit or _ENDS_IN_BRACKETS.search(text)):
        return "other_unit"
    if column.unit and column.unit not in DECIBELS and not _find(f"snr|{_DECIBELS}", text):
        return "other_unit"
    return None


def _find(words: str, text: str) -> re.Match[str] | None:
    """Search for any of the alternatives in `words`, as a whole word."""
    return re.search(rf"(?<![^\W_])(?:{words})(?![^\W_])", text, re.IGNORECASE)


def _without(words: str, heading: str) -> str:
    """The name in a heading such as a_snr_db, "SNR a (dB)" or "a [dBm]"."""
    tag, gap = rf"(?:[(\[] ?)?(?:{words}|(?<=\()u)(?![^\W_])[)\]]?", r"[\s_:/.-]"
    last = re.compile(rf"(?:^|{gap}+|(?=[(\[])){tag}{gap}*$", re.IGNORECASE)
    first = re.compile(rf"^\s*{tag}{gap}*", re.IGNORECASE)
    for end in (last, first):
        while (shorter := end.sub("", heading, 1)) != heading:
            heading = shorter
    return heading.strip()
