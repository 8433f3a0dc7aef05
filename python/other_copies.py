"""Lists the files that Python opens when it imports the project from outside this side's tree.

It runs in the side's surroundings, where `sitecustomize` is bench's hook.
"""

import glob
import os
import sys
from collections.abc import Iterator

import sitecustomize as side


def heads(project: side.Project) -> Iterator[str]:
    """The first file of each package and module, in the checkout and where it is installed."""
    for source in {*project.sources, side.TREE, os.path.join(side.TREE, "src")}:
        for name in side.listing(source) if side.CHECKOUT else []:
            own = os.path.join(source, name if name.endswith(".py") else f"{name}/__init__.py")
            if os.path.isfile(own) and side.is_under(os.path.realpath(own), side.TREE):
                yield side.CHECKOUT + own[len(side.TREE) :]
    checkout = glob.escape(side.CHECKOUT)
    venvs = [it for name in ["*", ".*"] for it in glob.glob(f"{checkout}/{name}/lib/*/*-packages")]
    for folder in {*filter(side.is_installed, sys.path), *(venvs if side.CHECKOUT else [])}:
        for file in project.installed_files(folder):
            is_head = file.endswith("/__init__.py") and file.count("/") == 1
            if is_head or file.endswith(".py") and "/" not in file and not file.startswith("_"):
                yield os.path.join(folder, file)


for head in set(heads(side.Project())):
    if not side.is_under(os.path.realpath(head), side.SIDE):
        folder, name = os.path.split(head)
        # A script in the checkout may be the harness, run by its full path.
        if name == "__init__.py" or side.is_installed(head):
            print(head)
        for compiled in glob.glob(glob.escape(f"{folder}/__pycache__/{name[:-3]}") + ".*.pyc"):
            print(compiled)
