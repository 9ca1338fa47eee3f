"""What the sidecar keeps of each pod of its node."""

from __future__ import annotations

from typing import Any, NamedTuple

LOOP_LABEL = "pulumi-kubearmor/loop-check"
APPARMOR_ANNOTATION_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
PROFILE_PREFIX = "kubearmor-"
KEY_LENGTH = 12

POD_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node")
# The agent drops these from a pod before it compares it with a selector.
UNSEEN_LABELS = ("pod-template-hash", "pod-template-generation", "controller-revision-hash")


class Container(NamedTuple):
    """All that decides the rules of a container's profile, besides the policies."""

    namespace: str
    name: str
    # Each as "key=value".
    labels: frozenset[str]
    # The agent applies no policy to an init container, or to a pod that it only audits.
    enforced: bool
    privileged: bool
    # Whether it can see the processes of other containers.
    shares_processes: bool


class Pod(NamedTuple):
    uid: str
    namespace: str
    name: str
    created: str
    started: bool
    # Whether the agent would give it rules.
    enforced: bool
    # Whether its operator would recreate it for an annotation that it did not ask for.
    compared: bool
    # The node's own profiles that it may yet start a container under.
    profiles: tuple[tuple[str, Container], ...]
    # The id of each running container, with its KubeArmor profile if it should have one.
    running: dict[str, str | None]
    # By container: what its probes and hooks run.
    commands: dict[str, tuple[tuple[str, ...], ...]]

    @property
    def key(self) -> str:
        return self.uid[-KEY_LENGTH:]


def profile_of(pod: Any, container: Any) -> str:
    """As for the kubelet, the container's field outranks its annotation, which outranks the pod's field."""

    def field(holder: Any) -> str | None:
        profile = holder.get("securityContext", {}).get("appArmorProfile")
        return profile and f"{profile['type'].lower()}/{profile.get('localhostProfile')}"

    annotation = pod["metadata"].get("annotations", {}).get(APPARMOR_ANNOTATION_PREFIX + container["name"])
    kind, _, name = (field(container) or annotation or field(pod["spec"]) or "").partition("/")
    return name if kind == "localhost" else ""


def is_compared(metadata: Any) -> bool:
    """As for the controller, the label counts only on an operator's pod."""
    owners = metadata.get("ownerReferences", [])
    owner = next((each for each in owners if each.get("controller")), owners[0] if owners else None)
    if not owner or (owner["apiVersion"] in ("v1", "apps/v1", "batch/v1") and owner["kind"] in POD_CONTROLLERS):
        return False
    return bool(owner["kind"] == "NatsStreamingCluster" or metadata.get("labels", {}).get(LOOP_LABEL) == "left-alone")


def is_enforced(metadata: Any) -> bool:
    return (
        metadata["namespace"] != "kube-system"
        and "io.cilium/app" not in metadata.get("labels", {})
        and metadata.get("annotations", {}).get("kubearmor-policy") not in ("audited", "disabled")
    )


def named_profiles(pod: Any) -> tuple[tuple[str, Container], ...]:
    metadata, spec = pod["metadata"], pod["spec"]
    seen = (f"{key}={value}" for key, value in metadata.get("labels", {}).items() if key not in UNSEEN_LABELS)
    labels = frozenset((*seen, f"namespaceName={metadata['namespace']}"))
    shares = bool(spec.get("shareProcessNamespace") or spec.get("hostPID"))
    found = []
    for kind in ("containers", "initContainers", "ephemeralContainers"):
        for each in spec.get(kind, []):
            enforced = kind == "containers" and is_enforced(metadata)
            privileged = bool(each.get("securityContext", {}).get("privileged"))
            container = Container(metadata["namespace"], each["name"], labels, enforced, privileged, shares)
            if profile := profile_of(pod, each):
                found.append((profile, container))
    return tuple(found)


def commands_of(container: Any) -> tuple[tuple[str, ...], ...]:
    probes = (container.get(f"{kind}Probe") for kind in ("startup", "readiness", "liveness"))
    handlers = (each for each in (*probes, *container.get("lifecycle", {}).values()) if isinstance(each, dict))
    return tuple(tuple(command) for each in handlers if (command := each.get("exec", {}).get("command")))


def read_pod(pod: Any) -> Pod:
    metadata, status = pod["metadata"], pod.get("status", {})
    profiles = named_profiles(pod)
    ours = {container.name: profile for profile, container in profiles if profile.startswith(PROFILE_PREFIX)}
    statuses = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    return Pod(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        created=metadata.get("creationTimestamp", ""),
        started=any(each.get("containerID") for each in statuses),
        enforced=is_enforced(metadata) and "deletionTimestamp" not in metadata,
        compared=is_compared(metadata),
        profiles=() if status.get("phase") in ("Succeeded", "Failed") else profiles,
        running={
            each["containerID"].rpartition("/")[2]: ours.get(each["name"])
            for each in statuses
            if "running" in each.get("state", {}) and each.get("containerID")
        },
        commands={each["name"]: commands_of(each) for each in pod["spec"].get("containers", [])},
    )
