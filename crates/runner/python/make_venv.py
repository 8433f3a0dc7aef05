"""Creates a virtual environment for one side's build to install into.

It can import every package that this Python can, but copies none of them. What one side installs
therefore reaches neither the other side nor the user's environment.
"""

import os
import shlex
import site
import sys
import venv


def share(folders: "list[str]", packages: str) -> None:
    """Writes the .pth files that add the user's site folders to the venv's folder `packages`.

    Python reads .pth files in name order. The first file lends the folders to the side's own .pth
    files, which may import from them. The last one moves them behind what those files added.

    To isolate a build, pip reads the files again with an empty `known_paths`, and removes whatever
    they add. That set is passed on, since a folder that is already on `sys.path` would otherwise
    not be added again, and so would stay.
    """
    lend, take_back, add = [], [], []
    for folder in folders:
        start = "import site, sys; "
        unless = "sys.flags.no_user_site or " if folder == site.getusersitepackages() else ""
        lend.append(f"{start}{unless}sys.path.append({folder!a})\n")
        take_back.append(f"{start}{unless}sys.path.pop(-1 - sys.path[::-1].index({folder!a}))\n")
        add.append(f"{start}{unless}site.addsitedir({folder!a}, locals().get('known_paths'))\n")
    for name, lines in [("0000-shared.pth", lend), ("zzzz-shared.pth", take_back + add)]:
        with open(os.path.join(packages, name), "w", encoding="ascii") as file:
            file.writelines(lines)


def site_folders() -> "set[str]":
    return {*site.getsitepackages(), site.getusersitepackages()}


def make_venv(folder: str) -> str:
    """Returns the folder into which the venv's packages go."""
    venv.create(folder, symlinks=True)
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    packages = os.path.join(folder, "lib", version, "site-packages")
    os.makedirs(packages, exist_ok=True)
    share([path for path in sys.path if path in site_folders()], packages)
    for name in ["pip", "pip3", version.replace("python", "pip")]:
        shim = os.path.join(folder, "bin", name)
        with open(shim, "w", encoding="utf-8") as file:
            python = shlex.quote(os.path.join(folder, "bin", "python"))
            file.write(f'#!/bin/sh\nexec {python} -m pip "$@"\n')
        os.chmod(shim, 0o755)
    return packages


if __name__ == "__main__":
    make_venv(sys.argv[1])
    # bench reads this list, and checks that the build installs nothing into these folders.
    print(*site_folders(), sep="\n")
