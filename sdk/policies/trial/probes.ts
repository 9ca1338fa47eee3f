/**
 * Silence proves nothing, so a trial runs pods that keep doing what an Audit policy of their own names. That policy is
 * written after the trial's, and an agent takes policies in order: to hear a probe is to know that its agent has the
 * trial's rules, that its namespace's visibility is on, and that alerts get from that kernel to here.
 */
import type { Alert } from "../../model/alert.ts";
import { PREFLIGHT_LABEL } from "../../model/names.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { labelsOf } from "../rollout/names.ts";

export interface Need {
  node: string;
  namespace: string;
  /** Words of `visibility`. */
  kinds: string[];
}

export interface Probe extends Need {
  name: string;
  /** When each kind was last heard. */
  heard: Map<string, number>;
}

const PROBED_FILE = "/etc/passwd";

/** The socket is never written to. Each round raises a few alerts, well under the agent's limit. */
const SCRIPT = `while true; do read -r _ <${PROBED_FILE}; true <>/dev/udp/127.0.0.1/9; sleep 2; done`;

/** As few as will prove each kind on each node and in each namespace. */
export function placeProbes(needs: Need[], prefix: string): Probe[] {
  const probes = new Map<string, Probe>();
  const proved = new Set<string>();
  for (const { node, namespace, kinds } of needs) {
    const claims = kinds.flatMap((kind) => [`node ${node} ${kind}`, `namespace ${namespace} ${kind}`]);
    if (claims.every((claim) => proved.has(claim))) continue;
    for (const claim of claims) proved.add(claim);
    const key = `${node} ${namespace}`;
    const probe: Probe = probes.get(key) ?? {
      name: `${prefix}-${probes.size}`,
      node,
      namespace,
      kinds,
      heard: new Map(),
    };
    probes.set(key, { ...probe, kinds: [...new Set([...probe.kinds, ...kinds])] });
  }
  return [...probes.values()];
}

/** The kind of event that an alert about a probe shows to be audited. */
export function kindProved({ operation, policy, result }: Alert): string | undefined {
  return policy && policy !== "DefaultPosture" && result === "Passed" ? operation.toLowerCase() : undefined;
}

export function probePolicy(id: string, namespace: string): PolicyObject {
  return {
    kind: "KubeArmorPolicy",
    metadata: { name: `kubearmor-probe-${id}`, namespace },
    spec: {
      selector: { matchLabels: labelsOf(id, "trial") },
      process: { matchDirectories: [{ dir: "/", recursive: true }] },
      file: { matchPaths: [{ path: PROBED_FILE }] },
      network: { matchProtocols: [{ protocol: "udp" }] },
      action: "Audit",
    },
  };
}

/** Fit for a namespace that enforces the restricted Pod Security Standard and a quota. It ends by itself. */
export function probePod(
  id: string,
  { name, namespace, node }: Probe,
  { image, imagePullSecrets = [], seconds, user }: Rollout["probe"] & { seconds: number; user: number },
): object {
  const resources = { requests: { cpu: "1m", memory: "8Mi" }, limits: { cpu: "100m", memory: "32Mi" } };
  return {
    metadata: {
      name,
      namespace,
      labels: { ...labelsOf(id, "trial"), [PREFLIGHT_LABEL]: "probe", "sidecar.istio.io/inject": "false" },
      annotations: {
        // No policy may stop it, and it needs no profile.
        "kubearmor-policy": "audited",
        "linkerd.io/inject": "disabled",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
      },
    },
    spec: {
      nodeName: node,
      tolerations: [{ operator: "Exists" }],
      activeDeadlineSeconds: seconds,
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      imagePullSecrets: imagePullSecrets.map((secret) => ({ name: secret })),
      securityContext: { runAsNonRoot: true, runAsUser: user, seccompProfile: { type: "RuntimeDefault" } },
      containers: [
        {
          ...{ name: "probe", image, imagePullPolicy: "IfNotPresent", command: ["bash", "-c", SCRIPT], resources },
          securityContext: {
            allowPrivilegeEscalation: false,
            readOnlyRootFilesystem: true,
            capabilities: { drop: ["ALL"] },
          },
        },
      ],
    },
  };
}
