import { z } from "zod";
import { agentRollout } from "../../sdk/model/agent-rollout.ts";
import { duration, milliseconds, SECOND } from "../../sdk/model/duration.ts";
import { declaredPools } from "../../sdk/model/enforcer.ts";
import { LOG_TLS_SECRETS } from "../../sdk/model/installation.ts";
import { rolloutSettings } from "../../sdk/model/security-policy/rollout.ts";
import { namespaceName } from "../../sdk/model/selection-schemas.ts";
import { VERIFY_MODES } from "../../sdk/model/verification.ts";
import { ENVIRONMENT_NAMES } from "./environments.ts";
import { DEFAULT_REGISTRY, images } from "./images.ts";
import { extraArgs, labels, objectName, podFields, port, startupTaint, text, unsafeArgs } from "./pod.ts";
import { DEFAULT_RELAY_VERSION, DEFAULT_VERSION, releaseTag, version } from "./version.ts";

/** What every part of the install shares. */
const sharedFields = {
  namespace: namespaceName.default("kubearmor").describe("Where it is installed."),
  version: version.default(DEFAULT_VERSION).describe("The KubeArmor release, from v1.5.3."),
  registry: z
    .string()
    .regex(
      /^[A-Za-z0-9.-]+(?::\d+)?(?:\/[a-z0-9._-]+)*$/,
      'expected a host and path, such as "mirror.example/kubearmor"',
    )
    .default(DEFAULT_REGISTRY)
    .describe("What stands before the name of each of KubeArmor's images, for a mirror."),
  images,
  imagePullSecrets: z.array(objectName).default([]).describe("Secrets in the namespace, to pull every image with."),
  imagePullPolicy: z
    .enum(["IfNotPresent", "Always", "Never"])
    .default("IfNotPresent")
    .describe("When images are pulled."),
  readyTimeout: duration
    .refine((value) => milliseconds(value) >= SECOND, "must be a second or longer")
    .default("10m")
    .describe("The longest wait for a part to work, and in an upgrade for each node's new agent."),
};

/** What `Agent` hands to `Controller`. */
export const agentRef = z.strictObject({
  ...sharedFields,
  nodePools: declaredPools.optional().describe("What each pool's nodes will enforce with, where that was given."),
});

const hostFields = {
  environment: z
    .enum(["auto", ...ENVIRONMENT_NAMES])
    .default("auto")
    .describe("Decides the runtime's socket and the host paths. auto reads it from the Nodes."),
  btf: z.boolean().optional().describe("Whether the kernels have BTF. Without it, it is judged by their versions."),
  socket: z
    .string()
    .regex(/^(?:\/[\w.-]+){2,}$/, 'expected a path on the node, such as "/run/containerd/containerd.sock"')
    .optional()
    .describe("The container runtime's socket, in place of the environment's."),
};

export const DEFAULT_POOL = "default";

const nodePool = z.strictObject({
  name: z
    .string()
    .regex(/^[a-z0-9](?:[a-z0-9-]{0,30}[a-z0-9])?$/, "expected at most 32 lower-case letters, digits and dashes")
    .refine((name) => name !== DEFAULT_POOL && !name.startsWith("auto-"), "is kept for detected pools; rename it")
    .describe("Its DaemonSet is kubearmor-<name>."),
  nodeSelector: labels
    .refine((selector) => Object.keys(selector).length > 0, "give at least one label")
    .describe("The labels of its nodes."),
  enforcer: declaredPools.element.shape.enforcer,
  ...hostFields,
});

const posture = z.enum(["audit", "block"]).default("audit");
const visibility = z.array(z.enum(["process", "file", "network", "capabilities", "dns", "ima"]));

const ownPosture = posture.unwrap().optional();
const namespacePosture = z.strictObject({
  file: ownPosture.describe("For files and processes."),
  network: ownPosture.describe("For the network."),
  capabilities: ownPosture.describe("For capabilities."),
  visibility: visibility.optional().describe("The events that are logged for its pods."),
});

const relay = z.strictObject({
  enabled: z.boolean().default(false).describe("Whether it runs. It must be a plain value."),
  version: releaseTag.default(DEFAULT_RELAY_VERSION).describe("Its release, which is numbered apart."),
  stdout: z
    .array(z.enum(["alerts", "logs", "messages"]))
    .default(["alerts"])
    .describe("The feeds that it prints, for a log collector."),
  tlsSecret: objectName
    .optional()
    .describe("With the agent's tlsSecret: a Secret of ca.crt, server.crt, server.key, client.crt and client.key."),
  ...podFields,
});

