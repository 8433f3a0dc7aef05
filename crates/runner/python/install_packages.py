"""Installs packages over those of this Python, into a folder of their own, with uv or else pip.

The only argument names a task. Its input is in `input.json` beside this file, and its answer goes
to `output.json`. Both installers are shown what the user has, so they add only what differs.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Callable, Iterable

HERE = Path(__file__).parent
PIP = ["-m", "pip", "--disable-pip-version-check", "--no-input"]
# These would send an installation elsewhere.
REMOVED_VARIABLES = ["PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "UV_SYSTEM_PYTHON"]
# For each of pip's index settings, uv's variable for it and what separates its values there.
UV_VARIABLES = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", " "),
}


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def versions_in(folders: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, folders):
        for entry in sorted(os.listdir(folder)):
            record = re.fullmatch(r"([^-]+)-([^-]+).*\.(?:dist|egg)-info", entry)
            if record:
                found.setdefault(canonical(record[1]), record[2])
    return found


def describe() -> dict[str, Any]:
    sites = (Path(it) for it in sys.path if it.endswith("-packages"))
    packages = [it.parent for site in sites for it in site.glob("*/__init__.py")]
    compiled = sum((it / "__pycache__").exists() for it in packages)
    # Python compiles what it imports, unless it is told not to or runs in a read-only image.
    is_for_good = sys.dont_write_bytecode or "SIDE_IN_IMAGE" in os.environ
    return {
        "identity": f"{sys.executable} {sys.version} {os.uname().machine}",
        "packages": versions_in(sys.path),
        "needs_bytecode": is_for_good and 2 * compiled >= len(packages),
    }


def run(command: list[str]) -> None:
    status = subprocess.run(command).returncode
    if status:
        sys.exit(signal.strsignal(-status) if status < 0 else 1)


def pip_settings() -> dict[str, str]:
    """Returns the settings that `pip install` would take from its files and the environment."""
    found = {}
    if find_spec("pip"):
        listed = subprocess.run([sys.executable, *PIP, "config", "list"], capture_output=True)
        for section in ["global", "install"]:
            lines = re.findall(rf"(?m)^{section}\.([\w-]+)='(.*)'$", os.fsdecode(listed.stdout))
            found.update({name: value.replace("\\n", " ") for name, value in lines})
    variables = ((name, value) for name, value in os.environ.items() if name.startswith("PIP_"))
    found.update({canonical(name[4:]): value for name, value in variables})
    return found


def pip_retries() -> list[str]:
    """Has pip retry at least once, since only then does it say that it cannot reach an index."""
    return ["--retries", "1"] * (pip_settings().get("retries") == "0")


def uv_options(options: list[str]) -> list[str]:
    """Returns `options` for uv, and gives it pip's index settings where it has none of its own."""
    settings = pip_settings()
    if "UV_INDEX_URL" in os.environ:
        settings.pop("index-url", None)
    for name, (variable, separator) in UV_VARIABLES.items():
        values = settings.get(name, "").split()
        # pip ignores a folder of wheels that does not exist, and uv would fail.
        values = [it for it in values if name != "find-links" or ":" in it or os.path.exists(it)]
        if values:
            os.environ.setdefault(variable, separator.join(values))
    has_no_index = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
    options = ["--default-index" if it == "--index-url" else it for it in options]
    return options + ["--no-index"] * (has_no_index and "--no-index" not in options)


def uses_uv() -> bool:
    if not shutil.which("uv") and not find_spec("pip"):
        sys.exit(f"bench: {sys.executable} has no pip, and there is no uv; install either")
    return bool(shutil.which("uv"))


def show_to_uv(site: Path) -> None:
    """Makes each of the user's packages look installed in `site`, since uv looks nowhere else."""
    shown = set()
    for package in import_module("importlib.metadata").distributions():
        name = canonical(package.metadata.get("Name") or "").replace("-", "_")
        if name and name not in shown and re.fullmatch(r"\d[\w.+!]*", package.version or ""):
            shown.add(name)
            extras = package.metadata.get_all("Provides-Extra") or []
            lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
            lines += [f"Provides-Extra: {it}" for it in extras]
            lines += [f"Requires-Dist: {it}" for it in package.requires or []]
            record = site / f"{name}-{package.version}.dist-info"
            record.mkdir()
            (record / "METADATA").write_text("\n".join(lines) + "\n", encoding="utf-8")
            (record / "STUB").touch()
            files = (f"{record.name}/{it},,\n" for it in ["METADATA", "STUB", "RECORD"])
            (record / "RECORD").write_text("".join(files))


def install_with_uv(
    python: str, site: Path, wanted: list[str], upgraded: list[str], compiles: bool
) -> None:
    show_to_uv(site)
    upgrades = [f"--upgrade-package={it}" for it in upgraded]
    bytecode = "--compile-bytecode" if compiles else "--no-compile-bytecode"
    run(["uv", "pip", "install", "--python", python, bytecode, *upgrades, *uv_options(wanted)])
    for stub in list(site.glob("*.dist-info/STUB")):
        shutil.rmtree(stub.parent)


def install_with_pip(
    python: str, site: Path, wanted: list[str], wheels: list[str], compiles: bool
) -> None:
    install = [python, *PIP, "install", "--no-user", "--prefix", str(site.parents[2])]
    install += ["--no-warn-script-location", "--compile" if compiles else "--no-compile"]
    run(install + wanted)
    # pip skips a wheel if the user has that version, although its files may differ.
    installed = versions_in([str(site)])
    skipped = [it for it in wheels if canonical(Path(it).name.split("-")[0]) not in installed]
    skipped = [it for it in skipped if it.endswith(".whl")]
    if skipped:
        run([*install, "--no-deps", "--ignore-installed", *skipped])


