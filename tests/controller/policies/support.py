import textwrap

import numpy as np
from safetensors.numpy import load_file

from pinchlab import load_run

NARROW = {"rig.link.access": "shared", "rig.physics.bandwidth_hz": 85e3, "rig.physics.clients": 6}
FOLLOW = NARROW | {"placement": "follow", "rig.carriage.speed_m_per_s": 0.5}


def own(experiment, body, **options):
    """The changes that name a policy with this class body."""
    head = "import numpy as np\nfrom pinchlab import Policy, Turn\nclass Mine(Policy):\n"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    (experiment.parent / "mine.py").write_text(head + body)
    return {"policy": {"name": "mine.py:Mine", "options": options}}


def by_step(run):
    steps = {}
    for arrival in run.table("arrival"):
        steps.setdefault(arrival["step"], []).append(arrival)
    return list(steps.values())


def warnings(folder):
    return [warning["message"] for warning in load_run(folder).table("warning")]


def assert_same_model(run, other):
    """But for rounding, since a round's updates are summed as they arrive."""
    own, others = (load_file(each.folder / "model.safetensors") for each in (run, other))
    for name, tensor in own.items():
        np.testing.assert_allclose(tensor, others[name], atol=1e-5)
