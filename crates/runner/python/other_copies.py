"""Lists the files that a launch would open if it ran the project's code from outside its side.

bench watches these files to detect a Python that has bypassed its import hook. This script runs in
the side's environment, where `sitecustomize` is that hook. Its arguments are the working folder
and the words of the benchmark's command.
"""

import glob
import os
import re
import sys
from collections.abc import Iterator

import sitecustomize as side

MAX_SCRIPT_BYTES = 1 << 20


def read_small(path: str) -> str:
    is_small = os.path.isfile(path) and os.path.getsize(path) < MAX_SCRIPT_BYTES
    return side.read(path) if is_small else ""


def site_folders(folder: str, words: list[str]) -> set[str]:
    """Returns the site folders of this Python and of any environment that the command may use."""
    parts = [part for word in words for part in word.split()]
    text = "\n".join(words + [read_small(os.path.join(folder, part)) for part in parts])
    named = re.findall(r"""([^\s"'=:]+)["']?/bin\b""", text)
    prefixes = [glob.escape(os.path.join(folder, os.path.expandvars(it))) for it in named]
    if side.CHECKOUT:
        prefixes += [f"{glob.escape(side.CHECKOUT)}/{name}" for name in ["*", ".*"]]
    condas = re.findall(r"([^\s\"']+)/etc/profile", text) + [os.environ.get("CONDA_EXE", "/bin")]
    for conda in (os.path.expandvars(it).split("/bin")[0] for it in condas):
        prefixes += [f"{glob.escape(conda)}/envs/*"] if conda else []
    found = [it for prefix in prefixes for it in glob.glob(f"{prefix}/lib/*/*-packages")]
    return {*filter(side.is_installed, sys.path), *found}


def entry_files(project: side.Project, sites: set[str]) -> Iterator[str]:
    """Yields the file that an import opens first, for each copy of a project package or module."""
    for source in {*project.sources, side.TREE, os.path.join(side.TREE, "src")}:
        for entry in side.listing(source):
            entry_file = entry if entry.endswith(".py") else f"{entry}/__init__.py"
            local = os.path.join(source, entry_file)
            if not os.path.isfile(local) or not side.is_under(os.path.realpath(local), side.TREE):
                continue
            if side.CHECKOUT:
                yield side.CHECKOUT + local[len(side.TREE) :]
            name = os.path.splitext(entry)[0]
            found = side.find_unhooked(name, None) if name.isidentifier() else None
            origins = [os.path.join(folder, entry_file) for folder in sites]
            for origin in origins + ([found.origin] if found and found.origin else []):
                is_standard = side.is_standard(origin)
                if os.path.isfile(origin) and not is_standard and project.owns(name, origin):
                    yield origin


def outdated_commands(project: side.Project, folder: str) -> Iterator[str]:
    """Yields the project's installed commands, unless this side declares the same entry point."""
    declared = "".join(side.read(it, file) for it in project.roots for file in side.PROJECT_FILES)
    for file in project.installed_files(folder):
        if "/bin/" in file and file.startswith(".."):
            path = os.path.normpath(os.path.join(folder, file))
            call = re.search(r"from (\S+) import (\w+)\n(.*\n)+\s*sys\.exit\(\2", read_small(path))
            if not call or f"{call[1]}:{call[2]}" not in declared:
                yield path


def files_to_watch(folder: str, words: list[str]) -> Iterator[str]:
    project = side.Project()
    sites = site_folders(folder, words)
    for site in sites:
        yield from outdated_commands(project, site)
    for entry_file in set(entry_files(project, sites)):
        parent, name = os.path.split(entry_file)
        # Skip a script outside any package: it may be a benchmark that is run by its full path.
        if name == "__init__.py" or side.is_installed(entry_file):
            yield entry_file
        yield from glob.glob(glob.escape(f"{parent}/__pycache__/{name[:-3]}") + ".*.pyc")


for file in files_to_watch(sys.argv[1], sys.argv[2:]):
    if not side.is_under(os.path.realpath(file), side.SIDE):
        print(file)
