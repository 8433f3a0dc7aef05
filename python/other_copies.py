"""Lists the files that are opened when the project's code is run from outside this side's tree.

It runs in the side's surroundings, where `sitecustomize` is bench's hook. Its arguments are the
folder and the words of the command.
"""

import glob
import os
import re
import sys
from collections.abc import Iterator

import sitecustomize as side

LARGEST_SCRIPT = 1 << 20


def small_text(path: str) -> str:
    is_small = os.path.isfile(path) and os.path.getsize(path) < LARGEST_SCRIPT
    return side.read(path) if is_small else ""


def site_folders(folder: str, words: list[str]) -> set[str]:
    """Those of this Python, and of each environment that the command may switch to."""
    parts = [part for word in words for part in word.split()]
    text = "\n".join(words + [small_text(os.path.join(folder, part)) for part in parts])
    named = re.findall(r"""([^\s"'=:]+)["']?/bin\b""", text)
    prefixes = [glob.escape(os.path.join(folder, os.path.expandvars(it))) for it in named]
    if side.CHECKOUT:
        prefixes += [f"{glob.escape(side.CHECKOUT)}/{name}" for name in ["*", ".*"]]
    condas = re.findall(r"([^\s\"']+)/etc/profile", text) + [os.environ.get("CONDA_EXE", "/bin")]
    for conda in (os.path.expandvars(it).split("/bin")[0] for it in condas):
        prefixes += [f"{glob.escape(conda)}/envs/*"] if conda else []
    found = [it for prefix in prefixes for it in glob.glob(f"{prefix}/lib/*/*-packages")]
    return {*filter(side.is_installed, sys.path), *found}


def heads(project: side.Project, sites: set[str]) -> Iterator[str]:
    """The first file of each of the project's packages and modules, wherever a copy is."""
    for source in {*project.sources, side.TREE, os.path.join(side.TREE, "src")}:
        for entry in side.listing(source):
            head = entry if entry.endswith(".py") else f"{entry}/__init__.py"
            own = os.path.join(source, head)
            if not os.path.isfile(own) or not side.is_under(os.path.realpath(own), side.TREE):
                continue
            if side.CHECKOUT:
                yield side.CHECKOUT + own[len(side.TREE) :]
            name = os.path.splitext(entry)[0]
            found = side.find_unhooked(name, None) if name.isidentifier() else None
            origins = [os.path.join(folder, head) for folder in sites]
            for origin in origins + ([found.origin] if found and found.origin else []):
                is_standard = side.is_standard(origin)
                if os.path.isfile(origin) and not is_standard and project.owns(name, origin):
                    yield origin


def outdated_commands(project: side.Project, folder: str) -> Iterator[str]:
    """The project's installed commands, but for those that only call what this side's would."""
    declared = "".join(side.read(it, file) for it in project.roots for file in side.PROJECT_FILES)
    for file in project.installed_files(folder):
        if "/bin/" in file and file.startswith(".."):
            path = os.path.normpath(os.path.join(folder, file))
            call = re.search(r"from (\S+) import (\w+)\n(.*\n)+\s*sys\.exit\(\2", small_text(path))
            if not call or f"{call[1]}:{call[2]}" not in declared:
                yield path


def files(folder: str, words: list[str]) -> Iterator[str]:
    project = side.Project()
    sites = site_folders(folder, words)
    for site in sites:
        yield from outdated_commands(project, site)
    for head in set(heads(project, sites)):
        home, name = os.path.split(head)
        # A script outside any package may be a harness, run by its full path.
        if name == "__init__.py" or side.is_installed(head):
            yield head
        yield from glob.glob(glob.escape(f"{home}/__pycache__/{name[:-3]}") + ".*.pyc")


for file in files(sys.argv[1], sys.argv[2:]):
    if not side.is_under(os.path.realpath(file), side.SIDE):
        print(file)
