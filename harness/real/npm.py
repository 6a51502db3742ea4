"""Installs packages from npm under .tools, once."""

import json
import shutil
import subprocess

from harness.paths import TOOLS
from harness.real.programs import installed_program, missing, one_installer_at_a_time

GRAFANA_VERSION = "13.2.3"


def npm_folder(name, packages):
    """`packages` has a version for each name."""
    npm = installed_program("npm", "npm") or missing("npm", "install Node.js 18 or later")
    folder, wanted = TOOLS / name, json.dumps({"private": True, "dependencies": packages})
    with one_installer_at_a_time():
        done = folder / "installed.json"
        if not done.exists() or done.read_text() != wanted:
            folder.mkdir(exist_ok=True)
            (folder / "package.json").write_text(wanted)
            flags = ["--legacy-peer-deps", "--ignore-scripts", "--no-package-lock", "--no-audit"]
            if subprocess.run([npm, "install", *flags], cwd=folder, timeout=900).returncode:
                missing("packages from npm", f"`npm install` failed in {folder}")
            shutil.copy(folder / "package.json", done)
    return folder
