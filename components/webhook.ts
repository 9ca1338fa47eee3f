import * as pulumi from "@pulumi/pulumi";
import { WEBHOOK_CONFIGURATION } from "../sdk/model/installation.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { Controller } from "./controller.ts";
import type { WebhookArgs } from "./types/inputs.ts";
import type { WebhookScope } from "../sdk/kubearmor/install/injection.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { webhookConfiguration } from "./objects/webhook.ts";
import { exemptWorkloads, injectedNamespaces, injectionArgs, type Injection } from "./settings/injection.ts";
import { after } from "./support/survey.ts";
import { register } from "./support/registration.ts";

/**
 * Registers the webhook that gives new pods an AppArmor profile, and waits until it works. It fails open, sees only
 * pods that are being created, and never reaches the system namespaces.
 */
export class Webhook extends pulumi.ComponentResource {
  /** The name of the MutatingWebhookConfiguration, for a `StagedRestart`'s `injector`. */
  readonly configurationName: pulumi.Output<string>;

  constructor(name: string, args: WebhookArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("Webhook", name, args, opts);
    super("kubearmor:index:Webhook", name, {}, recoverable(opts));
    given.belongTo(this);
    const { excludeNamespaces, injection, kubeconfig, context } = given.values;
    // Not the checked one, of which a first preview would know nothing for want of the certificate.
    const controller = args.controller instanceof Controller ? args.controller.fields : pulumi.output(args.controller);
    const settings = given.parse(injectionArgs, { namespace: controller.namespace, excludeNamespaces, injection });
    const options = { parent: this, dependsOn: opts?.dependsOn };

    const configuration = register(
      name,
      pulumi.all([settings, controller.certManager, controller.mixedNodes, controller.nodePools]),
      ([known, certManager, mixedNodes, nodePools]) =>
        webhookConfiguration(known, { mixedNodes, nodePools, caBundle: certManager ? undefined : controller.caBundle }),
      options,
    );
    const coverage = lifecycleResource(
      "Coverage",
      name,
      {
        connection: connectionOf(this, { kubeconfig, context }),
        reach: settings.apply(reachOf),
        webhookUid: configuration.metadata.apply((metadata) => metadata?.uid),
        revision: controller.revision,
        readyTimeout: controller.readyTimeout,
      },
      { ...options, outputs: [] },
    );
    this.configurationName = after([coverage], pulumi.output(WEBHOOK_CONFIGURATION));
    this.registerOutputs({ configurationName: this.configurationName });
  }
}

function reachOf(settings: Injection): WebhookScope {
  const { enabled } = settings.injection;
  return { enabled, namespaceSelector: injectedNamespaces(settings), exempt: exemptWorkloads(settings) };
}