/** The arguments that `KubeArmor` and `Agent` both have at their top. */
export const installFields = {
  ...sharedFields,
  createNamespace: z
    .boolean()
    .default(true)
    .describe("Creates the namespace if need be, and labels it for privileged pods. It must be a plain value."),
  manageCrds: z.boolean().default(true).describe("False where the CRDs come from elsewhere. It must be a plain value."),
  takeOver: z.boolean().default(false).describe("Replaces upstream's chart or operator, and keeps the policies."),
  enforcer: z
    .enum(["auto", "apparmor", "bpf"])
    .default("auto")
    .describe("auto lets each node's agent choose; apparmor or bpf states the preference for all."),
  ...hostFields,
  nodePools: z
    .array(nodePool)
    .max(16)
    .refine((pools) => new Set(pools.map(({ name }) => name)).size === pools.length, "two pools have the same name")
    .default([])
    .describe("Nodes that need an agent of their own. A node joins the first that picks it."),
  defaultPosture: z
    .strictObject({
      file: posture.describe("For files and processes."),
      network: posture.describe("For the network."),
      capabilities: posture.describe("For capabilities."),
    })
    .prefault({})
    .describe("What happens to whatever an Allow policy leaves out."),
  visibility: visibility.default(["process", "network"]).describe("The events that are logged for pods."),
  namespacePostures: z
    .record(namespaceName, namespacePosture)
    .default({})
    .describe(
      "By namespace: `file`, `network`, `capabilities` and `visibility` of its own. It must be a plain object.",
    ),
  postureRollout: z
    .union([z.literal(false), rolloutSettings], 'expected false, or an object such as { trial: "1h" }')
    .optional()
    .describe(
      "As a policy's rollout, for a posture that would newly block. false applies it at once. It must not be an Output.",
    ),
  hostVisibility: visibility.default([]).describe("The events that are logged for nodes."),
  hostPolicies: z.boolean().default(false).describe("Enforces KubeArmorHostPolicy, which is ignored otherwise."),
  untrackedNamespaces: z
    .array(namespaceName)
    .default([])
    .describe(
      "Where no policy is enforced, besides kube-system and the install's own. On BPF-LSM, exclude them in each policy too.",
    ),
  clusterName: text.default("default").describe("The cluster's name in alerts."),
  alertThrottling: z
    .strictObject({
      enabled: z.boolean().default(true).describe("Whether alerts are throttled."),
      maxPerSecond: z.int().min(1).default(10).describe("The most alerts a second from one container."),
      seconds: z.int().min(1).default(30).describe("How long its alerts are then dropped."),
    })
    .prefault({})
    .describe("Limits a flood of alerts."),
  logTls: z
    .boolean()
    .optional()
    .describe(
      "Mutual TLS for the log feeds, with certificates that it makes. It is on unless the agent has a tlsSecret. " +
        "It must be a plain value.",
    ),
  relay: relay.prefault({}).describe("Gathers the agents' feeds behind one Service. It plays no part in enforcement."),
};

const setBy = (argument: string): string => `this flag is set by ${argument}`;

