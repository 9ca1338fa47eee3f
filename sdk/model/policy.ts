import { z } from "zod";
import { connectionFields } from "./cluster.ts";
import { duration } from "./duration.ts";
import { declaredPools } from "./enforcer.ts";
import { checkStages, limit, limitFields, paceFields, stageFields } from "./pace.ts";
import { labelSelector, namespaceGlob, namespaceName, workloadGlob } from "./selection-schemas.ts";

export const DEFAULT_STAGES = ["canary", "stateless", "stateful", "daemons"] as const;

const text = z.string().min(1);
const given = (...values: unknown[]): number => values.filter((value) => value !== undefined).length;

export const podTest = z
  .strictObject({
    confined: z.boolean().optional().describe("Whether KubeArmor confines the pod."),
    container: text.optional().describe("The name of a container or native sidecar."),
    image: text.optional().describe("A glob for that container's image."),
    annotation: text.optional().describe("The key of an annotation."),
    label: text.optional().describe("The key of a label."),
    value: z.string().optional().describe("The value of that annotation or label."),
  })
  .refine(
    (test) => given(test.confined, test.container, test.annotation, test.label) === 1,
    "give one of confined, container, annotation and label",
  )
  .refine((test) => given(test.image) <= given(test.container), { path: ["image"], error: "needs container" })
  .refine((test) => given(test.value) <= given(test.annotation, test.label), {
    path: ["value"],
    error: "needs annotation or label",
  });

const kubearmorInjector = z.strictObject({
  webhook: text.describe("The name of KubeArmor's MutatingWebhookConfiguration."),
  enforcer: z
    .enum(["auto", "apparmor", "bpf"])
    .optional()
    .describe("What a preview assumes before nodes are labelled."),
  nodePools: declaredPools.optional().describe("The same for the nodes of each pool, in place of enforcer."),
});

const optOut = z
  .strictObject({
    label: text.optional().describe("The key of the pod label that turns injection off."),
    annotation: text.optional().describe("The key of the pod annotation that turns injection off."),
    value: z.string().describe("The value that turns it off."),
  })
  .refine(({ label, annotation }) => given(label, annotation) === 1, "give one of label and annotation");

const injector = z
  .strictObject({
    kubearmor: kubearmorInjector.optional().describe("Exempt by a match condition on KubeArmor's webhook."),
    webhook: text
      .optional()
      .describe("Exempt by a match condition on this MutatingWebhookConfiguration, such as an InjectionWebhook's."),
    optOut: optOut.optional().describe("Exempt by a label or annotation on the pod template."),
  })
  .refine(
    (kinds) => given(kinds.kubearmor, kinds.webhook, kinds.optOut) === 1,
    "give one of kubearmor, webhook and optOut",
  );

const limits = {
  ...limitFields,
  pods: limit.describe("Pods in flight at once. A percentage gives at least 5."),
  podsPerNode: limit.optional().describe("Pods in flight at once from any one node. A percentage gives at least 5."),
};

const stage = z.strictObject({
  ...stageFields,
  selector: labelSelector.optional().describe("Picks workloads by their labels."),
  concurrency: z.strictObject(limits).partial().optional().describe("In place of the run's."),
});

export const PREFLIGHT_IMAGE = "registry.k8s.io/pause:3.10";

const preflight = z.strictObject({
  image: text.default(PREFLIGHT_IMAGE).describe("The image of the throwaway Job. It must run as any user."),
  imagePullSecrets: z.array(text).optional().describe("Secrets, in the Job's namespace, to pull it with."),
  namespace: namespaceName.optional().describe("Where the Job runs; without it, beside the first workloads."),
  labels: z.record(z.string(), z.string()).optional().describe("For its pod, where injection is by label."),
  annotations: z.record(z.string(), z.string()).optional().describe("For its pod, where injection is by annotation."),
});

const skipOrRestart = z.enum(["skip", "restart"]).default("skip");

