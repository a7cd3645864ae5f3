"""Where and with what a run was made."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from pytest_mlexp.records import Run
from pytest_mlexp.spec.settings import Settings


def describe_run(settings: Settings, root: Path, arguments: tuple[str, ...] | None = None) -> Run:
    commit, dirty = _git_state(root)
    return Run(
        key=settings.run,
        seed=settings.seed,
        git_commit=commit,
        git_dirty=dirty,
        python=platform.python_version(),
        machine=_machine(),
        packages=_packages(),
        arguments=arguments,
    )


def _machine() -> str:
    parts = [f"{platform.system()} {platform.machine()}", _processor(), f"{os.cpu_count()} cores"]
    return ", ".join(filter(None, parts))


def _processor() -> str:
    if sys.platform != "linux":
        return platform.processor()
    # On Linux, `platform` starts a program only to repeat the architecture.
    with suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return ""


def _git_state(root: Path) -> tuple[str | None, bool | None]:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    try:
        status = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):  # no git, or no repository
        return None, None
    lines = status.stdout.splitlines()
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    return commit if commit != "(initial)" else None, any(line[:1] != b"#" for line in lines)


def _packages() -> dict[str, str]:
    # The folders' names are standard, and far quicker to read than their metadata.
    packages: dict[str, str] = {}
    for entry in sys.path:
        for folder in Path(entry).glob("*.dist-info"):
            name, _, version = folder.stem.partition("-")
            packages.setdefault(name.lower().replace("_", "-"), version)
    return dict(sorted(packages.items()))
