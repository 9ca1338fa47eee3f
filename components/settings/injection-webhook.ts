import { z } from "zod";
import { connectionFields } from "../../sdk/model/cluster.ts";
import { duration } from "../../sdk/model/duration.ts";
import { podTest, PREFLIGHT_IMAGE } from "../../sdk/model/policy.ts";
import { labelSelector, namespaceName } from "../../sdk/model/selection-schemas.ts";
import { refuser } from "./agent.ts";
import { certificateValidity } from "./controller.ts";
import { checkInjection, injectionFields, type Injection } from "./injection.ts";

const objectName = z
  .string()
  .regex(/^(?=.{1,253}$)[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?$/, "expected the name of a Kubernetes object");
const strings = z.record(z.string(), z.string()).default({});
const shared = injectionFields.injection.unwrap();

const fields = z.strictObject({
  service: z
    .strictObject({
      namespace: namespaceName.describe("Its namespace, which must exist and is never injected."),
      name: z
        .string()
        .regex(/^[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?$/, "expected the name of a Service")
        .describe("Its name."),
      port: z.int().min(1).max(65_535).default(443).describe("Its port."),
    })
    .describe("The Service in front of the injector."),
  path: z
    .string()
    .regex(/^\/\S*$/, 'expected a path such as "/inject"')
    .describe("Where the injector takes admission reviews."),
  carries: podTest
    .refine(({ confined }) => confined === undefined, {
      path: ["confined"],
      error: "is for KubeArmor; give container, annotation or label",
    })
    .describe("What an injected pod has, in the form of a restart's until."),
  name: objectName.optional().describe("Of the MutatingWebhookConfiguration, in place of SERVICE.NAMESPACE.svc."),
  excludeNamespaces: injectionFields.excludeNamespaces.describe("Never injected (exact names)."),
  injection: shared
    .extend({
      enabled: shared.shape.enabled.describe("False leaves new pods alone, and keeps the registration."),
      exempt: shared.shape.exempt.describe(
        "Workloads that are not injected, as namespace/name or namespace/kind/name.",
      ),
      selector: labelSelector.optional().describe("Only pods with these labels."),
      reinvoke: z
        .boolean()
        .default(false)
        .describe("Calls it again if a later webhook changes the pod. It must not inject twice."),
    })
    .prefault({})
    .describe("Which new pods are sent to the injector."),
  certificate: z
    .strictObject({
      secretName: objectName.optional().describe("The TLS Secret for the injector to mount, in place of SERVICE-tls."),
      validity: certificateValidity,
    })
    .prefault({})
    .describe("The injector's serving certificate."),
  probe: z
    .strictObject({
      labels: strings.describe("Where pods opt in by label."),
      annotations: strings.describe("Where pods opt in by annotation."),
      image: z
        .string()
        .min(1)
        .default(PREFLIGHT_IMAGE)
        .describe("For clusters that admit only some. It is never pulled."),
    })
    .prefault({})
    .describe("The dry-run pod by which the injector is proved."),
  readyTimeout: duration.default("5m").describe("How long the injector may take to start and pass the proof."),
});

export type InjectionWebhookSettings = z.output<typeof fields>;

export function injectionOf({ service, excludeNamespaces, injection }: InjectionWebhookSettings): Injection {
  return { namespace: service.namespace, excludeNamespaces, injection };
}

const checked = (settings: InjectionWebhookSettings, context: z.RefinementCtx): void =>
  checkInjection(injectionOf(settings), refuser(context));

/** Without the connection, which is a secret and would make all of them one. */
export const injectionWebhookSettings = fields.superRefine(checked);

export const injectionWebhookArgs = fields
  .extend({
    kubeconfig: connectionFields.kubeconfig.describe("For the proof, in place of the provider's."),
    context: connectionFields.context.describe("For the proof, in place of the provider's."),
  })
  .superRefine(checked);
