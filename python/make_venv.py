"""Makes a venv for one side to install into. It sees all that this Python sees, and copies none."""

import os
import shlex
import site
import sys
import venv


def make(folder: str) -> None:
    venv.create(folder, symlinks=True)
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    packages = os.path.join(folder, "lib", version, "site-packages")
    os.makedirs(packages, exist_ok=True)
    sites = {*site.getsitepackages(), site.getusersitepackages()}
    shared = [path for path in sys.path if path in sites]
    # These files are read by name, and whatever the side installs must come first.
    with open(os.path.join(packages, "zzzz-shared.pth"), "w", encoding="ascii") as file:
        file.writelines(f"import site; site.addsitedir({path!a})\n" for path in shared)
    for name in ["pip", "pip3", version.replace("python", "pip")]:
        shim = os.path.join(folder, "bin", name)
        with open(shim, "w", encoding="utf-8") as file:
            python = shlex.quote(os.path.join(folder, "bin", "python"))
            file.write(f'#!/bin/sh\nexec {python} -m pip "$@"\n')
        os.chmod(shim, 0o755)
    # For bench, which checks that the build leaves these as they are.
    print(*sites, sep="\n")


make(sys.argv[1])
