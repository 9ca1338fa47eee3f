/** The throwaway Job and its policy. */
import type { ResourceType } from "../../../model/cluster.ts";
import { SECOND } from "../../../model/duration.ts";
import { POLICY_GROUP, POLICY_KINDS } from "../../../model/installation.ts";
import type { KubeObject, Metadata } from "../../../model/kubernetes.ts";
import { PREFLIGHT_LABEL } from "../../../model/names.ts";
import { podUserIn } from "../../../model/pod-user.ts";
import { VERIFY_LABEL } from "../../../model/verification.ts";
import { answering, type Patience } from "./patience.ts";
import { MARKED_PATHS, readProbe, READY_PORT } from "./probe.ts";
import type { Sample } from "./samples.ts";

export const POLICY: ResourceType = {
  apiVersion: `${POLICY_GROUP}/v1`,
  kind: "KubeArmorPolicy",
  plural: POLICY_KINDS.KubeArmorPolicy.plural,
};

export const CONTAINER = "verify";

/** A proxy would outlive the probe, and hold the pod. */
const NO_MESH = { labels: { "sidecar.istio.io/inject": "false" }, annotations: { "linkerd.io/inject": "disabled" } };

/** Meets Pod Security `restricted`, and any quota that demands requests and limits. */
export function podTemplate(
  home: KubeObject,
  name: string,
  sample: Sample,
  patience: Patience,
): { metadata: object; spec: object } {
  const onItsNode = { matchFields: [{ key: "metadata.name", operator: "In", values: [sample.node] }] };
  return {
    metadata: {
      // Plans and reports leave out the pods that have the preflight label.
      labels: { ...NO_MESH.labels, [VERIFY_LABEL]: name, [PREFLIGHT_LABEL]: "verify" },
      annotations: NO_MESH.annotations,
    },
    spec: {
      containers: [container(sample, patience)],
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 10,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      // Not nodeName, which would pass by the scheduler, and with it the Binding at which a profile may be given.
      affinity: {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onItsNode] } },
      },
      tolerations: sample.taints.map(({ key, effect }) => ({ key, effect, operator: "Exists" })),
      securityContext: {
        runAsNonRoot: true,
        runAsUser: podUserIn(home),
        runAsGroup: 65535,
        seccompProfile: { type: "RuntimeDefault" },
      },
    },
  };
}

function container({ image, enforcer }: Sample, patience: Patience): object {
  const env = {
    ENFORCER: enforcer,
    MARKED: MARKED_PATHS[0],
    LABEL_FILE: "/proc/self/attr/current",
    ANSWER_FILE: "/dev/termination-log",
    READY_PORT,
    RULES_SECONDS: patience.rules / SECOND,
    LEAST_HOLD_SECONDS: patience.leastHold / SECOND,
    MOST_HOLD_SECONDS: patience.mostHold / SECOND,
    // Longer than the wait for it to stop, or it would seem to have been stopped.
    LINGER_SECONDS: (2 * patience.stopping) / SECOND,
  };
  return {
    name: CONTAINER,
    image,
    imagePullPolicy: "IfNotPresent",
    command: ["python3", "-c", readProbe()],
    env: [
      { name: "READY_ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
      ...Object.entries(env).map(([name, value]) => ({ name, value: String(value) })),
    ],
    readinessProbe: { tcpSocket: { port: READY_PORT }, periodSeconds: 1 },
    terminationMessagePolicy: "FallbackToLogsOnError",
    resources: { requests: { cpu: "10m", memory: "32Mi" }, limits: { cpu: "200m", memory: "64Mi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
}

/** Should we be killed, the cluster ends the Job and then deletes it, with its pod and its policy. */
export function job(home: KubeObject, name: string, sample: Sample, patience: Patience): object {
  const longest = patience.placing + patience.starting + answering(patience) + patience.stopping;
  return {
    metadata: { namespace: home.metadata.name, name, labels: { [VERIFY_LABEL]: name } },
    spec: {
      template: podTemplate(home, name, sample, patience),
      backoffLimit: 0,
      activeDeadlineSeconds: Math.ceil(longest / SECOND),
      ttlSecondsAfterFinished: 10,
    },
  };
}

/** It selects the Job's pod alone. */
export function policy({ namespace, name, uid }: Metadata): object {
  return {
    metadata: {
      namespace,
      name,
      labels: { [VERIFY_LABEL]: name },
      ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name, uid }],
    },
    spec: {
      selector: { matchLabels: { [VERIFY_LABEL]: name } },
      process: { matchPaths: MARKED_PATHS.map((path) => ({ path })) },
      action: "Block",
      severity: 1,
      tags: ["pulumi-kubearmor-verify"],
      message: "Expected: pulumi-kubearmor is proving that a policy blocks.",
    },
  };
}
