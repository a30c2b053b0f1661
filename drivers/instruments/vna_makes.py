"""The SCPI commands that differ between makes of network analyser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pinchlab.drivers.instruments.connection import Connection


@dataclass(frozen=True)
class Make:
    """One make's commands, in which `{channel}` and `{trace}` are still to be filled in."""

    active_channel: str | None
    """The query for the active channel's number, if the make has channels."""
    requires: tuple[tuple[str, str, str], ...]
    """What only the user may set: a query, the answer needed, and the message for any other."""
    holds: Mapping[str, str]
    """The settings that make it send text, and sweep only when told to."""
    sweep_type: str | None
    """The setting that chooses a linear, CW, segmented or other sweep, if there is one."""
    averages_sweeps_if: Mapping[str, str]
    """The queries and answers which together say that a trace is the mean of several sweeps."""
    sweeps_per_trigger: str | None
    """The setting for the number of sweeps that a trigger starts. Without one, it starts one."""
    trigger: str
    trace_name: Callable[[str, int, str], str]
    """Names a trace, given its channel, its number and its S-parameter."""
    define_traces: Callable[[Connection, str, Mapping[str, str]], None]
    """Sets up the traces on a channel, given each S-parameter's trace name."""
    select: str
    data: str


def _numbered(channel: str, number: int, parameter: str) -> str:
    return str(number)


def _named(channel: str, number: int, parameter: str) -> str:
    # Names must differ across the channels too.
    return f"pinchlab{channel}_{parameter}"


def _listed(connection: Connection, query: str) -> list[str]:
    return connection.ask(query).strip("'\"").split(",")


def _missing(catalogue: list[str], traces: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the parameters and names that a list of name, parameter, name, ... lacks."""
    present = set(zip(catalogue[1::2], catalogue[::2], strict=False))
    return [trace for trace in traces.items() if trace not in present]


def _define_on_fieldfox(connection: Connection, channel: str, traces: Mapping[str, str]) -> None:
    if int(connection.ask("CALC:PAR:COUN?")) < len(traces):
        connection.write(f"CALC:PAR:COUN {len(traces)}")
    for parameter, number in traces.items():
        connection.write(f"CALC:PAR{number}:DEF {parameter}")


def _define_on_pna(connection: Connection, channel: str, traces: Mapping[str, str]) -> None:
    for parameter, name in _missing(_listed(connection, f"CALC{channel}:PAR:CAT:EXT?"), traces):
        connection.write(f"CALC{channel}:PAR:EXT '{name}',{parameter}")
        shown = [int(each) for each in _listed(connection, "DISP:WIND:CAT?") if each != "EMPTY"]
        connection.write(f"DISP:WIND:TRAC{max(shown, default=0) + 1}:FEED '{name}'")


def _define_on_rohde(connection: Connection, channel: str, traces: Mapping[str, str]) -> None:
    for parameter, name in _missing(_listed(connection, f"CALC{channel}:PAR:CAT?"), traces):
        connection.write(f"CALC{channel}:PAR:SDEF '{name}','{parameter}'")
        connection.write(f"DISP:TRAC:EFE '{name}'")


_SOURCE_IS_ON = "OUTP?", "1", "its RF output is off; turn it on"

_FIELDFOX = Make(
    active_channel=None,
    requires=(("INST?", "NA", "it is not in its network analyser mode; choose NA under Mode"),),
    holds={"FORM": "ASC,0", "INIT:CONT": "0"},
    sweep_type=None,
    averages_sweeps_if={"SENS:AVER:MODE?": "SWE"},
    sweeps_per_trigger=None,
    trigger="INIT",
    trace_name=_numbered,
    define_traces=_define_on_fieldfox,
    select="CALC:PAR{trace}:SEL",
    data="CALC:DATA:SDATA?",
)
_PNA = Make(
    active_channel="SYST:ACT:CHAN?",
    requires=(_SOURCE_IS_ON,),
    holds={"FORM": "ASC,0", "SENS{channel}:SWE:MODE": "HOLD", "TRIG:SOUR": "IMM"},
    sweep_type="SENS{channel}:SWE:TYPE",
    averages_sweeps_if={"SENS{channel}:AVER:STATE?": "1", "SENS{channel}:AVER:MODE?": "SWE"},
    sweeps_per_trigger="SENS{channel}:SWE:GRO:COUN",
    trigger="SENS{channel}:SWE:MODE GRO",
    trace_name=_named,
    define_traces=_define_on_pna,
    select="CALC{channel}:PAR:SEL '{trace}'",
    data="CALC{channel}:DATA? SDATA",
)
_ROHDE = Make(
    active_channel="INST:NSEL?",
    requires=(_SOURCE_IS_ON,),
    holds={"FORM": "ASC,0", "INIT{channel}:CONT": "0", "TRIG{channel}:SOUR": "IMM"},
    sweep_type="SENS{channel}:SWE:TYPE",
    averages_sweeps_if={"SENS{channel}:AVER:STATE?": "1"},
    sweeps_per_trigger="SENS{channel}:SWE:COUN",
    trigger="INIT{channel}:IMM",
    trace_name=_named,
    define_traces=_define_on_rohde,
    select="CALC{channel}:PAR:SEL '{trace}'",
    data="CALC{channel}:DATA? SDATA",
)
MAKES: Mapping[str, Make] = {"fieldfox": _FIELDFOX, "pna": _PNA, "zna": _ROHDE, "zva": _ROHDE}