/** What is restarted, and at what pace: the part that `KubeArmor`'s `restart` shares with `StagedRestart`. */
export const restartFields = {
  triggers: z.array(z.json()).default([]).describe("A change starts a new run."),
  namespaces: z
    .array(namespaceGlob)
    .optional()
    .describe("Only these namespaces (globs). The system's and the provider's are reached only by exact name."),
  excludeNamespaces: z.array(namespaceGlob).default([]).describe("Never these namespaces (globs)."),
  namespaceSelector: labelSelector.optional().describe("Only namespaces with these labels."),
  exclude: z.array(workloadGlob).default([]).describe("Never these workloads (globs)."),
  selector: labelSelector.optional().describe("Only workloads with these labels, on themselves or their pods."),
  statefulSets: skipOrRestart.describe("Whether StatefulSets are restarted, or listed with the command to run."),
  daemonSets: skipOrRestart.describe("Whether DaemonSets are restarted, or listed with the command to run."),
  allowDowntime: z.array(workloadGlob).default([]).describe("Workloads (globs) that may go to zero Ready pods."),
  allowDataLoss: z
    .array(workloadGlob)
    .default([])
    .describe("Workloads (globs) whose data may go with their pods, as in an emptyDir. Others are skipped."),
  stopFirst: z
    .array(workloadGlob)
    .default([])
    .describe("Workloads (globs) whose old pod is gone before the new one starts. It implies their downtime."),
  dropContainers: z
    .array(text)
    .default([])
    .describe("Injected containers that new pods may lack. Losing any other is a failure."),
  allowOperatorOwned: z
    .array(workloadGlob)
    .default([])
    .describe("Workloads (globs) that may be evicted although an operator owns them."),
  prefer: z.enum(["evict", "surge"]).default("evict").describe("The method for Deployments that could go either way."),
  ...paceFields,
  stages: z.array(stage).min(1).optional().describe("In order. A workload joins the first that picks it."),
  concurrency: paceFields.concurrency
    .unwrap()
    .extend({ pods: limits.pods.default("10%"), podsPerNode: limits.podsPerNode })
    .prefault({})
    .describe("How much is in flight at once."),
  soak: paceFields.soak.describe("How long a workload's first new pod stays Ready before the rest follow."),
  warmUp: duration
    .optional()
    .describe(
      "How long each new pod is given before an old one goes, if it is behind a Service and has no readiness probe. Without it, 4 × soak.",
    ),
  rollback: z.boolean().default(true).describe("Undo a failed surge; with an injector, also exempt the workload."),
  logTail: z
    .int()
    .min(0)
    .max(200)
    .default(0)
    .describe("Lines of a failed pod's log to print before it is removed. They reach neither state nor record."),
  onDrift: z
    .enum(["warn", "restart"])
    .default("warn")
    .describe("What a refresh leads to when pods slipped past the webhook after a finished run."),
  whileHalted: z
    .enum(["warn", "fail"])
    .default("warn")
    .describe("Whether the updates that follow a halt succeed with a warning, or fail until it is lifted."),
  preflight: z
    .union([z.boolean(), preflight], "expected true, false or an object")
    .default(true)
    .describe("Before anything is touched, prove that the cluster can start an injected pod."),
};

const goalFields = {
  until: podTest.optional().describe("What a current pod carries. Without it, one created since triggers changed."),
  where: podTest.optional().describe("Only pods that match."),
  injector: injector.optional().describe("How to exempt a workload on rollback."),
};

export function stageNames({ stages }: { stages?: Stage[] }): readonly string[] {
  return stages?.map(({ name }) => name) ?? DEFAULT_STAGES;
}

/** The checks across `restartFields`, for `superRefine`. */
export function checkRestart(settings: { stages?: Stage[]; through?: string }, context: z.RefinementCtx): void {
  checkStages(settings, stageNames(settings), context);
}

export const restartPolicy = z
  .strictObject({ ...goalFields, ...restartFields })
  .superRefine(checkRestart)
  .refine(({ until, triggers }) => until !== undefined || triggers.length > 0, {
    path: ["until"],
    error: "give until or triggers, or nothing tells an old pod from a new one",
  });

/** The arguments of `StagedRestart`. */
export const stagedRestartArgs = restartPolicy.safeExtend(connectionFields);

export type Policy = z.output<typeof restartPolicy>;
export type PolicyInput = z.input<typeof restartPolicy>;
export type PodTest = z.output<typeof podTest>;
export type Stage = z.output<typeof stage>;
export type OptOut = z.output<typeof optOut>;
export type PreflightSettings = z.output<typeof preflight>;
