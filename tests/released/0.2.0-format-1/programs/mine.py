from pinchlab import Policy


class HighestLoss(Policy):
    """Trains the clients that the model fits worst, and visits them from left to right."""

    def __init__(self, clients=3):
        self.clients = clients

    def select(self, now):
        loss = now.latest("loss")
        heard = [name for name in now.clients if name in now.snr_db(now.x_m)]
        worst_first = sorted(heard, key=lambda name: -loss.get(name, float("inf")))
        return worst_first[: self.clients]

    def place(self, now, clients):
        places = [x_m / 2 for x_m in range(1, 20)]
        best_m = {name: max(places, key=lambda x_m: now.snr_db(x_m)[name]) for name in clients}
        return sorted(best_m.items(), key=lambda turn: turn[1])