/** `Agent` has these at its top, and `KubeArmor` under `agent`. */
export const agentFields = {
  ...podFields,
  tolerations: podFields.tolerations
    .unwrap()
    .default([{ operator: "Exists" }])
    .describe("The taints that its pods tolerate."),
  startupTaint,
  maxUnavailable: z
    .union(
      [z.int().min(1), z.string().regex(/^(?:100|[1-9]\d?)%$/)],
      'expected a whole number from 1, or a percentage such as "10%"',
    )
    .optional()
    .describe("The most of a pool's agents that an upgrade replaces at once. Without it, 10%; with rollout: false, 1."),
  rollout: z
    .union([z.literal(false), agentRollout], 'expected false, or an object such as { bake: "10m" }')
    .prefault({})
    .describe("The pace of an upgrade, which is staged and reverted on harm. false makes it a plain rolling update."),
  logPort: port.default(32767).describe("The log feed, on each node's addresses."),
  // Upstream's 32766 is in the NodePort range. A Service that drew it would take the probes, and every agent be killed.
  healthPort: port.default(29766).describe("The health service, on each node's addresses."),
  tlsSecret: objectName
    .optional()
    .describe("In place of logTls: a kubernetes.io/tls Secret holding your own CA, for the feed and its clients."),
  extraArgs: extraArgs({
    annotateResources: "this flag makes every agent patch pod templates, which restarts workloads",
    procfsMount: "without the host's /proc, a restarting agent unloads profiles that are in use",
    k8s: "without Kubernetes the agent loads no profile for new pods",
    enableKubeArmorPolicy: "without container policies the agent loads no profile for new pods",
    lsm: setBy("enforcer"),
    criSocket: setBy("socket"),
    gRPC: setBy("logPort"),
    gRPCHealthPort: setBy("healthPort"),
    tlsEnabled: setBy("logTls or tlsSecret"),
    tlsCertPath: "the agent would not find its authority, and exit",
    tlsCertProvider: "the agent can only sign a certificate for itself, and exits if it is told to load one",
    enableKubeArmorHostPolicy: setBy("hostPolicies"),
    untrackedNs: setBy("untrackedNamespaces"),
    visibility: setBy("visibility"),
    hostVisibility: setBy("hostVisibility"),
    cluster: setBy("clusterName"),
    defaultFilePosture: setBy("defaultPosture"),
    defaultNetworkPosture: setBy("defaultPosture"),
    defaultCapabilitiesPosture: setBy("defaultPosture"),
    alertThrottling: setBy("alertThrottling"),
    maxAlertPerSec: setBy("alertThrottling"),
    throttleSec: setBy("alertThrottling"),
  }),
  unsafeArgs,
  unsafeUnloadProfiles: z
    .boolean()
    .default(false)
    .describe(
      "Lets the agent unload each AppArmor profile that it updates, as upstream's does. Its pods lose it for good.",
    ),
};

const agentObject = z.strictObject({
  ...installFields,
  ...agentFields,
  verify: z
    .enum(VERIFY_MODES)
    .default("warn")
    .describe("With off, the canaries of an upgrade need not show on a throwaway pod that a policy blocks."),
});

export type AgentSettings = z.output<typeof agentObject>;
export type SharedSettings = z.output<typeof agentRef>;
export type HostSettings = z.output<z.ZodObject<typeof hostFields>>;

/** Reports a wrong combination, at the path of the field to change. */
export type Refuse = (path: PropertyKey[], message: string) => void;

export function refuser(context: z.RefinementCtx, ...prefix: PropertyKey[]): Refuse {
  return (path, message) => context.addIssue({ code: "custom", path: [...prefix, ...path], message });
}

export function checkAgent(settings: AgentSettings, refuseOwn: Refuse, refuseInstall: Refuse): void {
  const { logPort, healthPort, logTls, tlsSecret, relay } = settings;
  if (logPort === healthPort) refuseOwn(["healthPort"], "must differ from logPort");
  if (logTls && (tlsSecret ?? relay.tlsSecret) !== undefined) {
    refuseInstall(["logTls"], "makes its own certificates; remove it, or the tlsSecret of the agent and the relay");
  } else if (relay.enabled && (tlsSecret === undefined) !== (relay.tlsSecret === undefined)) {
    refuseInstall(["relay", "tlsSecret"], "the relay and the agent must both have a tlsSecret, or neither");
  }
}

/** Whether the install makes the log feeds' certificates itself. */
export function hasLogTls({ logTls, tlsSecret }: Pick<AgentSettings, "logTls" | "tlsSecret">): boolean {
  return logTls ?? tlsSecret === undefined;
}

/** The Secret that each part mounts for the log feed's TLS. */
export function tlsSecrets(settings: AgentSettings): { agent?: string; relay?: string } {
  return hasLogTls(settings)
    ? { agent: LOG_TLS_SECRETS.authority, relay: LOG_TLS_SECRETS.certificates }
    : { agent: settings.tlsSecret, relay: settings.relay.tlsSecret };
}

export const agentArgs = agentObject.superRefine((settings, context) =>
  checkAgent(settings, refuser(context), refuser(context)),
);

/** The arguments that decide which resources exist, and so cannot wait for an Output. */
export const PLAIN_INSTALL_ARGS = [
  "namespacePostures",
  "postureRollout",
  "createNamespace",
  "manageCrds",
  "logTls",
  "relay.enabled",
];
