from pinchlab import Aggregate, Strategy


class FedAsync(Strategy):
    synchronous = False

    def __init__(self, setup):
        self.mix = setup.settings.options.get("mix", 0.3)

    def add(self, update):
        self.update = update

    def aggregate(self, model):
        share = self.mix / (1 + self.update.staleness) ** 0.5
        mixed = (1 - share) * model + share * self.update.weights
        return Aggregate(mixed, [self.update.client], [share])

    def state(self):
        return {}

    def restore(self, state):
        pass
