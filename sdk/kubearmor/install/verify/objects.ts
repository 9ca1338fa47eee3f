/** The pod of a proof, and the policy that must block it. */
import { podUserIn, type Throwaway, throwawayPod } from "../../../fleet/throwaway.ts";
import { SECOND } from "../../../model/duration.ts";
import type { KubeObject, Metadata, PodTemplate } from "../../../model/kubernetes.ts";
import { VERIFY_LABEL } from "../../../model/verification.ts";
import { MARKED_PATHS, readProbe, READY_PORT } from "./probe.ts";
import type { Sample } from "./samples.ts";
import type { Timeouts } from "./timeouts.ts";

export const CONTAINER = "verify";

export function podTemplate(home: KubeObject, name: string, sample: Sample, timeouts: Timeouts): PodTemplate {
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: [sample.node] }] }];
  return throwawayPod({
    role: "verify",
    user: podUserIn(home),
    noMesh: true,
    labels: { [VERIFY_LABEL]: name },
    container: container(sample, timeouts),
    spec: {
      terminationGracePeriodSeconds: 10,
      // A pod with a nodeName would skip the scheduler, and so the Binding at which a profile may be given.
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      tolerations: sample.taints.map(({ key, effect }) => ({ key, effect, operator: "Exists" })),
    },
  });
}

function container({ image, enforcer }: Sample, timeouts: Timeouts): Throwaway["container"] {
  const env = {
    ENFORCER: enforcer,
    MARKED: MARKED_PATHS[0],
    LABEL_FILE: "/proc/self/attr/current",
    ANSWER_FILE: "/dev/termination-log",
    READY_PORT,
    RULES_SECONDS: timeouts.rules / SECOND,
    LEAST_HOLD_SECONDS: timeouts.leastHold / SECOND,
    MOST_HOLD_SECONDS: timeouts.mostHold / SECOND,
    // The program must outlast the wait for it to stop, or its own end would look like a stop.
    LINGER_SECONDS: (timeouts.receipt + 2 * timeouts.stopping) / SECOND,
  };
  return {
    name: CONTAINER,
    image,
    imagePullPolicy: "IfNotPresent",
    command: ["python3", "-c", readProbe()],
    env: [
      { name: "READY_ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } as object },
      ...Object.entries(env).map(([name, value]) => ({ name, value: String(value) })),
    ],
    readinessProbe: { tcpSocket: { port: READY_PORT }, periodSeconds: 1 },
    terminationMessagePolicy: "FallbackToLogsOnError",
    resources: { requests: { cpu: "10m", memory: "32Mi" }, limits: { cpu: "200m", memory: "64Mi" } },
  };
}

/** The policy selects the Job's pod alone. The Job owns it, so it goes with the Job even if this process is killed. */
export function policy({ namespace, name, uid }: Metadata): { metadata: Omit<Metadata, "uid">; spec: object } {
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
