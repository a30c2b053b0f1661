"""Your own training loop: FedProx, which holds each client near the model that it was sent.

Li et al., "Federated Optimization in Heterogeneous Networks", MLSys 2020.
"""


def train(model, batches, optimizer, loss, mu):
    """`mu` comes from `local.options`. At 0 this is the built-in loop."""
    sent = [parameter.detach().clone() for parameter in model.parameters()]
    for inputs, targets in batches:
        pairs = zip(model.parameters(), sent, strict=True)
        drift = sum((now - then).square().sum() for now, then in pairs)
        optimizer.zero_grad()
        (loss(model(inputs), targets) + mu / 2 * drift).backward()
        optimizer.step()
