"""An import hook that makes Python load the project from one side's tree.

A side is one of the revisions being compared. If the project is installed or checked out elsewhere,
every side would otherwise import that same copy. bench puts this file in a folder beside the
side's `tree`, and puts that folder on PYTHONPATH so that Python runs the file at start-up.
"""

from __future__ import annotations

import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import NoReturn

HERE = os.path.dirname(os.path.realpath(__file__))
SIDE = os.path.dirname(HERE)
TREE = os.path.join(SIDE, "tree")
INPUTS = os.path.join(os.path.dirname(SIDE), "inputs")
CHECKOUT = os.environ.get("SIDE_CHECKOUT", "")
IS_BUILDING = os.environ.get("SIDE_PHASE") == "build"
PROJECT_FILES = ["pyproject.toml", "setup.py", "setup.cfg"]
NOT_PROJECTS = {"test", "tests", "testdata", "fixtures", "node_modules"}
STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__))


def refuse(problem: str) -> NoReturn:
    """Exits at once, since a program could catch an ImportError and measure a fallback instead."""
    print(f"bench: {problem}", file=sys.stderr, flush=True)
    os._exit(1)


def is_under(path: str, folder: str) -> bool:
    return bool(folder) and (path + os.sep).startswith(folder + os.sep)


def is_installed(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path


def is_standard(path: str) -> bool:
    return is_under(os.path.realpath(path), STANDARD_LIBRARY) and not is_installed(path)


def path_in_tree(path: str) -> str | None:
    """Maps a path in the user's checkout into this side's tree. Returns None for other paths."""
    path = os.path.realpath(path)
    is_other = is_under(path, os.path.dirname(SIDE)) or is_under(path, STANDARD_LIBRARY)
    if is_other or is_installed(path) or not is_under(path, CHECKOUT):
        return None
    return TREE + path[len(CHECKOUT) :]


def read(*path: str) -> str:
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def has_compiled_parts(spec: ModuleSpec | None) -> bool:
    if spec is None:
        return False
    folders = spec.submodule_search_locations or []
    names = (name for folder in folders for _, _, files in os.walk(folder) for name in files)
    return str(spec.origin).endswith(".so") or any(name.endswith(".so") for name in names)


def project_roots(folder: str) -> list[str]:
    """Returns the folders at or below this one that pip could install."""
    names = listing(folder)
    roots = [folder] if set(names) & set(PROJECT_FILES) else []
    if folder == TREE or not {"__init__.py", "pyvenv.cfg"} & set(names):
        for name in names:
            inner = os.path.join(folder, name)
            if name not in NOT_PROJECTS and name[0] != "." and not os.path.islink(inner):
                roots += project_roots(inner)
    return roots


def cached_project_roots() -> list[str]:
    """Returns the tree's project roots. They are cached in a file, except during a build."""
    cache = os.path.join(HERE, "roots")
    *inside, end = read(cache).split("\0")
    if end == "end" and not IS_BUILDING:
        return [TREE + path for path in inside]
    roots = project_roots(TREE)
    if not IS_BUILDING:
        try:
            with open(cache, "w", encoding="utf-8", errors="replace") as file:
                file.write("\0".join([root[len(TREE) :] for root in roots] + ["end"]))
        except OSError:
            pass
    return roots


def modules_in(folder: str) -> set[str]:
    found = (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names)
    return {path[len(folder) :] for path in found if path.endswith(".py")}


class Project:
    """The Python projects in this side's tree, and the modules that they provide."""

    def __init__(self) -> None:
        self.roots = cached_project_roots()
        inner = [
            os.path.join(root, name) for root in self.roots for name in ["src", "python", "lib"]
        ]
        self.sources = [folder for folder in self.roots + inner if os.path.isdir(folder)]
        self.installed: dict[str, set[str]] = {}

    def find(self, name: str) -> ModuleSpec | None:
        parents = name.split(".")[:-1]
        spec = PathFinder.find_spec(name, [os.path.join(it, *parents) for it in self.sources])
        return spec if spec and spec.has_location else None

    def names(self) -> set[str]:
        """Returns the normalised distribution names that the project files declare."""
        names = set()
        for root, file in ((root, file) for root in self.roots for file in PROJECT_FILES):
            text, is_unquoted = read(root, file), file == "setup.cfg"
            for part in text.replace("(", "\n").replace(",", "\n").splitlines():
                key, _, value = (it.strip() for it in part.partition("="))
                if key == "name" and (is_unquoted or value.startswith(('"', "'"))):
                    names.add(normalise_name(value.split("#")[0].strip("\"' \t)")))
                    break
        return names

    def installed_files(self, folder: str) -> set[str]:
        """Returns the files that an installed copy of this project has put in a site folder."""
        if folder not in self.installed:
            names = self.names()
            files: set[str] = set()
            for entry in listing(folder):
                if not entry.endswith((".dist-info", ".egg-info")):
                    continue
                source = read(folder, entry, "direct_url.json")
                is_of_checkout = bool(CHECKOUT) and f'"file://{CHECKOUT}"' in source
                if (
                    is_of_checkout
                    or normalise_name(entry.split("-")[0].replace(".egg", "")) in names
                ):
                    files.update(
                        it.split(",")[0] for it in read(folder, entry, "RECORD").split("\n")
                    )
                    for top in read(folder, entry, "top_level.txt").split():
                        files.update([f"{top}.py", f"{top}/__init__.py"])
            self.installed[folder] = files
        return self.installed[folder]

    def owns(self, name: str, origin: str) -> bool:
        """Whether the module at `origin`, outside this side, is a copy of one of the project's."""
        if not is_installed(origin):
            return self.find(name) is not None
        folder, separator, inside = origin.rpartition("-packages/")
        if self.roots and inside in self.installed_files(folder + separator):
            return True
        # The project's name may be computed at build time, so compare the modules as well.
        # An unrelated package with the same name would mostly contain different ones.
        own = self.find(name)
        if not own or os.path.basename(str(own.origin)) != os.path.basename(origin):
            return False
        if not origin.endswith("/__init__.py"):
            return not self.names()
        other, side = (modules_in(os.path.dirname(str(it))) for it in [origin, own.origin])
        return 2 * len(other & side) > len(other) and (len(other) > 1 or not self.names())


def normalise_name(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def find_unhooked(
    name: str, path: Sequence[str] | None, target: ModuleType | None = None
) -> ModuleSpec | None:
    """Finds a module as Python would without this hook."""
    others = (
        it for it in sys.meta_path if not isinstance(it, OwnCode) and hasattr(it, "find_spec")
    )
    return next(filter(None, (it.find_spec(name, path, target) for it in others)), None)


class OwnCode:
    """An import finder that replaces other copies of the project's modules with this side's.

    `run_the_shadowed_sitecustomize` recognises copies of this hook by the name of this class.
    """

    def __init__(self) -> None:
        self.project = Project()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent = getattr(sys.modules.get(name.rpartition(".")[0]), "__file__", None)
        if name == "pip._internal.commands.install" and IS_BUILDING:
            refuse_a_shared_install()
        # Leave the submodules of a package outside this side to the other finders. Those of a
        # package inside it are checked, because a finder may know of another copy.
        if parent and not is_under(os.path.realpath(parent), SIDE):
            return None
        found = find_unhooked(name, path, target)
        if found is None or found.origin is None or not found.has_location:
            return found
        origin = os.path.realpath(found.origin)
        if is_under(origin, SIDE) or is_under(origin, INPUTS):
            return found
        if is_standard(origin):
            return found
        if parent:
            return self.substitute(found, PathFinder.find_spec(name, path))
        in_tree = path_in_tree(origin)
        if in_tree:
            folder = os.path.dirname(in_tree)
            folder = os.path.dirname(folder) if found.submodule_search_locations else folder
            own = PathFinder.find_spec(name, [folder]) or self.project.find(name)
            # A module in a folder that git does not track is taken for the user's own helper, and
            # is imported from the checkout unless it has compiled parts.
            if own or os.path.isdir(folder) and self.project.roots or has_compiled_parts(found):
                return self.substitute(found, own)
        elif self.project.owns(name, origin):
            return self.substitute(found, self.project.find(name))
        return found

    def substitute(self, other: ModuleSpec, own: ModuleSpec | None) -> ModuleSpec:
        """Returns this side's module to use instead of `other`, or fails if it is unusable."""
        if not IS_BUILDING and has_compiled_parts(other) and not has_compiled_parts(own):
            refuse(
                f"`{other.name}` has compiled parts at {os.path.dirname(str(other.origin))}, and this"
                " side has none of its own; set the recipe's build, such as"
                " `pip install --no-deps --no-build-isolation -e .`"
            )
        if own is None:
            raise ModuleNotFoundError(
                f"bench: `{other.name}` was not found in this side's tree, and {other.origin} is another"
                " revision's; have the recipe's build install the project, or list it in `overlay`",
                name=other.name,
            )
        return own


def refuse_a_shared_install() -> None:
    """Stops a `pip install` that would write to an environment which the sides share."""
    has_destination = any(
        word.startswith(("--target", "--prefix", "--root", "-t")) for word in sys.argv
    )
    if not is_under(os.path.realpath(sys.prefix), SIDE) and not has_destination:
        refuse(
            f"this would install into {sys.prefix}, which both sides share;"
            " in the recipe's build, write plain `pip` or `python -m pip`"
        )


def put_the_side_first() -> None:
    """Redirects `sys.path` from the checkout to this side's tree, and adds the side's venv."""
    for index, entry in enumerate(sys.path):
        own = path_in_tree(entry) if os.path.isabs(entry) else None
        if own and os.path.exists(own):
            sys.path[index] = own
    # A command such as `pytest` starts the user's Python, which does not see the side's venv.
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    packages = os.path.join(SIDE, "venv", "lib", version, "site-packages")
    if os.path.isdir(packages) and not is_under(os.path.realpath(sys.prefix), SIDE):
        before = list(sys.path)
        first = next((at for at, entry in enumerate(before) if is_installed(entry)), len(before))
        sys.path.append(packages)
        for name in listing(packages):
            if name.endswith(".pth") and name != "zzzz-shared.pth":
                site.addpackage(packages, name, None)
        added = [entry for entry in sys.path if entry not in before]
        sys.path[:] = before[:first] + added + before[first:]


def run_the_shadowed_sitecustomize() -> None:
    """Runs the `sitecustomize` that this file hides, unless that is another copy of this hook."""
    rest = [entry for entry in sys.path if os.path.realpath(entry) != HERE]
    spec = PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader and "class OwnCode" not in read(str(spec.origin)):
        module = type(sys)("sitecustomize")
        module.__file__ = spec.origin
        spec.loader.exec_module(module)


def start() -> None:
    arguments = getattr(sys, "argv", [])
    if IS_BUILDING and "--user" in arguments and {"install", "develop"} & set(arguments):
        arguments.remove("--user")
    put_the_side_first()
    sys.meta_path.insert(0, OwnCode())
    run_the_shadowed_sitecustomize()


start()
