"""Prints pip constraints that hold each dependency at the oldest version in pyproject.toml."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

# On Linux, an old torch is a download of several gigabytes, mostly CUDA.
_LEFT_AS_INSTALLED = {"torch"}


def oldest(project: dict) -> list[str]:
    """Return `name==floor` for all that users can install, which leaves out the extra `dev`."""
    extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
    pins = []
    for names in (project["dependencies"], *extras):
        for requirement in map(Requirement, names):
            floors = [each.version for each in requirement.specifier if each.operator == ">="]
            if len(floors) != 1:
                raise SystemExit(f"pyproject.toml: {requirement} needs one floor, given with >=")
            if requirement.name not in _LEFT_AS_INSTALLED:
                pins.append(f"{requirement.name}=={floors[0]}")
    return pins


if __name__ == "__main__":
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text()
    print("\n".join(oldest(tomllib.loads(text)["project"])))
