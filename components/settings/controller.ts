import { z } from "zod";
import { MIXED_NODES } from "../../sdk/injectors/kubearmor/decision.ts";
import { duration, HOUR, milliseconds } from "../../sdk/model/duration.ts";
import { SERVERS, type Server } from "../../sdk/model/installation.ts";
import { agentRef, refuser, type Refuse } from "./agent.ts";
import { DEFAULT_REGISTRY } from "./images.ts";
import { extraArgs, objectName, podFields, port, text, unsafeArgs } from "./pod.ts";
import { atLeast } from "./version.ts";

export const DEFAULT_WEBHOOK_PORT = 9443;

const issuerRef = z.strictObject({
  name: objectName.describe("The issuer's name."),
  kind: text.default("Issuer").describe("Issuer, ClusterIssuer or an external issuer's kind."),
  group: text.default("cert-manager.io").describe("The issuer's API group."),
});

export const certificateValidity = duration
  .refine((value) => milliseconds(value) >= HOUR && milliseconds(value) <= 3650 * 24 * HOUR, "expected 1h to 3650d")
  .default("730d")
  .describe("How long it is valid. It is renewed once half of that has passed.");

export const certificate = z
  .strictObject({
    validity: certificateValidity,
    certManager: z.boolean().default(false).describe("Has cert-manager issue and renew it. It must be a plain value."),
    issuerRef: issuerRef.optional().describe("With certManager, an issuer of yours in place of a private CA."),
  })
  .refine(({ certManager, issuerRef }) => certManager || !issuerRef, {
    path: ["issuerRef"],
    error: "needs certManager",
  })
  .prefault({})
  .describe("The webhook's serving certificate.");

/** `Controller` has these at its top, and `KubeArmor` under `controller`. */
export const controllerFields = {
  ...podFields,
  replicas: z.int().min(1).default(2).describe("While none is ready, new pods start unconfined."),
  hostNetwork: z
    .boolean()
    .default(false)
    .describe("For an API server that cannot reach pods, as on EKS with an overlay."),
  port: port.default(DEFAULT_WEBHOOK_PORT).describe("The webhook's port, which the API server must reach."),
  healthPort: port.default(8081).describe("The port of its probes."),
  extraArgs: extraArgs({
    annotateExisting: "this flag makes the controller restart running workloads, with no health check",
    "leader-elect": "every replica serves the webhook, and none has the right to a lease",
    "webhook-port": "this flag is set by port",
    "health-probe-bind-address": "this flag is set by healthPort",
  }),
  unsafeArgs,
};

/** `Controller` has these at its top, and `KubeArmor` under `injection`. */
export const serverFields = {
  server: z
    .enum(SERVERS)
    .optional()
    .describe("Whose controller serves the webhook: built-in, unless registry lacks images.node or it is given flags."),
  mixedNodes: z
    .enum(MIXED_NODES)
    .default("skip")
    .describe("For a pod that could reach nodes with and without AppArmor: steer keeps it to those with."),
};

const controllerObject = z.strictObject({
  agent: agentRef.describe("The Agent, or its ref output. The controller starts once the agents are ready."),
  certificate,
  ...controllerFields,
  ...serverFields,
});

export type ControllerSettings = z.output<typeof controllerObject>;

type ServerSettings = Omit<ControllerSettings, "certificate">;

const hasFlags = ({ extraArgs, unsafeArgs }: ServerSettings): boolean => extraArgs.length + unsafeArgs.length > 0;

/** Why a program that names no server keeps upstream's: the built-in one might not start with its arguments. */
export function whyUpstream(settings: ServerSettings): string | undefined {
  const { server, agent } = settings;
  if (server !== undefined) return undefined;
  if (hasFlags(settings)) return "the controller is given flags, which are upstream's. Remove them";
  if (agent.registry === DEFAULT_REGISTRY || agent.images.node !== undefined) return undefined;
  return "registry is set, and the nodes may be unable to pull Node.js. Mirror that too, and name it in images.node";
}

export function chosenServer(settings: ServerSettings): Server {
  return settings.server ?? (whyUpstream(settings) ? "upstream" : "built-in");
}

/** `refuse` is for the fields of `controllerFields`, and `refuseServer` for those of `serverFields`. */
export function checkController(settings: ServerSettings, refuse: Refuse, refuseServer: Refuse): void {
  const { port, healthPort, securityContext, agent, mixedNodes } = settings;
  if (port === healthPort) refuse(["healthPort"], "must differ from port");
  if (securityContext.runAsUser === 0 && securityContext.runAsNonRoot !== false) {
    refuse(["securityContext", "runAsUser"], "the controller would not start as root; choose another user");
  }
  if (chosenServer(settings) === "built-in") {
    if (hasFlags(settings))
      refuseServer(["server"], "the built-in controller takes no extraArgs or unsafeArgs; remove them");
    return;
  }
  if (port !== DEFAULT_WEBHOOK_PORT && !atLeast(agent.version, "1.6.0"))
    refuse(["port"], "can be set from version v1.6.0");
  if (mixedNodes === "steer") {
    refuseServer(
      ["mixedNodes"],
      `only the built-in controller steers, and ${whyUpstream(settings) ?? "server is upstream"}`,
    );
  }
}

export const controllerArgs = controllerObject.superRefine((settings, context) =>
  checkController(settings, refuser(context), refuser(context)),
);

/** What `Controller` hands to `Webhook`. */
export const controllerRef = z.strictObject({
  namespace: agentRef.shape.namespace,
  readyTimeout: agentRef.shape.readyTimeout,
  certManager: z.boolean().describe("Whether cert-manager supplies the CA."),
  caBundle: z.string().describe("Otherwise the CA to trust, in base64."),
  revision: text.describe("Changes whenever the controller's pods do."),
  // The ref of a stack that an earlier release updated last has none.
  server: z.enum(SERVERS).optional().describe("Whose controller it is; without it, upstream's."),
  mixedNodes: z.enum(MIXED_NODES).optional().describe("What the built-in one does where nodes differ."),
});

export const PLAIN_CERTIFICATE_ARGS = ["certificate.certManager", "certificate.issuerRef"];
