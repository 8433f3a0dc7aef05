"""Creates a virtual environment for one side's build to install into.

It can import every package that this Python can, but copies none of them. What one side installs
therefore reaches neither the other side nor the user's environment.
"""

import os
import shlex
import site
import sys
import venv


def line_that_shares(folder: str) -> str:
    """Returns the line of a .pth file that adds one of the user's site folders.

    To isolate a build, pip reads the venv's .pth files again with an empty `known_paths`, and
    removes whatever they add. The line passes that set on, since a folder that is already on
    `sys.path` would otherwise not be added again, and so would stay.
    """
    add = f"site.addsitedir({folder!a}, locals().get('known_paths'))"
    if folder == site.getusersitepackages():
        add = f"sys.flags.no_user_site or {add}"
    return f"import site, sys; {add}\n"


def make_venv(folder: str) -> None:
    venv.create(folder, symlinks=True)
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    packages = os.path.join(folder, "lib", version, "site-packages")
    os.makedirs(packages, exist_ok=True)
    sites = {*site.getsitepackages(), site.getusersitepackages()}
    shared = [path for path in sys.path if path in sites]
    # Python reads .pth files in name order, and the side's own packages must come first.
    with open(os.path.join(packages, "zzzz-shared.pth"), "w", encoding="ascii") as file:
        file.writelines(map(line_that_shares, shared))
    for name in ["pip", "pip3", version.replace("python", "pip")]:
        shim = os.path.join(folder, "bin", name)
        with open(shim, "w", encoding="utf-8") as file:
            python = shlex.quote(os.path.join(folder, "bin", "python"))
            file.write(f'#!/bin/sh\nexec {python} -m pip "$@"\n')
        os.chmod(shim, 0o755)
    # bench reads this list, and checks that the build installs nothing into these folders.
    print(*sites, sep="\n")


make_venv(sys.argv[1])
