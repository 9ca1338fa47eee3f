/** What managed clusters demand before they admit the install's pods. */
import type * as k8s from "@pulumi/kubernetes";
import { SCC } from "../../sdk/kubearmor/install/platform.ts";
import type { AgentSettings } from "../settings/agent.ts";
import type { PodSettings } from "../settings/pod.ts";
import { accountName, PARTS, type Part } from "./access.ts";
import { SIDECAR_CAPABILITIES } from "./agent-scripts.ts";
import { AGENT_CAPABILITIES } from "./agent.ts";
import { metadata } from "./common.ts";

const CRITICAL_CLASSES = ["system-cluster-critical", "system-node-critical"];

export function needsQuota({ priorityClassName = "" }: PodSettings, namespace: string): boolean {
  return CRITICAL_CLASSES.includes(priorityClassName) && namespace !== "kube-system";
}

/** GKE admits a pod of a critical class only where a quota covers that class. This one limits nothing. */
export function criticalQuota(part: Part, namespace: string): k8s.core.v1.ResourceQuotaArgs {
  return {
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: metadata(`kubearmor-${part}-critical-pods`, namespace),
    spec: {
      hard: { pods: "1G" },
      scopeSelector: { matchExpressions: [{ scopeName: "PriorityClass", operator: "In", values: CRITICAL_CLASSES }] },
    },
  };
}

/**
 * OpenShift's leave for the agent's host access, and for the fixed user of the controller and the relay. They share it,
 * as whoever can create a pod in the namespace can choose its account. An administrator's pods may be admitted by any
 * SCC, so this one has no priority and sets no default.
 */
export function securityConstraints(settings: AgentSettings): k8s.apiextensions.CustomResourceArgs {
  const given = [settings.securityContext, settings.relay.securityContext];
  const any = { type: "RunAsAny" };
  return {
    ...SCC,
    metadata: metadata("kubearmor"),
    users: PARTS.map((part) => `system:serviceaccount:${settings.namespace}:${accountName(part)}`),
    priority: 0,
    allowHostDirVolumePlugin: true,
    allowHostNetwork: true,
    allowHostPorts: true,
    allowHostIPC: false,
    allowHostPID: false,
    allowPrivilegeEscalation: true,
    allowPrivilegedContainer: given.some(({ privileged }) => privileged),
    allowedCapabilities: [
      ...new Set([
        ...AGENT_CAPABILITIES,
        ...SIDECAR_CAPABILITIES,
        ...given.flatMap((each) => each.capabilities?.add ?? []),
      ]),
    ],
    defaultAddCapabilities: [],
    requiredDropCapabilities: [],
    readOnlyRootFilesystem: false,
    runAsUser: any,
    seLinuxContext: any,
    fsGroup: any,
    supplementalGroups: any,
    seccompProfiles: ["*"],
    volumes: ["configMap", "downwardAPI", "emptyDir", "hostPath", "projected", "secret"],
  };
}
