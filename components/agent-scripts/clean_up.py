"""Runs in the agent's container as it stops, and removes the profiles that no pod and no process of the node uses."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# The labeller renews its list every second, for as long as it can see the node's pods.
FRESH_SECONDS = 60


def labels(proc: Path) -> Iterator[str]:
    for process in proc.glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            yield (process / "attr/current").read_text()


def unused_profiles(folder: Path, named: set[str], proc: Path) -> Iterator[Path]:
    running = set(labels(proc))
    for file in folder.glob("kubearmor-*"):
        # The file also holds a profile for each fromSource, named after the part before any dot.
        stem = file.name.split(".")[0]
        used = file.name in named or any(stem in label for label in running)
        if not used and "Managed by KubeArmor" in file.read_text():
            yield file


def clean_up(folder: Path, named_file: Path, proc: Path, kernel: Path) -> None:
    # A container that is between two restarts has no process, so only the list shows that it needs its profile.
    if not named_file.exists() or time.time() - named_file.stat().st_mtime > FRESH_SECONDS:
        return
    named = set(named_file.read_text().split())
    for file in unused_profiles(folder, named, proc):
        # Not through apparmor_parser, which would spend the agent's grace period on parsing each file.
        for line in (kernel / "profiles").read_text().splitlines():
            name = line.rpartition(" ")[0]
            if "//" not in name and (name == file.name or name.startswith(f"{file.name}_")):
                with (kernel / ".remove").open("a") as remove:
                    remove.write(name)
        file.unlink()


if __name__ == "__main__":
    clean_up(*(Path(os.environ[name]) for name in ("APPARMOR_DIR", "PROFILES_FILE", "PROC_DIR", "APPARMORFS_DIR")))
