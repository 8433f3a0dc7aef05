"""Creates a virtual environment for one side's build to install into.

It can import every package that this Python can, but copies none of them. What one side installs
therefore reaches neither the other side nor the user's environment.
"""

import os
import shlex
import site
import sys
import venv


def make_venv(folder: str) -> None:
    venv.create(folder, symlinks=True)
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    packages = os.path.join(folder, "lib", version, "site-packages")
    os.makedirs(packages, exist_ok=True)
    sites = {*site.getsitepackages(), site.getusersitepackages()}
    shared = [path for path in sys.path if path in sites]
    # Python reads .pth files in name order, and the side's own packages must come first.
    with open(os.path.join(packages, "zzzz-shared.pth"), "w", encoding="ascii") as file:
        file.writelines(f"import site; site.addsitedir({path!a})\n" for path in shared)
    for name in ["pip", "pip3", version.replace("python", "pip")]:
        shim = os.path.join(folder, "bin", name)
        with open(shim, "w", encoding="utf-8") as file:
            python = shlex.quote(os.path.join(folder, "bin", "python"))
            file.write(f'#!/bin/sh\nexec {python} -m pip "$@"\n')
        os.chmod(shim, 0o755)
    # bench reads this list, and checks that the build installs nothing into these folders.
    print(*sites, sep="\n")


make_venv(sys.argv[1])
