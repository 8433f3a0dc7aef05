"""An import hook that makes Python load the project from one side's tree.

A side is one of the revisions being compared. If the project is installed or checked out elsewhere,
every side would otherwise import that same copy. bench puts this file in a folder beside the
side's `tree`, and puts that folder on PYTHONPATH so that Python runs the file at start-up.

Every Python of a build or a launch runs this file, while bench watches what it opens. So the hook
looks at the tree only once an import leads out of the side, and it never opens the code of another
copy. Python 2 must be able to parse the file, which is why the types are in comments.
"""

import os
import site
import sys

IS_SUPPORTED = sys.version_info >= (3, 6)
if IS_SUPPORTED:
    from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence  # noqa: F401
    from types import ModuleType  # noqa: F401
    from typing import Any, NoReturn  # noqa: F401

HERE = os.path.dirname(os.path.realpath(__file__))
SIDE = os.path.dirname(HERE)
TREE = os.path.join(SIDE, "tree")
VENV = os.path.join(SIDE, "venv")
PACKAGES = os.path.join(SIDE, "packages")
INPUTS = os.path.join(os.path.dirname(SIDE), "inputs")
CHECKOUT = os.environ.get("SIDE_CHECKOUT", "")
IS_BUILDING = os.environ.get("SIDE_PHASE") == "build"
PROJECT_FILES = ["pyproject.toml", "setup.py", "setup.cfg"]
NOT_PROJECTS = {"test", "tests", "testdata", "fixtures", "node_modules", "__pycache__"}
STANDARD_LIBRARY = [os.path.dirname(it) for it in [os.__file__, os.path.realpath(os.__file__)]]
# A quick search reads at most this many folders, and this many entries of each.
QUICK_FOLDERS, QUICK_ENTRIES = 100, 200


def refuse(problem):
    # type: (str) -> NoReturn
    """Exits at once, since a program could catch an ImportError and measure a fallback instead."""
    os.write(2, os.fsencode("bench: " + problem + "\n"))
    os._exit(1)


# Files and folders.


def is_under(path, folder):
    # type: (str, str) -> bool
    return bool(folder) and (path + os.sep).startswith(folder + os.sep)


def is_installed(path):
    # type: (str) -> bool
    return "/site-packages" in path or "/dist-packages" in path


def is_standard(path):
    # type: (str) -> bool
    return any(is_under(path, it) for it in STANDARD_LIBRARY) and not is_installed(path)


def is_project(folder):
    # type: (str) -> bool
    return any(os.path.isfile(os.path.join(folder, name)) for name in PROJECT_FILES)


def is_same_folder(one, other):
    # type: (str, str) -> bool
    """Also sees through bind mounts, and through file systems that ignore case."""
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def modified_at(*path):
    # type: (*str) -> float
    try:
        return os.path.getmtime(os.path.join(*path))
    except OSError:
        return 0


def ancestors(path):
    # type: (str) -> Iterator[str]
    """Yields the path and the folders above it, nearest first and without the root."""
    while path != os.path.dirname(path):
        yield path
        path = os.path.dirname(path)


