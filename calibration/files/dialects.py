"""Analysers that spread a table's headings over several lines."""

import re

_TOP_LINES = 200


def with_plain_header(lines: list[str]) -> list[str]:
    """The same lines, with one whose headings say all. No line changes its number."""
    top = "".join(lines[:_TOP_LINES])
    for number, line in enumerate(lines[:_TOP_LINES]):
        if header := _fieldfox(line, top) or _anritsu(line, top) or _ena(line):
            return [*lines[:number], header + "\n", *lines[number + 1 :]]
    return lines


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


def _ena(line: str) -> str | None:
    """Keysight's ENA gives two columns one heading, so that neither could be chosen."""
    twice = re.fullmatch(r"(Frequency(\W+Formatted Data))\2\s*", line)
    return f"{twice[1]}{twice[2]} 2" if twice else None
