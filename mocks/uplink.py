"""The mock uplink: a TCP relay for each client, which holds its bytes to the link's true rate."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
Rate = Callable[[], float]
"""Bits a second, as of now."""

_CHUNK_BYTES = 2**16
_SLICE_S = 0.1
"""How often a long upload looks at its rate again."""
_AHEAD_S = 0.1
"""How far ahead air time is booked, so that a late wake-up leaves no gap on the link."""


class _Link:
    def __init__(self, rate_bps: Rate, overhead_s: float, server: tuple[str, int]) -> None:
        self._rate_bps = rate_bps
        self._overhead_s = overhead_s
        self._server = server
        self._free_at = 0.0

    async def relay(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.closing(client), contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, server = await asyncio.open_connection(*self._server, limit=_CHUNK_BYTES)
            ways = [
                asyncio.create_task(self._send_paced(from_client, server)),
                asyncio.create_task(_send_freely(from_server, client)),
            ]
            try:
                await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            finally:
                server.close()
                for task in ways:
                    task.cancel()
                await asyncio.gather(*ways, return_exceptions=True)

    async def _send_paced(self, reader: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
        """Each slice is delivered at an absolute deadline, so lateness never adds up.

        The overhead delays every byte alike and takes no air time. So an upload pays it once,
        however the sender's writes are split or spaced.
        """
        loop = asyncio.get_running_loop()
        in_flight: deque[bytes] = deque()

        def deliver() -> None:
            piece = in_flight.popleft()
            if not server.is_closing():
                server.write(piece)

        while chunk := await reader.read(_CHUNK_BYTES):
            self._free_at = max(self._free_at, loop.time())
            sent = 0.0
            while sent < len(chunk):
                bytes_per_s = self._rate_bps() / 8
                reach = min(len(chunk), sent + _SLICE_S * bytes_per_s)
                self._free_at += (reach - sent) / bytes_per_s
                in_flight.append(chunk[int(sent) : int(reach)])
                loop.call_at(self._free_at + self._overhead_s, deliver)
                sent = reach
                await asyncio.sleep(self._free_at - _AHEAD_S - loop.time())
            await server.drain()
        while in_flight:
            await asyncio.sleep(self._free_at + self._overhead_s - loop.time())


async def _send_freely(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(_CHUNK_BYTES):
        writer.write(chunk)
        await writer.drain()


class Uplink:
    """Relays from loopback ports to one server, on a thread of their own."""

    def __init__(self, server: tuple[str, int], rates: Mapping[str, Rate], overhead_s: float):
        self.addresses: dict[str, str] = {}
        self._listeners: list[asyncio.Server] = []
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="mock-uplink", daemon=True)
        self._thread.start()
        try:
            for client, rate_bps in rates.items():
                self.addresses[client] = self._do(self._listen(_Link(rate_bps, overhead_s, server)))
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._do(self._hang_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, link: _Link) -> str:
        listener = await asyncio.start_server(link.relay, "127.0.0.1", 0, limit=_CHUNK_BYTES)
        self._listeners.append(listener)
        return f"tcp://127.0.0.1:{listener.sockets[0].getsockname()[1]}"

    async def _hang_up(self) -> None:
        for listener in self._listeners:
            listener.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
