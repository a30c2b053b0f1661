"""The two ways to use `pinchlab console`: a live screen on a terminal, or lines on a pipe."""

import re
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Event

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from pinchlab._errors import InputError, Interrupted, PinchlabError, check_cancel
from pinchlab.controller.cli.console.rig_console import ClientLevel, RigConsole
from pinchlab.controller.cli.keyboard import MAX_LINE, lines, typed
from pinchlab.controller.cli.output import stdout

_READ_EVERY_S = 0.25
_STEPS_MM = (0.1, 0.5, 1, 5, 10, 50)
_BAR_DB = (-20, 40)
_BARE_BAR_DB = (-90, -20)
_QUIT = ("quit", "exit", "q")
_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_UP, _DOWN, _RIGHT, _LEFT = "A", "B", "C", "D"
"""The last letter of the escape sequence that each arrow key sends."""
_ESCAPE = "\x1b"
_CTRL_D = "\x04"
_BACKSPACES = ("\x7f", "\b")


def run_lines(rig_console: RigConsole, cancel: Event) -> None:
    """Run the commands on standard input, one a line.

    The first error ends the script, since the lines after it expect the rig in another state.
    """
    for number, line in enumerate(lines(cancel), 1):
        check_cancel(cancel)
        command = line.removeprefix("\ufeff").partition("#")[0].strip()
        if command.lower() in _QUIT:
            return
        try:
            if command:
                stdout.print(rig_console.result_of(rig_console.start(command)))
        except InputError as error:
            raise InputError(f"line {number}: {error}") from error


class ConsoleScreen:
    """The live screen: a prompt, the last reply, and a bar for each client's level."""

    def __init__(self, rig_console: RigConsole) -> None:
        self._console = rig_console
        self._line = ""
        self._step = _STEPS_MM.index(1)
        self._command: Future[str] | None = None
        self._waiting: deque[str] = deque()
        self._replies = [Text("Type `help` for the commands.")]
        self._reading: dict[str, Future[dict[str, ClientLevel]]] = {}
        self._read_at = 0.0
        self._levels: dict[str, ClientLevel] = {}
        self._trouble: dict[str, str] = {}

    def run(self, cancel: Event) -> None:
        """Handle keys and redraw the screen until the user quits."""
        with _keys_at_once(), Live(console=stdout, auto_refresh=False, screen=True) as live:
            for text in typed(cancel):
                self._collect_reply()
                for key in _KEY.findall(text):
                    self._press(key)
                if self._waiting and not self._command:
                    line = self._waiting.popleft()
                    if line.lower() in _QUIT:
                        return
                    self._replies = [Text(f"> {line}", "dim")]
                    self._command = self._console.start(line)
                self._collect_levels()
                live.update(self._picture(), refresh=True)

    def _press(self, key: str) -> None:
        """Handle one key. Typed lines queue up, but arrows do not, so a jog ends with its key."""
        arrow = key[-1] if len(key) > 1 else ""
        if key == _ESCAPE or (key == " " and not self._line):
            self._waiting.clear()
            self._console.stop()
        elif arrow == _UP:
            self._step = min(self._step + 1, len(_STEPS_MM) - 1)
        elif arrow == _DOWN:
            self._step = max(self._step - 1, 0)
        elif arrow in (_RIGHT, _LEFT) and not (self._command or self._waiting):
            sign = "-" if arrow == _LEFT else ""
            self._waiting.append(f"jog {sign}{_STEPS_MM[self._step]:g} mm")
        elif key in ("\r", "\n") and self._line:
            self._waiting.append(self._line.strip())
            self._line = ""
        elif key == _CTRL_D:
            self._waiting.append("quit")
        elif key in _BACKSPACES:
            self._line = self._line[:-1]
        elif key.isprintable():
            self._line = (self._line + key)[:MAX_LINE]

    def _collect_reply(self) -> None:
        if self._command and self._command.done():
            try:
                self._replies.append(Text(self._command.result()))
            except PinchlabError as error:
                self._waiting.clear()
                stopped = isinstance(error, Interrupted)
                self._replies.append(Text("stopped" if stopped else str(error), "red"))
            self._command = None

    def _collect_levels(self) -> None:
        for radio in [radio for radio, reading in self._reading.items() if reading.done()]:
            try:
                self._levels |= self._reading.pop(radio).result()
                self._trouble.pop(radio, None)
            except PinchlabError as error:
                self._trouble[radio] = str(error)
        if time.monotonic() - self._read_at >= _READ_EVERY_S:
            self._read_at = time.monotonic()
            for radio, reader in self._console.readers.items():
                if radio not in self._reading:
                    self._reading[radio] = reader.read()

    def _picture(self) -> Group:
        """Lay out the screen. The prompt is first, so that many clients cannot push it off."""
        if self._command:
            head = Text("working; Space or Esc stops the carriage", "bold yellow")
        else:
            keys = f"   ←/→ jog {_STEPS_MM[self._step]:g} mm   ↑/↓ step   Ctrl-C stop and quit"
            head = Text.assemble((self._console.position_text, "bold"), (keys, "dim"))
        tables: dict[str, Table] = {}
        for client, (radio, scale) in self._console.shown.items():
            level = None if radio in self._trouble else self._levels.get(client)
            table = tables.setdefault(scale, Table.grid(padding=(0, 2)))
            table.add_row(Text(client), Text(radio, "dim"), *_cells(level))
        return Group(
            head,
            Text(f"> {self._line}▏"),
            *self._replies,
            Text(),
            *(Text(trouble, "red") for trouble in self._trouble.values()),
            *(Group(Text(scale, "bold"), table) for scale, table in tables.items()),
        )


def _cells(level: ClientLevel | None) -> tuple[Text, Text]:
    """Return a level as a figure and as a bar, at half a character for each dB."""
    if level is None:
        return Text("      -"), Text()
    bound = "<" if level.status == "no_signal" else " "
    unit = " dB" if level.is_snr else ""
    figure = Text(f"{bound}{level.snr_db:6.1f}{unit}")
    if level.status != "ok":
        return figure, Text(level.status.replace("_", " "), "red")
    low, high = _BAR_DB if level.is_snr else _BARE_BAR_DB
    halves = round(min(max(level.snr_db, low), high) - low)
    return figure, Text("█" * (halves // 2) + "▌" * (halves % 2), "green")


@contextmanager
def _keys_at_once() -> Iterator[None]:
    """Have the terminal hand over each key as it is pressed, without waiting for Enter."""
    import termios
    import tty

    saved = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSAFLUSH, saved)
