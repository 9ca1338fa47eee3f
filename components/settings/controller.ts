import { z } from "zod";
import { MIXED_NODES } from "../../sdk/kubearmor/injection/decision.ts";
import { duration, HOUR, milliseconds } from "../../sdk/model/duration.ts";
import { agentRef, refuser, type Refuse } from "./agent.ts";
import { whyMirrorIsIncomplete } from "./images.ts";
import { objectName, podFields, port, text } from "./pod.ts";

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
  port: port.default(9443).describe("The webhook's port, which the API server must reach."),
  healthPort: port.default(8081).describe("The port of its probes."),
};

/** `Controller` has these at its top, and `KubeArmor` under `injection`. */
export const decisionFields = {
  mixedNodes: z
    .enum(MIXED_NODES)
    .default("skip")
    .describe("For a pod that could reach nodes with and without AppArmor: steer keeps it to those with."),
};

const controllerObject = z.strictObject({
  agent: agentRef.describe("The Agent, or its ref output. The controller starts once the agents are ready."),
  certificate,
  ...controllerFields,
  ...decisionFields,
});

export type ControllerSettings = z.output<typeof controllerObject>;

/** `refuse` is for the fields of `controllerFields`, and `refuseShared` for those that come from the agent. */
export function checkController(
  { port, healthPort, securityContext, agent }: Pick<ControllerSettings, "agent" | keyof typeof controllerFields>,
  refuse: Refuse,
  refuseShared: Refuse,
): void {
  if (port === healthPort) refuse(["healthPort"], "must differ from port");
  if (securityContext.runAsUser === 0 && securityContext.runAsNonRoot !== false) {
    refuse(["securityContext", "runAsUser"], "the controller would not start as root; choose another user");
  }
  const incomplete = whyMirrorIsIncomplete(agent);
  if (incomplete) refuseShared(["images", "node"], incomplete);
}

export const controllerArgs = controllerObject.superRefine((settings, context) =>
  checkController(settings, refuser(context), refuser(context, "agent")),
);

/** What `Controller` hands to `Webhook`. */
export const controllerRef = z.strictObject({
  namespace: agentRef.shape.namespace,
  readyTimeout: agentRef.shape.readyTimeout,
  certManager: z.boolean().describe("Whether cert-manager supplies the CA."),
  caBundle: z.string().describe("Otherwise the CA to trust, in base64."),
  revision: text.describe("Changes whenever the controller's pods do."),
  mixedNodes: z.enum(MIXED_NODES).describe("What it does where nodes differ."),
  nodePools: agentRef.shape.nodePools,
});

export const PLAIN_CERTIFICATE_ARGS = ["certificate.certManager", "certificate.issuerRef"];
