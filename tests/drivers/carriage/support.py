import os
import select
import threading
import time
import tty
from contextlib import contextmanager
from pathlib import Path

TRANSCRIPTS = sorted((Path(__file__).parent / "transcripts").glob("*.txt"))


def read_transcript(path):
    """(mark, seconds, bytes) for each line of a recording, or of a serial log."""
    rows = (line.split(" ", 2) for line in path.read_text().splitlines())
    return [
        (mark, int(ms) / 1000, text.encode().decode("unicode_escape").encode("latin-1"))
        for mark, ms, text in rows
    ]


def traffic(path, mark):
    return b"".join(data for kind, _, data in read_transcript(path) if kind == mark)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def scripted_device(answer):
    """A pty whose far end replies `answer(bytes)`. Gives its port, and all that it was sent."""
    master, slave = os.openpty()
    tty.setraw(slave)
    heard, done = bytearray(), threading.Event()

    def serve():
        while not done.is_set():
            if select.select([master], [], [], 0.02)[0]:
                data = os.read(master, 4096)
                heard.extend(data)
                os.write(master, answer(data))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(slave), heard
    finally:
        done.set()
        thread.join()
        os.close(master)
        os.close(slave)
