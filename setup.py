"""Lists the packages to build. Everything else about the build is in pyproject.toml.

Each source folder is installed under `pinchlab.`, which setuptools' own search cannot express.
The links in pinchlab/ are not followed, since a clone on Windows does not have them.
"""

from setuptools import find_packages, setup

FOLDERS = ["calibration", "controller", "drivers", "fl_runtime", "mocks"]

packages = ["pinchlab", "pinchlab._warnings"]
package_dir = {"pinchlab": "pinchlab"}
for folder in FOLDERS:
    package_dir[f"pinchlab.{folder}"] = folder
    packages += [f"pinchlab.{name}" for name in find_packages(include=[folder, f"{folder}.*"])]

setup(packages=packages, package_dir=package_dir)
