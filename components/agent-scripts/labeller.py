"""The agent's sidecar. It tells the cluster what its node enforces with, and which pods the kernel does not confine.

sdk/model/enforcer.ts describes what it writes. It is Python because the agent's image has that, and no other client
that verifies TLS. It is one file because it reaches the node as the container's command.
"""

from __future__ import annotations

import http.client
import json
import os
import re
import signal
import socket
import ssl
import sys
import threading
import time
import urllib.parse
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ENFORCER_LABEL = "kubearmor.io/enforcer"
OUTAGE_LABEL = "kubearmor.io/outage"
AGENT_RUN_LABEL = "kubearmor.io/agent-run"
KARPENTER_LABEL = "karpenter.sh/nodepool"
KERNEL_ANNOTATION = "pulumi-kubearmor/kernel"
RESYNC_ANNOTATION = "pulumi-kubearmor/resync"
LOOP_LABEL = "pulumi-kubearmor/loop-check"
APPARMOR_ANNOTATION_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
PROFILE_PREFIX = "kubearmor-"
MAX_LOST_PODS = 512
POD_KEY_LENGTH = 12

POD_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node")
ENFORCERS = {"AppArmor": "apparmor", "BPFLSM": "bpf"}
# How often the Node is written although nothing has changed, in case somebody else has changed it.
REPAIR_SECONDS = 300
STALE_SECONDS = 120
REQUEST_ERRORS = (OSError, http.client.HTTPException, ValueError)

env = os.environ


def log(message: str) -> None:
    print(message, flush=True)


def backoff(failures: int) -> float:
    return float(min(1 << min(failures, 5), 30))


