import * as pulumi from "@pulumi/pulumi";
import { WEBHOOK_CONFIGURATION, type Server } from "../sdk/model/installation.ts";
import { withCluster } from "../sdk/cluster/index.ts";
import { NO_BINDINGS, USE_BUILT_IN } from "../sdk/injectors/kubearmor/proof.ts";
import { seemsToTakeProfileBindings, takesProfileBindings } from "../sdk/install/bindings.ts";
import { Arguments } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { Controller } from "./controller.ts";
import { warn } from "./support/log.ts";
import type { WebhookArgs } from "./types/inputs.ts";
import type { Reach } from "../sdk/install/injection.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { webhookConfiguration } from "./objects/webhook.ts";
import { exemptWorkloads, injectedNamespaces, injectionArgs, type Injection } from "./settings/injection.ts";
import { after, survey } from "./support/survey.ts";
import { register } from "./support/registration.ts";

const UNASKED =
  "no dry run could show that the API server takes those of upstream's controller, so new pods on AppArmor nodes run " +
  `unconfined. ${USE_BUILT_IN}`;

/**
 * Registers the webhook that gives new pods an AppArmor profile, and waits until it works. It fails open, sees only
 * pods that are being created, and never reaches the system namespaces.
 */
export class Webhook extends pulumi.ComponentResource {
  /** The name of the MutatingWebhookConfiguration, for a `StagedRestart`'s `injector`. */
  readonly configurationName: pulumi.Output<string>;

  constructor(name: string, args: WebhookArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("Webhook", name, args, opts);
    super("kubearmor:index:Webhook", name, {}, opts);
    given.belongTo(this);
    const { excludeNamespaces, injection, kubeconfig, context } = given.values;
    // Not the checked one, of which a first preview would know nothing for want of the certificate.
    const controller = args.controller instanceof Controller ? args.controller.fields : pulumi.output(args.controller);
    const settings = given.parse(injectionArgs, { namespace: controller.namespace, excludeNamespaces, injection });
    const options = { parent: this, dependsOn: opts?.dependsOn };

    const server = pulumi.output(controller.server).apply((known) => known ?? "upstream");
    const bindings = server.apply((known) => known === "built-in" || this.#takesBindings(settings));
    const backend = pulumi.output({ server, bindings, mixedNodes: controller.mixedNodes });
    const configuration = register(
      name,
      pulumi.all([settings, controller.certManager, backend]),
      ([known, certManager, backend]) =>
        webhookConfiguration(known, { ...backend, caBundle: certManager ? undefined : controller.caBundle }),
      options,
    );
    const coverage = lifecycleResource(
      "Coverage",
      name,
      {
        connection: connectionOf(this, { kubeconfig, context }),
        reach: pulumi.all([settings, server]).apply(([known, server]) => reachOf(known, server)),
        bindings,
        webhookUid: configuration.metadata.apply((metadata) => metadata?.uid),
        revision: controller.revision,
        readyTimeout: controller.readyTimeout,
      },
      { ...options, outputs: [] },
    );
    this.configurationName = after([coverage], pulumi.output(WEBHOOK_CONFIGURATION));
    this.registerOutputs({ configurationName: this.configurationName });
  }

  /** Whether upstream's controller may have Bindings. Where there is no server to ask, pods must still be scheduled. */
  #takesBindings(settings: pulumi.Output<Injection>): pulumi.Output<boolean> {
    const answer = settings.apply(({ namespace }) =>
      survey(this, connectionOf(this), "whether the API server takes upstream's Bindings", (connection) =>
        withCluster(connection, (cluster) =>
          pulumi.runtime.isDryRun() ? seemsToTakeProfileBindings(cluster) : takesProfileBindings(cluster, namespace),
        ),
      ),
    );
    return answer.apply((takes) => {
      const cause = takes === false ? NO_BINDINGS.detail : UNASKED;
      if (!takes) void warn(`The webhook is not registered for Bindings: ${cause}`, this);
      return takes ?? false;
    });
  }
}

function reachOf(settings: Injection, server: Server): Reach {
  const { enabled } = settings.injection;
  return { enabled, namespaceSelector: injectedNamespaces(settings), exempt: exemptWorkloads(settings), server };
}
