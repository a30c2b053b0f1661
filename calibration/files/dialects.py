"""Analysers that state their columns somewhere other than in one header line."""

import re

_TOP_LINES = 200
_STARTS_WITH_NUMBER = re.compile(r'\s*"?[-+]?[.\d]')


def with_plain_header(lines: list[str]) -> list[str]:
    """Return the lines with one of them rewritten as a full header. No line changes its number."""
    top = "".join(lines[:_TOP_LINES])
    for number, line in enumerate(lines[:_TOP_LINES]):
        if header := _fieldfox(line, top) or _anritsu(line, top):
            return [*lines[:number], header + "\n", *lines[number + 1 :]]
        following = lines[number + 1] if number + 1 < len(lines) else ""
        if _STARTS_WITH_NUMBER.match(following) and (headings := _spectrum_headings(line, top)):
            separator = next((mark for mark in ";\t" if mark in following), ",")
            # The settings above hold words such as Frequency, and must not pass for the header.
            return [*["\n"] * number, separator.join(headings) + "\n", *lines[number + 1 :]]
    return lines


def _spectrum_headings(line: str, top: str) -> list[str] | None:
    """The headings of a spectrum analyser's trace, if `line` is the last before its numbers."""
    if re.match(r"NumberPoints\b|XStop\b", line):  # Tektronix
        unit = re.search(r"^Trace ?\d[^,;\t\n]*[,;\t]{2}(\w+)", top, re.MULTILINE)
        return [f"Level ({unit[1]})", "Frequency (Hz)"] if unit else None
    if re.match(r"Values[,;\t]\d|DATA\W*$", line):  # Rohde & Schwarz, and Keysight's X-Series
        units = dict(re.findall(r"^([xy])(?:-unit| axis units?)[,;\t](\w+)", top.lower(), re.M))
        if len(units) == 2:
            return [f"Frequency ({units['x']})", f"Level ({units['y']})"]
    return None


def _comment(key: str, top: str) -> str | None:
    match = re.search(rf'^"?! ?{key}(.*)', top, re.MULTILINE)
    return match[1].replace('"', "").strip(" ,;\t") if match else None


def _fieldfox(line: str, top: str) -> str | None:
    """Keysight's FieldFox names its columns and their units in comments above BEGIN."""
    if not re.match(r'"?BEGIN\b', line) or not (names := _comment("DATA (?!UNIT)", top)):
        return None
    separator = ";" if ";" in names else "\t" if "\t" in names else ","
    first, *traces = names.split(separator)
    units = (_comment("DATA UNIT ", top) or "").split(separator)
    units += [units[0] if len(units) == 1 else ""] * len(traces)
    hertz = (_comment("FREQ UNIT ", top) or "").split(separator)[0]
    pairs = zip([first, *traces], [hertz, *units], strict=False)
    return separator.join(f"{name} ({unit})" if unit else name for name, unit in pairs)


def _anritsu(line: str, top: str) -> str | None:
    """Anritsu's VNAs number their traces, and list each one's parameter in a comment."""
    if not re.search(r"\bFREQ1\.", line := line.upper()) or not (
        listed := _comment("PARAMETER:", top)
    ):
        return None
    names = {str(n): name for n, name in enumerate(re.findall(r"[^,;\s]+", listed), 1)}
    if set(re.findall(r"FREQ(\d+)", line)) != set(names):
        return None
    trace = r"\b(?!FREQ)[A-Z]+(\d+)\b"
    return re.sub(trace, lambda match: f"{names.get(match[1], '')} {match[0]}", line.rstrip("\n"))
