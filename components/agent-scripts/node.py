"""Tells the cluster what the node enforces with. sdk/model/enforcer.ts describes the labels and the report."""

from __future__ import annotations

import json
import os
import socket
import time
from os import environ as env
from pathlib import Path

from api import REQUEST_ERRORS, Api, backoff, log

ENFORCER_LABEL = "kubearmor.io/enforcer"
OUTAGE_LABEL = "kubearmor.io/outage"
AGENT_RUN_LABEL = "kubearmor.io/agent-run"
KARPENTER_LABEL = "karpenter.sh/nodepool"
KERNEL_ANNOTATION = "pulumi-kubearmor/kernel"
MAX_LOST_PODS = 512

ENFORCERS = {"AppArmor": "apparmor", "BPFLSM": "bpf"}
# How often the Node is written although nothing has changed, in case somebody else has changed it.
REPAIR_SECONDS = 300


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
    keys = sorted(lost)
    report: dict[str, object] = {"lost": keys} if len(keys) <= MAX_LOST_PODS else {"lost": [], "overflow": True}
    return json.dumps({**report, "fault": fault} if fault else report, separators=(",", ":"))


class Node:
    """Writes the label and the report when they change. Its ready file says that a live enforcer's name is written."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.path = f"/api/v1/nodes/{env['NODE_NAME']}"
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
            labels = self.api.get(self.path)["metadata"].get("labels", {})
            self.last_enforcer = labels.get(ENFORCER_LABEL, "").removesuffix("-pending")
            self.outage = labels.get(OUTAGE_LABEL)  # Pods that shun it must stay off until the agent is up.
        if self.last_enforcer in ENFORCERS.values():
            # Changed and not removed, because upstream's controller overlooks a removal.
            return f"{self.last_enforcer}-pending"
        return None if env["HOST_POLICIES"] == "true" else "pending"
