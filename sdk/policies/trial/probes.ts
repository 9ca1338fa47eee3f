/**
 * Silence proves nothing, so a trial runs pods that keep doing what an Audit policy of their own names. That policy is
 * written after the trial's, and an agent takes policies in order: to hear a probe is to know that its agent has the
 * trial's rules, and that alerts get from that node to here. The kernel's feed proves itself, and needs none.
 */
import { throwawayPod } from "../../fleet/throwaway.ts";
import { NEVER_BLOCKED } from "../../model/names.ts";
import type { Alert } from "../../model/alert.ts";
import type { ObjectRef } from "../../model/cluster.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { labelsOf } from "../rollout/names.ts";

export interface Placement {
  name: string;
  namespace: string;
  node: string;
}

const PROBED_FILE = "/etc/passwd";

/** The socket is never written to. Each round raises a few alerts, well under the agent's limit. */
const SCRIPT = `while true; do read -r _ <${PROBED_FILE}; true <>/dev/udp/127.0.0.1/9; sleep 2; done`;

/** By the word of `visibility` that each proves. */
const PROBED: Record<string, object> = {
  process: { matchDirectories: [{ dir: "/", recursive: true }] },
  file: { matchPaths: [{ path: PROBED_FILE }] },
  network: { matchProtocols: [{ protocol: "udp" }] },
};

/** The kind of event that an alert about a probe shows to be audited. */
export function kindProved({ operation, policy, result }: Alert): string | undefined {
  return policy && policy !== "DefaultPosture" && result === "Passed" ? operation.toLowerCase() : undefined;
}

export function probePolicy(id: string, namespace: string, kinds: string[]): PolicyObject {
  return {
    kind: "KubeArmorPolicy",
    metadata: { name: `kubearmor-probe-${id}`, namespace },
    spec: {
      selector: { matchLabels: labelsOf(id, "trial") },
      ...Object.fromEntries(kinds.map((kind) => [kind, PROBED[kind]])),
      action: "Audit",
    },
  };
}

/** The pod ends by itself after `seconds`, in case the trial is killed. */
export function probePod(
  id: string,
  { name, namespace, node }: Placement,
  { image, imagePullSecrets = [], seconds, user }: Rollout["probe"] & { seconds: number; user: number },
): { metadata: ObjectRef; spec: object } {
  const resources = { requests: { cpu: "1m", memory: "8Mi" }, limits: { cpu: "100m", memory: "32Mi" } };
  const { metadata, spec } = throwawayPod({
    role: "probe",
    user,
    noMesh: true,
    labels: labelsOf(id, "trial"),
    // The agent only audits a pod that is annotated so. No policy can then stop the probe, and it needs no profile.
    annotations: { ...NEVER_BLOCKED, "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" },
    container: { name: "probe", image, imagePullPolicy: "IfNotPresent", command: ["bash", "-c", SCRIPT], resources },
    spec: {
      nodeName: node,
      tolerations: [{ operator: "Exists" }],
      activeDeadlineSeconds: seconds,
      imagePullSecrets: imagePullSecrets.map((secret) => ({ name: secret })),
    },
  });
  return { metadata: { ...metadata, name, namespace }, spec };
}
