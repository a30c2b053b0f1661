"""The result of one check made by `pinchlab doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """What one check found about a subject, and the remedy if it is a fault."""

    subject: str
    level: Literal["ok", "warning", "error"]
    message: str
    remedy: str = ""
