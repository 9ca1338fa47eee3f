import { z } from "zod";

export const text = z.string().min(1);
export const port = z.int().min(1).max(65535);
export const labels = z.record(text, z.string());
export const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?$/, "expected the name of a Kubernetes object");

const QUANTITY = 'expected a quantity such as "100m" or "64Mi"';
const quantities = z.record(text, z.string(QUANTITY).regex(/^\d*\.?\d+(?:[mk]|[KMGTPE]i|[MGTPE]|e\d+)?$/, QUANTITY));

const resources = z.strictObject({
  requests: quantities.optional().describe("What the scheduler sets aside."),
  limits: quantities.optional().describe("The most that the container may use."),
});

const toleration = z.strictObject({
  key: z.string().optional().describe("The taint's key; without it, every taint."),
  operator: z.enum(["Exists", "Equal"]).optional().describe("Whether the value is compared."),
  value: z.string().optional().describe("The taint's value, for Equal."),
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional().describe("Without it, every effect."),
  tolerationSeconds: z.int().optional().describe("How long a NoExecute taint is tolerated."),
});

const TAINT_KEY = /^(?:(?=[^/]{1,253}\/)[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*\/)?[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/;
/** The taints by which Kubernetes and autoscalers keep pods off a node that is unwell, leaving, or not for them. */
const OTHERS_TAINTS =
  /^(?:node(?:-role|\.cloudprovider)?\.kubernetes\.io|karpenter\.sh)\/|ClusterAutoscaler$|^CriticalAddonsOnly$/;

export const startupTaint = z
  .string()
  .regex(TAINT_KEY, 'expected the key alone, such as "example.com/kubearmor", with no value or effect')
  .refine(
    (key) => !OTHERS_TAINTS.test(key),
    "belongs to Kubernetes or an autoscaler, and every agent would remove it; choose a key of your own",
  )
  .optional()
  .describe("The key of a taint that new nodes join with. It is removed from each once its agent enforces.");

const profile = z.strictObject({
  type: z.enum(["RuntimeDefault", "Localhost", "Unconfined"]).describe("Where the profile comes from."),
  localhostProfile: text.optional().describe("The profile on the node, for Localhost."),
});

const securityContext = z.strictObject({
  privileged: z.boolean().optional().describe("Runs with every privilege of the host."),
  allowPrivilegeEscalation: z.boolean().optional().describe("Lets a process gain privileges."),
  readOnlyRootFilesystem: z.boolean().optional().describe("Mounts the image read-only."),
  runAsNonRoot: z.boolean().optional().describe("Refuses to start as root."),
  runAsUser: z.int().min(0).optional().describe("The user id."),
  runAsGroup: z.int().min(0).optional().describe("The group id."),
  capabilities: z
    .strictObject({
      add: z.array(text).optional().describe("Capabilities to add."),
      drop: z.array(text).optional().describe("Capabilities to drop."),
    })
    .optional()
    .describe("Linux capabilities."),
  seccompProfile: profile.optional().describe("The seccomp profile."),
  appArmorProfile: profile.optional().describe("The AppArmor profile."),
  seLinuxOptions: z
    .strictObject({
      user: text.optional().describe("The SELinux user."),
      role: text.optional().describe("The SELinux role."),
      type: text.optional().describe("The SELinux type."),
      level: text.optional().describe("The SELinux level."),
    })
    .optional()
    .describe("The SELinux context."),
});

/** What can be set on the pods of the agent, the controller and the relay alike. */
export const podFields = {
  resources: resources
    .default({ requests: { cpu: "10m", memory: "64Mi" } })
    .describe("The main container's requests and limits."),
  tolerations: z.array(toleration).default([]).describe("The taints that its pods tolerate."),
  nodeSelector: labels.default({}).describe("Only Linux nodes with these labels."),
  priorityClassName: objectName
    .optional()
    .describe("Its priority class. Without one, the agent and the controller outrank workloads and preempt none."),
  securityContext: securityContext.default({}).describe("Each field replaces the main container's default."),
  podLabels: labels.default({}).describe("Added to its pods."),
  podAnnotations: labels.default({}).describe("Added to its pods."),
};

export type PodSettings = z.output<z.ZodObject<typeof podFields>>;

const flag = z.string().regex(/^--?[A-Za-z][\w-]*(?:=.*)?$/s, 'expected one flag, as "-name" or "-name=value"');

export const unsafeArgs = z.array(flag).default([]).describe("Flags that are passed unchecked, last of all.");

/** Further flags, less those in `refused`, which says why not. */
export function extraArgs(refused: Record<string, string>): z.ZodDefault<z.ZodArray<z.ZodString>> {
  const reasons = new Map(Object.entries(refused));
  const allowed = flag.superRefine((arg, context) => {
    const reason = reasons.get(arg.replace(/^-+|=.*/gs, ""));
    if (reason) context.addIssue({ code: "custom", message: `${reason}; to pass it regardless, use unsafeArgs` });
  });
  return z.array(allowed).default([]).describe("Further flags. One that would break a promise is refused.");
}
