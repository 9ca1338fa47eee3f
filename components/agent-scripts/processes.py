"""Asks the host's /proc which profile each container really has."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from os import environ as env

from pods import PROFILE_PREFIX, Pod

# A container with a kernel of its own, as under gVisor or Kata, has no process here.
SEARCH_AGAIN_SECONDS = 30
# New containers are looked at at once, and the others in turn, so that a full node costs no more than this.
CHECKS_PER_ROUND = 20
# CRI-O's monitor has a cgroup that is named after the container too.
CONTAINER_ID = re.compile(r"(?<!conmon-)\b[0-9a-f]{64}\b")


def names_in(label: str) -> list[str]:
    """A runtime may stack a profile of its own on the container's."""
    return label.rpartition(" (")[0].split("//&")


def process_ids() -> list[str]:
    return [entry.name for entry in os.scandir(env["PROC_DIR"]) if entry.name.isdigit()]


def read(process: str, name: str) -> str:
    """A node has thousands of processes, and `Path.read_text` costs several times as much."""
    descriptor = os.open(f"{env['PROC_DIR']}/{process}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 65536).decode(errors="replace")
    finally:
        os.close(descriptor)


def labels_in_use() -> set[str]:
    found = set()
    for process in process_ids():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended.
            found.update(names_in(read(process, "attr/current")))
    return found


def containers_of(process: str) -> set[str]:
    return set(CONTAINER_ID.findall(read(process, "cgroup")))


class Processes:
    """It judges main processes, since whatever is exec'd into a pod gets the profile afresh."""

    def __init__(self) -> None:
        self.main: dict[str, str] = {}
        self.searched: dict[str, float] = {}
        # The containers that had their profile when they were last looked at, the longest ago first.
        self.confined: dict[str, None] = {}
        self.suspects: set[str] = set()
        # The keys of pods.
        self.lost: set[str] = set()
        self.seen: set[str] = set()

    def check(self, pods: list[Pod]) -> None:
        """Only twice in a row makes a pod lost, since the runtime's own process is briefly a container's first."""
        owners = {container: pod.key for pod in pods for container, profile in pod.running.items() if profile}
        self.find_main_processes(set(owners))
        known = [container for container in self.confined if container in self.main]
        self.confined = dict.fromkeys(known[CHECKS_PER_ROUND:])
        found = {each: self.has_profile(each) for each in self.main if each not in self.confined}
        self.confined |= dict.fromkeys(each for each, has in found.items() if has)
        before, self.suspects = self.suspects, {each for each, has in found.items() if has is False}
        self.lost = {owners[container] for container in before & self.suspects}
        self.seen = set(owners.values()) - {key for container, key in owners.items() if container not in self.confined}

    def find_main_processes(self, containers: set[str]) -> None:
        now = time.monotonic()
        self.main = {each: process for each, process in self.main.items() if each in containers}
        self.searched = {each: at for each, at in self.searched.items() if now - at < SEARCH_AGAIN_SECONDS}
        wanted = containers - self.main.keys() - self.searched.keys()
        if not wanted:
            return
        self.searched |= dict.fromkeys(wanted, now)
        found = []
        for process in process_ids():
            with suppress(OSError):  # It has ended.
                for container in containers_of(process) & wanted:
                    started = int(read(process, "stat").rpartition(")")[2].split()[19])
                    found.append((started, int(process), container, process))
        self.main |= {container: process for _, _, container, process in sorted(found, reverse=True)}

    def has_profile(self, container: str) -> bool | None:
        """None if its process has ended."""
        process = self.main[container]
        try:
            label = read(process, "attr/current").strip()
            if container not in containers_of(process):
                return None  # Another process has its number.
        except (FileNotFoundError, ProcessLookupError):
            return None
        except OSError:
            return False  # A kernel without AppArmor has no label to give.
        # A rule's fromSource moves a process to a profile with a longer name.
        return any(name.startswith(PROFILE_PREFIX) for name in names_in(label)) and not label.endswith("(complain)")