def read(*path):
    # type: (*str) -> str
    try:
        with open(os.path.join(*path), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def listing(folder):
    # type: (str) -> list[str]
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


class Walk:
    """A breadth-first walk that yields each folder with its subfolders' names and its other names.

    As with `os.walk`, the caller may remove subfolders. A quick walk takes a bounded time.
    """

    def __init__(self, tops, is_quick=False):
        # type: (Iterable[str], bool) -> None
        self.folders = list(tops)
        self.is_quick = is_quick
        self.is_complete = True

    def __iter__(self):
        # type: () -> Iterator[tuple[str, list[str], list[str]]]
        for count, folder in enumerate(self.folders):
            if self.is_quick and count == QUICK_FOLDERS:
                self.is_complete = False
                return
            subfolders, files = self.entries(folder)
            yield folder, subfolders, files
            self.folders += [os.path.join(folder, name) for name in sorted(subfolders)]

    def entries(self, folder):
        # type: (str) -> tuple[list[str], list[str]]
        subfolders = []  # type: list[str]
        files = []  # type: list[str]
        try:
            with os.scandir(folder) as entries:
                for count, entry in enumerate(entries):
                    if self.is_quick and count == QUICK_ENTRIES:
                        self.is_complete = False
                        break
                    if entry.name != "__pycache__":
                        is_folder = entry.is_dir(follow_symlinks=False)
                        (subfolders if is_folder else files).append(entry.name)
        except OSError:
            pass
        return subfolders, files


# Other copies of the repository.


def git_folder(root):
    # type: (str) -> str
    """Returns the git folder that all worktrees of the checkout at `root` share."""
    git = os.path.join(root, ".git")
    if os.path.isfile(git):
        git = os.path.normpath(os.path.join(root, read(git).partition("gitdir:")[2].strip()))
        if os.path.basename(os.path.dirname(git)) == "worktrees":
            return os.path.dirname(os.path.dirname(git))
    return git


def is_checkout_or_worktree(folder):
    # type: (str) -> bool
    if is_same_folder(folder, CHECKOUT):
        return True
    is_repository = os.path.exists(os.path.join(folder, ".git"))
    return is_repository and is_same_folder(git_folder(folder), git_folder(CHECKOUT))


def path_in_tree(path):
    # type: (str) -> str | None
    """Maps a path in the user's checkout, or in another worktree, into this side's tree.

    Returns None for other paths. The result may not exist.
    """
    if not CHECKOUT or is_standard(path):
        return None
    path = os.path.realpath(path)
    if is_under(path, os.path.dirname(SIDE)) or is_standard(path) or is_installed(path):
        return None
    # One worktree may lie inside another, so the nearest counts.
    root = next(filter(is_checkout_or_worktree, ancestors(path)), None)
    return TREE + path[len(root) :] if root else None


def folder_in_tree(entry):
    # type: (object) -> str | None
    """Returns this side's version of an entry of a search path, if it has one."""
    is_mappable = isinstance(entry, str) and os.path.isabs(entry) and not is_installed(entry)
    own = path_in_tree(str(entry)) if is_mappable else None
    return own if own and os.path.exists(own) else None


def addresses(root):
    # type: (str) -> set[str]
    """Returns a repository's own path and those of its remotes, without scheme, user or `.git`."""
    git = os.path.realpath(git_folder(root))
    found, section = [git], ""
    for line in read(git, "config").splitlines():
        key, _, value = (it.strip() for it in line.partition("="))
        if key.startswith("["):
            section = key
        elif key == "url" and section.startswith("[remote"):
            is_local = ":" not in value
            found.append(os.path.realpath(os.path.join(root, value)) if is_local else value)
    found = [it.split("://")[-1].split("@")[-1].replace(":", "/").rstrip("/") for it in found]
    return {(it[:-4] if it.endswith(".git") else it).rstrip("/") for it in found}


def find_from_clone(name, origin):
    # type: (str, str) -> ModuleSpec | None
    """Returns this side's version of a module that lies in a separate clone or an unpacked copy.

    The side must have the module in the same place, and the two trees must both be Python projects
    or share a remote.
    """
    for root in ancestors(os.path.dirname(origin)):
        own = TREE + origin[len(root) :]
        if not os.path.isfile(own):
            continue
        inner = [it[len(TREE) :] for it in folders_in_tree_above(os.path.dirname(own))]
        if any(is_project(root + it) and is_project(TREE + it) for it in inner):
            return module_at(name, own)
        is_repository = bool(CHECKOUT) and os.path.exists(os.path.join(root, ".git"))
        if is_repository and addresses(root) & addresses(CHECKOUT):
            return module_at(name, own)
    return None


def folders_in_tree_above(path):
    # type: (str) -> list[str]
    return [it for it in ancestors(path) if is_under(it, TREE)]


# Modules.


def module_at(name, file):
    # type: (str, str) -> ModuleSpec | None
    """Finds a module in or near `file`, since a module may have become a package or the reverse."""
    folder, base = os.path.split(file)
    if base.startswith("__init__."):
        folder, base = os.path.split(folder)
    if base.split(".")[0] == name.rpartition(".")[2]:
        return find_in(name, [folder])
    # An editable install can give a folder or a file another name.
    from importlib.util import spec_from_file_location

    return spec_from_file_location(name, file) if os.path.isfile(file) else None


def find_in(name, folders):
    # type: (str, Iterable[str]) -> ModuleSpec | None
    spec = PathFinder.find_spec(name, list(folders))
    return spec if spec and spec.has_location else None


def is_in_side(spec):
    # type: (ModuleSpec | None) -> bool
    return bool(spec and spec.has_location and is_under(os.path.realpath(str(spec.origin)), SIDE))


def has_compiled_parts(spec, is_quick=False):
    # type: (ModuleSpec | None, bool) -> bool
    if spec is None:
        return False
    walk = Walk(spec.submodule_search_locations or [], is_quick)
    names = (name for _, _, files in walk for name in files)
    return str(spec.origin).endswith(".so") or any(name.endswith(".so") for name in names)


def modules_beside(file):
    # type: (str) -> set[str]
    folder = os.path.dirname(file)
    found = (os.path.join(at, name) for at, _, names in Walk([folder]) for name in names)
    return {path[len(folder) :] for path in found if path.endswith(".py")}


def has_mostly_the_same_modules(other, own):
    # type: (str, str) -> bool
    """Compares two packages, each given by the path of its `__init__.py`."""
    modules = modules_beside(other)
    return 2 * len(modules & modules_beside(own)) > len(modules)


# The projects in this side's tree.


def projects_in(walk):
    # type: (Walk) -> list[str]
    """Returns the folders that pip could install."""
    roots = []
    for folder, subfolders, files in walk:
        is_cut_short = walk.is_quick and len(subfolders) + len(files) >= QUICK_ENTRIES - 1
        if is_project(folder) if is_cut_short else any(it in files for it in PROJECT_FILES):
            roots.append(folder)
        is_leaf = folder != TREE and ("__init__.py" in files or "pyvenv.cfg" in files)
        subfolders[:] = [
            it for it in subfolders if not is_leaf and it not in NOT_PROJECTS and it[0] != "."
        ]
    return roots


def cached_projects():
    # type: () -> list[str]
    """Searches the whole tree, once for its build and once for all its launches."""
    cache = os.path.join(HERE, "roots-in-build" if IS_BUILDING else "roots")
    # The inode tells this tree from the one that it was copied from.
    stamp = str(os.stat(TREE).st_ino) if os.path.isdir(TREE) else "no tree"
    fields = read(cache).split("\0")
    if fields.pop() == stamp:
        return [TREE + path for path in fields]
    roots = projects_in(Walk([TREE]))
    # Renaming the file into place means that a Python which starts meanwhile never reads half of it.
    draft = cache + "." + os.urandom(8).hex()
    try:
        with open(draft, "wb") as file:
            file.write(os.fsencode("\0".join([root[len(TREE) :] for root in roots] + [stamp])))
        os.replace(draft, cache)
    except OSError:
        pass
    return roots


def project_roots():
    # type: () -> list[str]
    """Returns the tree's projects, outermost first.

    A build may generate a project at any time, so it always searches the top of the tree and the
    folders above its working folder. It needs the cache only for the rest of a large tree.
    """
    if not IS_BUILDING:
        return cached_projects()
    walk = Walk([TREE], is_quick=True)
    roots = projects_in(walk)
    if not walk.is_complete:
        above = folders_in_tree_above(working_folder())
        roots += cached_projects() + [it for it in above if is_project(it) and is_searched(it)]
    return sorted(set(roots), key=lambda root: (root.count(os.sep), root))


def working_folder():
    # type: () -> str
    try:
        return os.getcwd()
    except OSError:
        return TREE


def is_searched(folder):
    # type: (str) -> bool
    return not any(it in NOT_PROJECTS or it[:1] == "." for it in folder[len(TREE) :].split(os.sep))


def normalise_name(name):
    # type: (str) -> str
    return name.lower().replace("-", "_").replace(".", "_")


def declared_names(root):
    # type: (str) -> Iterator[str]
    """Yields the normalised distribution name from each of a project's files."""
    for file in PROJECT_FILES:
        for part in read(root, file).replace("(", "\n").replace(",", "\n").splitlines():
            key, _, value = part.partition("=")
            value = value.strip()
            if key.strip() == "name" and (file == "setup.cfg" or value.startswith(('"', "'"))):
                yield normalise_name(value.split("#")[0].strip("\"' \t)"))
                break


def installed_from(record):
    # type: (str) -> str | None
    """Returns this side's version of the folder from which a distribution was installed."""
    url = read(record, "direct_url.json").partition('"file://')[2].partition('"')[0]
    pieces = os.fsencode(url).split(b"%")
    try:
        path = pieces[0] + b"".join(bytes([int(it[:2], 16)]) + it[2:] for it in pieces[1:])
    except ValueError:
        return None
    return folder_in_tree(os.fsdecode(path)) if os.path.isdir(path) else None


class Project:
    """The Python projects in this side's tree, and the modules that they provide."""

    def __init__(self):
        # type: () -> None
        self.roots = []  # type: list[str]
        self.sources = []  # type: list[str]
        self.declared = None  # type: set[str] | None
        self.installed = {}  # type: dict[str, set[str]]
        for root in project_roots():
            self.add(root)

    def add(self, root):
        # type: (str) -> None
        if root not in self.roots:
            self.sources.insert(len(self.roots), root)
            self.roots.append(root)
            inner = (os.path.join(root, name) for name in ["src", "python", "lib"])
            self.sources += filter(os.path.isdir, inner)

    def find(self, name):
        # type: (str) -> ModuleSpec | None
        parents = name.split(".")[:-1]
        return find_in(name, (os.path.join(it, *parents) for it in self.sources))

    def find_in_any_subfolder(self, name, origin):
        # type: (str, str) -> ModuleSpec | None
        """Finds an installed package's source in a folder with an unusual name."""
        inside = name.replace(".", os.sep) + "/__init__.py"
        for root in self.roots if origin.endswith(inside) else []:
            for folder in listing(root):
                own = os.path.join(root, folder, inside)
                is_candidate = folder not in NOT_PROJECTS and os.path.isfile(own)
                if is_candidate and has_mostly_the_same_modules(origin, own):
                    return module_at(name, own)
        return None

    def names(self):
        # type: () -> set[str]
        if self.declared is None:
            self.declared = {name for root in self.roots for name in declared_names(root)}
        return self.declared

    def installed_files(self, folder):
        # type: (str) -> set[str]
        """Returns the files that an installed copy of this project has put in a site folder."""
        if folder not in self.installed:
            files = set()  # type: set[str]
            for entry in listing(folder):
                if not entry.endswith((".dist-info", ".egg-info")):
                    continue
                record = os.path.join(folder, entry)
                root = installed_from(record)
                if root and (root == TREE or is_project(root)):
                    self.add(root)
                elif normalise_name(entry.split("-")[0].replace(".egg", "")) not in self.names():
                    continue
                files.update(it.split(",")[0] for it in read(record, "RECORD").split("\n"))
                for top in read(record, "top_level.txt").split():
                    files.update([top + ".py", top + "/__init__.py"])
            self.installed[folder] = files
        return self.installed[folder]

    def owns_installed(self, name, origin):
        # type: (str, str) -> bool
        """Whether the module at `origin`, in a site folder, is a copy of one of the project's."""
        if not self.roots:
            return False
        folder, separator, inside = origin.rpartition("-packages/")
        if inside in self.installed_files(folder + separator):
            return True
        # The project's name may be computed at build time, so compare the modules as well.
        # An unrelated package with the same name would mostly contain different ones.
        own = self.find(name)
        if not own or os.path.basename(str(own.origin)) != os.path.basename(origin):
            return False
        if not origin.endswith("/__init__.py"):
            return not self.names()
        if not has_mostly_the_same_modules(origin, str(own.origin)):
            return False
        return not self.names() or len(modules_beside(origin)) > 1


# Imports.


def substitute(other, own):
    # type: (ModuleSpec, ModuleSpec | None) -> ModuleSpec
    """Returns this side's module to use instead of `other`, or fails if it is unusable."""
    if not IS_BUILDING and has_compiled_parts(other, is_quick=True) and not has_compiled_parts(own):
        refuse(
            "`{}` has compiled parts at {}, and this side has none of its own; set the recipe's"
            " build, such as `pip install --no-deps --no-build-isolation -e .`".format(
                other.name, os.path.dirname(str(other.origin))
            )
        )
    if own is None:
        raise ModuleNotFoundError(
            "bench: `{}` was not found in this side's tree, and {} is another revision's; have the"
            " recipe's build install the project, or list it in `overlay`".format(
                other.name, other.origin
            ),
            name=other.name,
        )
    return own


class OwnCode:
    """An import finder that replaces other copies of the project's modules with this side's.

    `start` recognises copies of this hook by the name of this class.
    """

    def __init__(self, replaced):
        # type: (dict[str, str]) -> None
        # The entries of `sys.path` that lead into the side's tree, each with the one it replaced.
        self.replaced = replaced
        self.known_project = None  # type: Project | None
        self.is_own_file = {}  # type: dict[str, bool]
        self.own_folders = {}  # type: dict[str, str | None]

    def project(self):
        # type: () -> Project
        self.known_project = self.known_project or Project()
        return self.known_project

    def find_spec(self, name, path=None, target=None):
        # type: (str, Sequence[str] | None, ModuleType | None) -> ModuleSpec | None
        if name == "pip._internal.commands.install" and IS_BUILDING:
            refuse_a_shared_install()
        # Leave the submodules of a package outside this side to the other finders. Those of a
        # package inside it are checked, because a finder may know of another copy.
        parent = getattr(sys.modules.get(name.rpartition(".")[0]), "__file__", None)
        if parent and parent not in self.is_own_file:
            self.is_own_file[parent] = is_under(os.path.realpath(parent), SIDE)
        if parent and not self.is_own_file[parent]:
            return None
        unbuilt = self.stop_rebuilding(name) if path is None else None
        answers = self.ask_other_finders(name, path, target)
        found = next(answers, None)
        if unbuilt:
            return substitute(unbuilt, found if is_in_side(found) else self.project().find(name))
        if found is None:
            return self.find_missing(name) if path is None else None
        if not found.has_location:
            self.extend_namespace(found)
            return found
        if is_standard(str(found.origin)):
            return found
        origin = os.path.realpath(str(found.origin))
        if is_under(origin, SIDE) or is_under(origin, INPUTS) or is_standard(origin):
            other = self.find_replaced(found) if path is None and not IS_BUILDING else None
            return substitute(other, found) if other else found
        is_copy, own = (True, None) if parent else self.find_own_version(found, origin)
        if not is_copy:
            return found
        # A later finder may know what the side's build installed, with its compiled parts.
        own = next(filter(is_in_side, answers), own)
        return substitute(found, PathFinder.find_spec(name, path) if parent and not own else own)

    def ask_other_finders(self, name, path, target):
        # type: (str, Sequence[str] | None, ModuleType | None) -> Iterator[ModuleSpec]
        for finder in list(sys.meta_path):
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec:
                    yield spec

    def find_own_version(self, found, origin):
        # type: (ModuleSpec, str) -> tuple[bool, ModuleSpec | None]
        """Returns whether a module outside this side is the project's, and the side's version."""
        name = found.name
        in_tree = path_in_tree(origin)
        if in_tree:
            own = module_at(name, in_tree) or self.project().find(name)
            folder = os.path.dirname(in_tree)
            folder = os.path.dirname(folder) if found.submodule_search_locations else folder
            # A module in a folder that git does not track is taken for the user's own helper, and
            # is imported from the checkout unless it has compiled parts.
            is_copy = own or os.path.isdir(folder) and self.project().roots
            return bool(is_copy or has_compiled_parts(found, is_quick=True)), own
        if is_under(str(found.origin), sys.prefix) and is_made_by_this_build():
            return False, None
        # Some installers fill a site folder with links into their cache.
        installed = next(filter(is_installed, [origin, str(found.origin)]), None)
        if not installed:
            own = find_from_clone(name, origin) or self.project().find(name)
            return own is not None, own
        project = self.project()
        if not project.owns_installed(name, installed):
            return False, None
        return True, project.find(name) or project.find_in_any_subfolder(name, installed)

    def find_replaced(self, own):
        # type: (ModuleSpec) -> ModuleSpec | None
        """Returns the module that would have been found, had `sys.path` not been redirected."""
        folder = os.path.dirname(str(own.origin))
        folder = os.path.dirname(folder) if own.submodule_search_locations else folder
        return find_in(own.name, [self.replaced[folder]]) if folder in self.replaced else None

    def find_missing(self, name):
        # type: (str) -> ModuleSpec | None
        """Looks for a module that this side has moved, added or not built."""
        other = find_in(name, self.replaced.values())
        if other:
            own = self.project().find(name)
            is_needed = own or not IS_BUILDING and has_compiled_parts(other, is_quick=True)
            return substitute(other, own) if is_needed else None
        # The program may have put a folder of the checkout on `sys.path` itself.
        return find_in(name, self.folders_in_tree(sys.path))

    def folders_in_tree(self, entries):
        # type: (Iterable[object]) -> list[str]
        paths = [entry for entry in entries if isinstance(entry, str)]
        for path in paths:
            if path not in self.own_folders:
                self.own_folders[path] = folder_in_tree(path)
        return [own for own in map(self.own_folders.get, paths) if own]

    def extend_namespace(self, spec):
        # type: (ModuleSpec) -> None
        """Puts this side's folders first in a package that has no `__init__.py`."""
        folders = spec.submodule_search_locations
        folders = getattr(folders, "_path", folders)
        if isinstance(folders, list):
            folders[:0] = [it for it in self.folders_in_tree(folders) if it not in folders]

    def stop_rebuilding(self, name):
        # type: (str) -> ModuleSpec | None
        """Disarms the editable installs that compile another copy when they are asked for it.

        The finder of meson-python cannot answer without compiling. It is removed, and the result
        stands for the package in its build folder.
        """
        for finder in list(sys.meta_path):
            fields = getattr(finder, "__dict__", {})
            is_scikit_build = fields.get("rebuild_flag") and any(
                name in fields.get(it, ()) for it in ["known_source_files", "known_wheel_files"]
            )
            is_meson = name in fields.get("_top_level_modules", ())
            build = (is_scikit_build or is_meson) and fields.get("_build_path", fields.get("path"))
            if not build or is_under(os.path.realpath(build), SIDE):
                continue
            if not path_in_tree(build) and not self.project().find(name):
                continue
            if is_scikit_build:
                fields["rebuild_flag"] = False
                continue
            sys.meta_path.remove(finder)
            spec = ModuleSpec(name, None, origin=os.path.join(build, name))
            spec.submodule_search_locations = [build]
            return spec
        return None


# Environments.


def is_made_by_this_build():
    # type: () -> bool
    """Whether this Python's environment is a venv that is newer than the start of the build."""
    if not IS_BUILDING or not modified_at(sys.prefix, "pyvenv.cfg"):
        return False
    started = max(modified_at(HERE, "sitecustomize.py"), modified_at(VENV, "pyvenv.cfg"))
    # Making a venv again over an old one rewrites pyvenv.cfg, but leaves `lib` as it was.
    return modified_at(sys.prefix, "lib") > started


def is_own_environment():
    # type: () -> bool
    return is_under(os.path.realpath(sys.prefix), SIDE) or is_made_by_this_build()


def is_isolated():
    # type: () -> bool
    """Whether pip or uv chose this Python's packages. uv keeps such environments in its cache."""
    is_in_a_cache = os.path.exists(os.path.join(sys.prefix, "../../CACHEDIR.TAG"))
    return is_in_a_cache or any("/pip-build-env-" in entry for entry in sys.path)


def refuse_a_shared_install():
    # type: () -> None
    """Stops a `pip install` that would write to an environment which the sides share."""
    has_destination = any(
        word.startswith(("--target", "--prefix", "--root", "-t")) for word in sys.argv
    )
    if not is_own_environment() and not has_destination:
        refuse(
            "this would install into {}, which both sides share;"
            " in the recipe's build, write plain `pip` or `python -m pip`".format(sys.prefix)
        )


def site_folder_in(prefix):
    # type: (str) -> str
    version = "python{}.{}".format(sys.version_info[0], sys.version_info[1])
    return os.path.join(prefix, "lib", version, "site-packages")


def add_site_folder(packages, first):
    # type: (str, int) -> None
    """Inserts a folder into `sys.path` at the index `first`, with all that its .pth files add."""
    before = list(sys.path)
    sys.path.insert(first, packages)
    for name in listing(packages):
        if name.endswith(".pth") and name not in ["0000-shared.pth", "zzzz-shared.pth"]:
            site.addpackage(packages, name, None)
    added = [entry for entry in sys.path if entry not in before]
    sys.path[:] = before[:first] + added + before[first:]


def add_the_sides_venv():
    # type: () -> None
    """Shows the side's packages to the user's Python, which a command such as `pytest` starts."""
    packages = site_folder_in(VENV)
    if not os.path.isdir(packages) or is_own_environment() or is_isolated():
        return
    # The side's editable install has a finder module of the same name as the user's, and Python
    # would not import it while the user's is loaded.
    stale = {it[:-3] for it in listing(packages) if it.endswith(".py") and "editable" in it}
    sys.meta_path[:] = [it for it in sys.meta_path if getattr(it, "__module__", "") not in stale]
    for module in stale:
        sys.modules.pop(module, None)
    installed = (at for at, entry in enumerate(sys.path) if is_installed(entry))
    add_site_folder(packages, next(installed, len(sys.path)))


def add_the_sides_packages():
    # type: () -> None
    """Puts the packages that bench has installed for this side ahead of all other copies."""

    def may_hold_a_copy(entry):
        # type: (str) -> bool
        is_elsewhere = not is_standard(entry) and not is_under(os.path.abspath(entry), SIDE)
        return is_installed(entry) or (is_elsewhere and os.path.isdir(entry))

    packages = site_folder_in(PACKAGES)
    if os.path.isdir(packages) and not is_isolated():
        others = (at for at, entry in enumerate(sys.path) if may_hold_a_copy(entry))
        add_site_folder(packages, next(others, len(sys.path)))


def redirect_the_search_path():
    # type: () -> dict[str, str]
    """Points `sys.path` at this side's tree. Returns each new entry with the one it replaced."""
    replaced = {}
    for index, entry in enumerate(sys.path):
        own = folder_in_tree(entry)
        if own:
            sys.path[index] = own
            replaced[own] = entry
    return replaced


def run_the_shadowed_sitecustomize():
    # type: () -> None
    """Imports the `sitecustomize` that this file hides, if there is one."""
    own = [(at, it) for at, it in enumerate(sys.path) if is_same_folder(it, HERE)]
    if not own:
        return
    for index, _ in reversed(own):
        del sys.path[index]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        for index, entry in own:
            sys.path.insert(index, entry)


def offer_to_fork():
    # type: () -> None
    """Runs `fork/start.py` if bench has asked for that. It may not return."""
    script, _, settings = os.environ.get("SIDE_FORKING", "").partition(" ")
    if script and sys.version_info >= (3, 8):
        names = {"__name__": "start"}  # type: dict[str, Any]
        try:
            exec(compile(read(script), "<bench>", "exec"), names)
            names["start"](SIDE, *settings.split(" "))
        except Exception:
            # The program then runs in this Python, which bench notices.
            pass


def attach_the_profiler():
    # type: () -> None
    """Runs `attach_py_spy.py` if bench has asked for that."""
    folder = os.environ.get("SIDE_PROFILING")
    if folder and sys.version_info >= (3, 8):
        names = {"__name__": "attach_py_spy"}  # type: dict[str, Any]
        exec(compile(read(folder + "/attach.py"), "<bench>", "exec"), names)
        names["start"](folder)


def start():
    # type: () -> None
    if IS_SUPPORTED and not any(type(it).__name__ == "OwnCode" for it in sys.meta_path):
        offer_to_fork()
        attach_the_profiler()
        arguments = getattr(sys, "argv", [])
        if IS_BUILDING and "--user" in arguments and {"install", "develop"} & set(arguments):
            arguments.remove("--user")
        replaced = redirect_the_search_path()
        add_the_sides_venv()
        add_the_sides_packages()
        sys.meta_path.insert(0, OwnCode(replaced))
    run_the_shadowed_sitecustomize()


start()
