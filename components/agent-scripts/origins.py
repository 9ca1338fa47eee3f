"""An audit record names a profile and a process. While that runs, /proc tells its pod and how it got there."""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from pods import Container, Pod
from processes import CONTAINER_ID, Processes, read

Users = list[tuple[Pod, Container]]

# No number is given to a second process so soon.
REMEMBER_SECONDS = 1
MOST_ANCESTORS = 64


class Process(NamedTuple):
    pid: str
    parent: str
    session: str
    has_terminal: bool
    cgroup: str
    containers: frozenset[str]


class Actor(NamedTuple):
    namespace: str
    # Several, if the process is gone and they share its profile.
    pods: tuple[str, ...]
    container: str | None
    # As `Origin` in sdk/model/alert.ts.
    origin: str | None


def is_in(process: Process, pod: Pod) -> bool:
    """The UID is there from the start, unless the kubelet makes no cgroups for pods."""
    return pod.uid in process.cgroup or not process.containers.isdisjoint(pod.running)


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def is_command(process: Process, commands: tuple[tuple[str, ...], ...]) -> bool:
    """A script has its interpreter before it, and a shell may have become the one program that it was given."""
    words = read(process.pid, "cmdline").removesuffix("\0").split("\0")
    for program, *arguments in commands:
        own = words[-len(arguments) - 1 :]
        if base_name(own[0]) == base_name(program) and own[1:] == arguments:
            return True
        if "-c" in arguments and base_name(words[0]) in map(base_name, re.split(r"[\s;]+", " ".join(arguments))):
            return True
    return False


class Origins:
    def __init__(self, processes: Processes) -> None:
        self.mains = processes
        self.known: dict[str, Process] = {}
        self.origins: dict[str, str | None] = {}
        self.actors: dict[tuple[str, str], Actor] = {}
        self.forget_at = 0.0

    def actor(self, pid: str, profile: str, users: Users) -> Actor:
        if (now := time.monotonic()) > self.forget_at:
            self.known, self.origins, self.actors, self.forget_at = {}, {}, {}, now + REMEMBER_SECONDS
        if (pid, profile) not in self.actors:
            self.actors[pid, profile] = self.find(pid, users)
        return self.actors[pid, profile]

    def find(self, pid: str, users: Users) -> Actor:
        origin = None
        try:
            process = self.process(pid)
            users = [user for user in users if is_in(process, user[0])] or users
            origin = self.origin(process, users[0], MOST_ANCESTORS) if process.containers else None
        except (OSError, ValueError):  # It has ended, or an ancestor has.
            pass
        namespace, names = users[0][0].namespace, {container.name for _, container in users}
        pods = sorted({pod.name for pod, _ in users if pod.namespace == namespace})
        return Actor(namespace, tuple(pods), names.pop() if len(names) == 1 else None, origin)

    def process(self, pid: str) -> Process:
        if pid not in self.known:
            cgroup = read(pid, "cgroup").replace("_", "-")  # As the systemd driver spells a pod's UID.
            _, parent, _, session, terminal = read(pid, "stat").rpartition(")")[2].split(maxsplit=5)[:5]
            containers = frozenset(CONTAINER_ID.findall(cgroup))
            self.known[pid] = Process(pid, parent, session, terminal != "0", cgroup, containers)
        return self.known[pid]

    def origin(self, process: Process, user: tuple[Pod, Container], depth: int) -> str | None:
        if process.pid not in self.origins:
            parent = self.process(process.parent)
            if not parent.containers:
                origin = self.origin_of_first(process, *user)
            elif depth and parent.containers == process.containers and process.session in (parent.session, process.pid):
                origin = self.origin(parent, user, depth - 1)
            else:
                origin = None  # An orphan, whose present parent did not start it.
            self.origins[process.pid] = origin
        return self.origins[process.pid]

    def origin_of_first(self, process: Process, pod: Pod, container: Container) -> str | None:
        """Of a process that the runtime started."""
        if container.shares_processes:
            mains = [self.mains.main.get(each) for each in process.containers]
            if not any(mains) or process.session != process.pid:
                return None
            is_main = process.pid in mains
        else:
            is_main = f"\nNSpid:\t{process.pid}\t1\n" in read(process.pid, "status")
        if is_main:
            return "main"
        if process.has_terminal:
            return "terminal"
        return "spec" if is_command(process, pod.commands.get(container.name, ())) else "exec"
