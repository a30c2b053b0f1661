"""The differences between Grbl 1.1h, grblHAL and FluidNC, as recorded from each."""

from dataclasses import dataclass, replace

MUST_BE_POSITIVE = (24, 25, 100, 110, 112, 120)
"""Settings that the mock refuses to set to 0. The real firmware would hang in a move."""


@dataclass(frozen=True)
class Dialect:
    """One firmware's banner, buffer sizes, factory settings and quirks."""

    banner: str
    build_info: tuple[str, ...]
    planner_blocks: int
    receive_bytes: int
    factory_text: str
    """The factory settings, each with as many decimals as the firmware prints."""
    is_hal: bool = False
    is_fluidnc: bool = False
    unlisted: tuple[int, ...] = ()
    """Settings that `$$` leaves out."""
    has_x_tool_offset: bool = False
    homes_z_first: bool = False

    @property
    def passes_for_grbl(self) -> bool:
        """Whether this is a grblHAL that was built to call itself Grbl."""
        return self.is_hal and not self.banner.startswith("GrblHAL")

    @property
    def keeps_offsets_over_a_reset(self) -> bool:
        return self.is_hal and not self.passes_for_grbl

    @property
    def factory_settings(self) -> dict[int, str]:
        pairs = (pair.split("=") for pair in self.factory_text.split())
        return {int(number): value for number, value in pairs}


GRBL = Dialect(
    banner="Grbl 1.1h ['$' for help]",
    build_info=("[VER:1.1h.20190830:]", "[OPT:V,15,128]"),
    planner_blocks=15,
    receive_bytes=128,
    factory_text="""
        0=10 1=25 2=0 3=0 4=0 5=0 6=0 10=1 11=0.010 12=0.002 13=0 20=0 21=0 22=0 23=0 24=25.000
        25=500.000 26=250 27=1.000 30=1000 31=0 32=0 100=250.000 101=250.000 102=250.000
        110=500.000 111=500.000 112=500.000 120=10.000 121=10.000 122=10.000 130=200.000
        131=200.000 132=200.000
    """,
)

GRBLHAL = Dialect(
    is_hal=True,
    has_x_tool_offset=True,
    banner="GrblHAL 1.1f ['$' or '$HELP' for help]",
    build_info=(
        "[VER:1.1f.20260817:]",
        "[OPT:VNML+,100,1024,3,0]",
        "[AXS:3:XYZ]",
        "[NEWOPT:ENUMS,RT+,TC,SED]",
        "[FIRMWARE:grblHAL]",
        "[SIGNALS:D]",
        "[NVS STORAGE:*EEPROM]",
        "[DRIVER:Simulator]",
        "[DRIVER VERSION:260324]",
    ),
    planner_blocks=100,
    receive_bytes=1023,
    factory_text="""
        0=5.0 1=25 2=0 3=0 4=7 5=0 6=0 9=1 10=511 11=0.010 12=0.002 13=0 14=0 15=0 17=0 18=0
        19=0 20=0 21=0 22=0 23=0 24=25.0 25=500.0 26=250 27=1.000 28=0.100 29=0.0 30=1000.000
        31=0.000 32=0 33=5000.0 34=0.0 35=0.0 36=100.0 37=0 39=1 40=0 41=0 42=2 43=1 44=4 45=3
        46=0 56=5.0 57=100.0 58=-5.0 59=500.0 60=0 61=0 62=0 63=3 64=0 65=0 100=250.00000
        101=250.00000 102=250.00000 110=500.000 111=500.000 112=500.000 120=10.000 121=10.000
        122=10.000 130=200.000 131=200.000 132=200.000 341=0 342=30.0 343=25.0 344=200.0
        345=200.0 346=1 384=0 392=4.0 393=1.0 394=0.0 398=100 481=0 485=0 486=0 539=0.0 673=0.0
        676=15 680=0
    """,
)

GRBLHAL_AS_GRBL = replace(
    GRBLHAL,
    banner="Grbl 1.1f ['$' for help]",
    unlisted=tuple(GRBLHAL.factory_settings.keys() - GRBL.factory_settings.keys()),
)
"""Built with a COMPATIBILITY_LEVEL of 2."""

FLUIDNC = Dialect(
    is_fluidnc=True,
    banner="Grbl 4.0 [FluidNC v4.0.0-e952f33f (linux-capture) '$' for help]",
    build_info=("[VER:4.0 FluidNC v4.0.0-e952f33f (linux-capture) :]", "[OPT:PHS]"),
    planner_blocks=15,
    receive_bytes=128,
    factory_text="""
        13=0 20=0 21=0 22=0 23=0 30=0 32=0 100=80.000 101=80.000 102=80.000 110=1000.000
        111=1000.000 112=1000.000 120=25.000 121=25.000 122=25.000 130=1000.000 131=1000.000
        132=1000.000 10=1 1=255 24=50.000 25=200.000 26=250 27=1.000
    """,
    unlisted=(1, 24, 25, 26, 27),
)

DIALECTS = {
    "grbl": GRBL,
    "grblhal": GRBLHAL,
    "grblhal_as_grbl": GRBLHAL_AS_GRBL,
    "fluidnc": FLUIDNC,
}
