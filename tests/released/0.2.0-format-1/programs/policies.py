"""Two schedulers from the literature, as pinchlab policies.

Best channel first is studied by Amiri, Gündüz, Kulkarni and Poor (arXiv:2001.10402), and round
robin by Yang, Liu, Quek and Poor (arXiv:1908.06287).
"""

from pinchlab import Now, Policy


class BestChannel(Policy):
    """The clients with the highest SNR at the antenna's present place."""

    needs_loss = False

    def __init__(self, clients: int = 4) -> None:
        self.clients = clients

    def select(self, now: Now) -> list[str]:
        snr_db = now.snr_db(now.x_m)
        heard = [name for name in now.clients if name in snr_db]
        return sorted(heard, key=snr_db.__getitem__, reverse=True)[: self.clients]


class RoundRobin(Policy):
    """Each client in its turn. A checkpoint keeps `turn`, as it does any plain attribute."""

    needs_loss = False

    def __init__(self, clients: int = 4) -> None:
        self.clients, self.turn = clients, 0

    def select(self, now: Now) -> list[str]:
        first = self.turn % len(now.clients)
        chosen = [*now.clients[first:], *now.clients[:first]][: self.clients]
        self.turn += len(chosen)
        return chosen