def install(
    folder: str,
    requirements: list[str],
    constraints: list[str],
    pins: list[str],
    wheels: list[str],
    options: list[str],
    upgraded: list[str],
    compiles: bool,
) -> dict[str, str]:
    """Fills `folder` as a venv would be filled, and returns the versions that it holds."""
    site = Path(import_module("make_venv").make_venv(folder))
    root, python = Path(folder), os.path.join(folder, "bin", "python")
    # An installer that is stopped leaves its downloads behind, and they go with the folder.
    downloads = root / "tmp"
    downloads.mkdir()
    os.environ["TMPDIR"] = str(downloads)
    scaffolding = [*root.glob("bin/*"), *site.glob("*.pth"), root / "pyvenv.cfg"]
    listed = HERE / "requirements.txt"
    listed.write_text("\n".join(requirements + pins) + "\n", encoding="utf-8")
    wanted = [*options, *wheels] + ["-r", str(listed)] * bool(requirements or pins)
    (HERE / "constraints.txt").write_text("\n".join(constraints) + "\n", encoding="utf-8")
    wanted += ["-c", str(HERE / "constraints.txt")] * bool(constraints)
    # Nobody has asked for a commit's pins, so nothing is compiled or waited for on their account.
    is_unasked = not requirements and not wheels
    wanted += ["--only-binary", ":all:"] * is_unasked
    if is_unasked and not pins:
        pass
    elif uses_uv():
        install_with_uv(python, site, wanted, upgraded, compiles)
    else:
        wanted += ["--retries", "1"] if is_unasked else pip_retries()
        wanted += ["--upgrade"] * bool(upgraded)
        install_with_pip(python, site, wanted, wheels, compiles)
    shutil.rmtree(downloads)
    for path in scaffolding:
        path.unlink()
    for script in root.glob("bin/*"):
        point_at_this_python(script, python)
    return versions_in([str(site)])


def point_at_this_python(script: Path, python: str) -> None:
    content = script.read_bytes() if script.is_file() else b""
    if content.startswith(b"#!"):
        pattern = re.escape(os.fsencode(python)) + rb"[\d.]*"
        mode = script.stat().st_mode
        # The file may be a link into uv's cache.
        script.unlink()
        script.write_bytes(re.sub(pattern, lambda _: os.fsencode(sys.executable), content, count=1))
        script.chmod(mode)


def releases_by_pip(package: str, ends: list[str], options: list[str]) -> list[str]:
    command = [sys.executable, *PIP, "index", "versions", package, *options, *pip_retries()]
    listed = subprocess.run(command, capture_output=True, text=True)
    if listed.returncode and "Retrying" in listed.stderr:
        sys.exit(listed.stderr)
    found = re.search(r"Available versions: (.*)", listed.stdout)
    parse = import_module("pip._vendor.packaging.version").parse
    versions = found[1].split(", ") if found else []
    return sorted((it for it in versions if parse(ends[0]) < parse(it) < parse(ends[1])), key=parse)


def releases_by_uv(package: str, ends: list[str], options: list[str]) -> list[str]:
    """uv cannot list versions, so it is asked again and again for the newest below the last."""
    command = ["uv", "pip", "compile", "-", "--no-deps", "--python", sys.executable]
    command += uv_options(options)
    found: list[str] = []
    while True:
        wanted = f"{package}>{ends[0]},<{(found or [ends[1]])[0]}"
        answer = subprocess.run(command, input=wanted, capture_output=True, text=True)
        version = re.search(r"(?m)^[\w.-]+==([^\s+]+)", answer.stdout)
        if not version and "No solution found" not in answer.stderr:
            sys.exit(answer.stderr)
        if not version:
            return found
        found.insert(0, version[1])


def releases(package: str, ends: list[str], options: list[str]) -> list[str]:
    options = [it for it in options if it not in ("--no-deps", "--no-build-isolation")]
    lister = releases_by_uv if uses_uv() else releases_by_pip
    with_wheels = lister(package, ends, [*options, "--only-binary", package])
    return with_wheels or lister(package, ends, options)


def with_variables(option: str) -> str:
    """Expands `${NAME}`, as the installers do in a requirements file but not in their arguments."""
    return re.sub(r"\$\{([A-Z0-9_]+)\}", lambda it: os.environ.get(it[1], it[0]), option)


def without_logins(options: list[str]) -> list[str]:
    """Moves the settings that hold a login to the environment, as all users can read arguments."""
    for name in ["index-url", "extra-index-url", "find-links"]:
        places = [at for at, it in enumerate(options) if it == f"--{name}"]
        values = [options[at + 1] for at in places]
        if not any(re.search(r"://.*[@?]", it) for it in values):
            continue
        values = [it if "://" in it else Path(it).absolute().as_uri() for it in values]
        values = values[-1:] if name == "index-url" else [*values, pip_settings().get(name, "")]
        os.environ[f"PIP_{name.upper().replace('-', '_')}"] = " ".join(values)
        # uv then takes the setting from pip's.
        for variable in {UV_VARIABLES[name][0], f"UV_{name.upper().replace('-', '_')}"}:
            os.environ.pop(variable, None)
        options = [it for at, it in enumerate(options) if at not in places and at - 1 not in places]
    return options


def main() -> None:
    for name in REMOVED_VARIABLES:
        os.environ.pop(name, None)
    tasks: list[Callable[..., object]] = [describe, install, releases]
    task = next(it for it in tasks if it.__name__ == sys.argv[1])
    arguments = json.loads((HERE / "input.json").read_bytes())
    if "options" in arguments:
        arguments["options"] = without_logins([with_variables(it) for it in arguments["options"]])
    answer = task(**arguments)
    (HERE / "output.json").write_text(json.dumps(answer))


main()