class Api:
    def __init__(self) -> None:
        host = env["KUBERNETES_SERVICE_HOST"]
        self.server = f"https://{f'[{host}]' if ':' in host else host}:{env['KUBERNETES_SERVICE_PORT']}/api/v1"
        self.credentials = Path(env["CREDENTIALS_DIR"])

    def open(self, path: str, query: dict[str, str], patch: object = None, timeout: int = 10) -> Any:
        # The kubelet rotates both files.
        token = (self.credentials / "token").read_text().strip()
        tls = ssl.create_default_context(cafile=self.credentials / "ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The CAs of older clusters lack key identifiers.
        request = urllib.request.Request(
            f"{self.server}{path}?{urllib.parse.urlencode(query)}",
            json.dumps(patch).encode() if patch else None,
            {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"},
            method="PATCH" if patch else "GET",
        )
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        return client.open(request, timeout=timeout)

    def get(self, path: str, query: dict[str, str]) -> Any:
        with self.open(path, query) as response:
            return json.load(response)

    def patch_metadata(self, path: str, metadata: dict[str, Any]) -> Any:
        with self.open(path, {"fieldManager": "kubearmor-labeller"}, {"metadata": metadata}) as response:
            return json.load(response)


@dataclass(frozen=True)
class Pod:
    uid: str
    namespace: str
    name: str
    # Whether the agent would give it rules.
    enforced: bool
    # Whether its operator would recreate it for an annotation that it did not ask for.
    compared: bool
    # The KubeArmor profiles that its spec names.
    profiles: frozenset[str]
    # The id of each running container, with its KubeArmor profile if it should have one.
    running: dict[str, str | None]


def profile_of(pod: Any, container: Any) -> str | None:
    """As for the kubelet, the container's field outranks its annotation, which outranks the pod's field."""

    def field(holder: Any) -> str | None:
        profile = holder.get("securityContext", {}).get("appArmorProfile")
        return profile and f"{profile['type'].lower()}/{profile.get('localhostProfile')}"

    annotation = pod["metadata"].get("annotations", {}).get(APPARMOR_ANNOTATION_PREFIX + container["name"])
    kind, _, name = (field(container) or annotation or field(pod["spec"]) or "").partition("/")
    return name if kind == "localhost" and name.startswith(PROFILE_PREFIX) else None


def is_compared(metadata: Any) -> bool:
    """As for the controller, the label counts only on an operator's pod."""
    owners = metadata.get("ownerReferences", [])
    owner = next((each for each in owners if each.get("controller")), owners[0] if owners else None)
    if not owner or (owner["apiVersion"] in ("v1", "apps/v1", "batch/v1") and owner["kind"] in POD_CONTROLLERS):
        return False
    return bool(owner["kind"] == "NatsStreamingCluster" or metadata.get("labels", {}).get(LOOP_LABEL) == "left-alone")


def read_pod(pod: Any) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    profiles = {each["name"]: profile_of(pod, each) for each in spec["containers"] + spec.get("initContainers", [])}
    running = {
        each["containerID"].rpartition("/")[2]: profiles.get(each["name"])
        for each in status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
        if "running" in each.get("state", {}) and each.get("containerID")
    }
    enforced = (
        metadata["namespace"] not in env["UNTRACKED_NAMESPACES"].split(",")
        and metadata.get("annotations", {}).get("kubearmor-policy") not in ("audited", "disabled")
        and "deletionTimestamp" not in metadata
    )
    named = frozenset(filter(None, profiles.values()))
    return Pod(
        metadata["uid"], metadata["namespace"], metadata["name"], enforced, is_compared(metadata), named, running
    )


class PodWatch(threading.Thread):
    """Keeps `pods` equal to the pods of this node. It is replaced, never changed, so readers need no lock."""

    def __init__(self, api: Api) -> None:
        super().__init__(daemon=True)
        self.api = api
        self.pods: dict[str, Pod] = {}
        self.listed = threading.Event()
        self.current = False
        self.broken_at: float | None = None

    def is_recent(self) -> bool:
        """A report from an older view would vouch for pods that it has never seen."""
        broken_at = self.broken_at
        return self.current or (broken_at is not None and time.monotonic() - broken_at < STALE_SECONDS)

    def run(self) -> None:
        failures = 0
        while True:
            try:
                self.follow()
                failures = 0
            except REQUEST_ERRORS as error:
                log(f"cannot watch the node's pods: {error}")
                failures += 1
            if self.current:
                self.broken_at, self.current = time.monotonic(), False
            time.sleep(backoff(failures))

    def follow(self) -> None:
        # Version 0 is answered from the server's cache, which has an index by node.
        query = {"fieldSelector": f"spec.nodeName={env['NODE_NAME']}", "resourceVersion": "0"}
        answer = self.api.get("/pods", query)
        self.pods = {pod.uid: pod for pod in map(read_pod, answer.pop("items") or [])}
        self.current = True
        self.listed.set()
        query |= {"watch": "true", "resourceVersion": answer["metadata"]["resourceVersion"], "timeoutSeconds": "600"}
        with self.api.open("/pods", query, timeout=630) as lines:
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    return
                pod = read_pod(event["object"])
                others = {uid: other for uid, other in self.pods.items() if uid != pod.uid}
                self.pods = others if event["type"] == "DELETED" else {**others, pod.uid: pod}


class Kernel:
    """Asks the host's /proc. It judges main processes, since whatever is exec'd into a pod gets the profile afresh."""

    # A container with a kernel of its own, as under gVisor or Kata, has no process here.
    SEARCH_AGAIN_SECONDS = 30

    def __init__(self) -> None:
        self.proc = Path(env["PROC_DIR"])
        self.main: dict[str, Path] = {}
        self.searched: dict[str, float] = {}
        self.suspects: set[str] = set()

    def lost_pods(self, pods: list[Pod]) -> set[str]:
        """Those seen twice in a row without their profile: the runtime's own process is briefly a container's first."""
        owners = {container: pod.uid for pod in pods for container, profile in pod.running.items() if profile}
        self.find_main_processes(set(owners))
        before, self.suspects = self.suspects, set(filter(self.lacks_profile, self.main))
        return {owners[container] for container in before & self.suspects}

    def find_main_processes(self, containers: set[str]) -> None:
        now = time.monotonic()
        self.main = {each: process for each, process in self.main.items() if each in containers}
        self.searched = {each: at for each, at in self.searched.items() if now - at < self.SEARCH_AGAIN_SECONDS}
        wanted = containers - self.main.keys() - self.searched.keys()
        if not wanted:
            return
        self.searched |= dict.fromkeys(wanted, now)
        found = []
        for process in self.proc.glob("[0-9]*"):
            with suppress(OSError):  # It has ended.
                for container in self.containers_of(process) & wanted:
                    started = int((process / "stat").read_bytes().rpartition(b")")[2].split()[19])
                    found.append((started, int(process.name), container, process))
        self.main |= {container: process for _, _, container, process in sorted(found, reverse=True)}

    @staticmethod
    def containers_of(process: Path) -> set[str]:
        # CRI-O's monitor has a cgroup that is named after the container too.
        return set(re.findall(r"(?<!conmon-)\b[0-9a-f]{64}\b", (process / "cgroup").read_text(errors="replace")))

    def lacks_profile(self, container: str) -> bool:
        process = self.main[container]
        try:
            label = (process / "attr/current").read_text(errors="replace").strip()
            if container not in self.containers_of(process):
                return False  # It has ended, and another process has its number.
        except (FileNotFoundError, ProcessLookupError):
            return False
        except OSError:
            return True  # A kernel without AppArmor has no label to give.
        # A rule's fromSource moves a process to a profile with a longer name, and a runtime may stack its own.
        ours = any(name.startswith(PROFILE_PREFIX) for name in label.split("//&"))
        return not ours or label.endswith("(complain)")


@dataclass
class Debt:
    containers: frozenset[str]
    due: float
    attempts: int = 0


class Resync:
    """An agent that meets a pod's last update before its container never gives it rules. Any later update does."""

    # Each update costs the agent several requests, of the five a second that it allows itself.
    PAUSE_SECONDS = 2
    # An update reaches one of a pod's containers, chosen at random.
    MAX_ATTEMPTS = 30
    # BPF-LSM does not show its rules, and an agent that has just started may be minutes from a container. So a pod
    # gets a fixed number of updates, each after a wait this many times as long as the one before.
    BLIND_ATTEMPTS = 3
    BLIND_BACKOFF = 5

    def __init__(self, api: Api) -> None:
        self.api = api
        self.delay = float(env.get("RESYNC_SECONDS", "5"))
        self.debts: dict[str, Debt] = {}
        self.paused_until = 0.0

    def step(self, pods: list[Pod], enforcer: str | None) -> None:
        """While the agent is down nothing is owed, and so the next agent gets an update of every pod."""
        now = time.monotonic()
        served = {
            pod.uid: pod
            for pod in pods
            if pod.enforced and pod.running and not pod.compared
            if enforcer == "bpf" or (enforcer == "apparmor" and pod.profiles)
        }
        self.debts = {uid: debt for uid, debt in self.debts.items() if uid in served}
        for uid, pod in served.items():
            if uid not in self.debts or self.debts[uid].containers != pod.running.keys():
                self.debts[uid] = Debt(frozenset(pod.running), now + self.delay)
        due = [(debt.attempts, -debt.due, uid) for uid, debt in self.debts.items() if debt.due <= now]
        if due and now >= self.paused_until:
            # The newest pod goes first, so that it does not wait behind a whole node's.
            self.settle(served[min(due)[2]], enforcer == "apparmor")

    def settle(self, pod: Pod, apparmor: bool) -> None:
        debt = self.debts[pod.uid]
        if apparmor:
            updated = debt.attempts > 0 and not any(map(lacks_rules, filter(None, pod.running.values())))
        else:
            updated = debt.attempts >= self.BLIND_ATTEMPTS
        if updated or debt.attempts >= self.MAX_ATTEMPTS:
            if not updated:
                log(f"the agent has written no rules for {pod.namespace}/{pod.name}")
            debt.due = float("inf")
            return
        self.paused_until = time.monotonic() + self.PAUSE_SECONDS
        try:
            metadata = {"uid": pod.uid, "annotations": {RESYNC_ANNOTATION: f"{time.time():.0f}"}}
            self.api.patch_metadata(f"/namespaces/{pod.namespace}/pods/{pod.name}", metadata)
            debt.attempts += 1
            debt.due = time.monotonic() + self.delay * (1 if apparmor else self.BLIND_BACKOFF**debt.attempts)
        except REQUEST_ERRORS as error:
            log(f"cannot annotate {pod.namespace}/{pod.name}: {error}")
            debt.due = time.monotonic() + 12 * self.delay


def lacks_rules(profile: str) -> bool:
    """The agent first loads a placeholder. What it makes from the policies, even from none, has this heading."""
    try:
        return "Dispatcher profile" not in Path(env["APPARMOR_DIR"], Path(profile).name).read_text(errors="replace")
    except OSError:
        return False


def agent_enforcer() -> str | None:
    """What the agent says that it chose, or None while it is down."""
    report = Path(env["REPORT_FILE"])
    try:
        socket.create_connection(("127.0.0.1", int(env["AGENT_PORT"])), 2).close()
    except ConnectionRefusedError:
        report.unlink(missing_ok=True)  # The next agent may choose otherwise.
        return None
    except OSError:
        pass  # Busy, not gone.
    try:
        return ENFORCERS.get(json.loads(report.read_text())["ActiveLSM"], "none")
    except (OSError, ValueError, KeyError):
        return None


def apparmor_fault() -> str | None:
    """Why a pod that was given a profile here could not start, or not be stopped."""
    folder = Path(env["APPARMOR_DIR"])
    if not all((folder / name).exists() for name in ("tunables/global", "abstractions/base")):
        return "no-tunables"
    runtime_confined = any((folder / name).exists() for name in ("runc", "crun"))
    if runtime_confined and not (folder / "abstractions/base.d/pulumi-kubearmor").exists():
        return "no-signal-rule"
    return None


def kernel_report(lost: set[str], fault: str | None) -> str:
    keys = sorted(uid[-POD_KEY_LENGTH:] for uid in lost)
    report: dict[str, object] = {"lost": keys} if len(keys) <= MAX_LOST_PODS else {"lost": [], "overflow": True}
    return json.dumps({**report, "fault": fault} if fault else report, separators=(",", ":"))


class Node:
    """Writes the label and the report when they change. Its ready file says that a live enforcer's name is written."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.path = f"/nodes/{env['NODE_NAME']}"
        self.ready_file = Path(env["READY_FILE"])
        self.last_enforcer: str | None = None
        self.outage: str | None = None
        self.agent_run: str | None = None
        self.written: tuple[str | None, str | None] | None = None
        self.due = 0.0
        self.failures = 0

    def publish(self, enforcer: str | None, report: str | None) -> None:
        self.last_enforcer = enforcer or self.last_enforcer
        if not enforcer:
            self.ready_file.unlink(missing_ok=True)
        if time.monotonic() < self.due and (self.failures or self.written == (enforcer, report)):
            return
        if self.write(enforcer, report):
            self.due, self.failures = time.monotonic() + REPAIR_SECONDS, 0
            if enforcer:
                self.ready_file.touch()
        else:
            self.failures += 1
            self.due = time.monotonic() + backoff(self.failures)

    def write(self, enforcer: str | None, report: str | None) -> bool:
        try:
            label = enforcer or self.pending_label()
            self.outage = None if enforcer else self.outage or os.urandom(4).hex()
            self.agent_run = (self.agent_run or os.urandom(4).hex()) if enforcer else None
            labels = {ENFORCER_LABEL: label, OUTAGE_LABEL: self.outage}
            node = self.api.patch_metadata(self.path, {"labels": labels, "annotations": {KERNEL_ANNOTATION: report}})
            self.label_agent_run(node["metadata"].get("labels", {}))
        except REQUEST_ERRORS as error:
            log(f"cannot label the node: {error}")
            return False
        if self.written != (enforcer, report):
            log(f"labelled the node {label}, and reported {report}")
        self.written = (enforcer, report)
        return True

    def label_agent_run(self, labels: dict[str, str]) -> None:
        """Only under Karpenter, since the cluster autoscaler does not balance groups whose nodes' labels differ."""
        if self.agent_run and KARPENTER_LABEL in labels and labels.get(AGENT_RUN_LABEL) != self.agent_run:
            self.api.patch_metadata(self.path, {"labels": {AGENT_RUN_LABEL: self.agent_run}})

    def pending_label(self) -> str | None:
        """An agent that finds a label without an enforcer's name in it only audits host policies."""
        if self.last_enforcer is None:
            labels = self.api.get(self.path, {})["metadata"].get("labels", {})
            self.last_enforcer = labels.get(ENFORCER_LABEL, "").removesuffix("-pending")
            self.outage = labels.get(OUTAGE_LABEL)  # Pods that shun it must stay off until the agent is up.
        if self.last_enforcer in ENFORCERS.values():
            # Changed and not removed, because upstream's controller overlooks a removal.
            return f"{self.last_enforcer}-pending"
        return None if env["HOST_POLICIES"] == "true" else "pending"


def list_profiles(pods: list[Pod]) -> None:
    """For clean_up.py."""
    draft = Path(env["PROFILES_FILE"] + ".new")
    draft.write_text("\n".join({profile for pod in pods for profile in pod.profiles}))
    draft.replace(env["PROFILES_FILE"])


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    api = Api()
    node, watch, kernel, resync = Node(api), PodWatch(api), Kernel(), Resync(api)
    try:
        watch.start()
        # So that the first report is a whole one.
        watch.listed.wait(5)
        kernel.lost_pods(list(watch.pods.values()))
        while watch.is_alive():
            pods, enforcer = list(watch.pods.values()), agent_enforcer()
            fault = apparmor_fault() if enforcer == "apparmor" else None
            enforcer = "none" if fault else enforcer
            # Under BPF-LSM a pod is confined whatever its profile.
            lost = kernel.lost_pods([] if enforcer == "bpf" else pods)
            node.publish(enforcer, kernel_report(lost, fault) if watch.is_recent() else None)
            if watch.current:
                list_profiles(pods)
                resync.step(pods, enforcer)
            time.sleep(1)
    finally:
        # Nobody will keep the report up.
        node.ready_file.unlink(missing_ok=True)
        any(node.write(None, None) for _ in range(2))


if __name__ == "__main__":
    main()
