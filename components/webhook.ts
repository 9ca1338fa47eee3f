import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { WEBHOOK_CONFIGURATION } from "../sdk/model/installation.ts";
import { checkWebhooks } from "../sdk/rules/webhooks/index.ts";
import { checkPlainValues, parseArgs } from "./support/arguments.ts";
import { from } from "./support/children.ts";
import { connectionOf } from "./support/connection.ts";
import { Controller } from "./controller.ts";
import type { Inputs } from "./support/inputs.ts";
import type { Reach } from "../sdk/install/injection.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { exemptWorkloads, webhookConfiguration } from "./objects/webhook.ts";
import { injectedNamespaces, injectionArgs, webhookArgs, type Injection } from "./settings/injection.ts";
import { after } from "./support/survey.ts";
import { userError } from "./support/user-error.ts";

export type WebhookArgs = Inputs<Omit<z.input<typeof webhookArgs>, "controller">> & {
  /** The webhook is registered once its controller is ready. */
  controller: Controller | Controller["ref"];
};

/**
 * Registers the webhook that gives new pods an AppArmor profile, and waits until it works. It fails open, sees only
 * pods that are being created, and never reaches the system namespaces.
 */
export class Webhook extends pulumi.ComponentResource {
  /** The name of the MutatingWebhookConfiguration, for a `StagedRestart`'s `injector`. */
  readonly configurationName: pulumi.Output<string>;

  constructor(name: string, args: WebhookArgs, opts?: pulumi.ComponentResourceOptions) {
    const subject = `Webhook "${name}"`;
    checkPlainValues(webhookArgs, args ?? {}, subject, []);
    const { controller: given, excludeNamespaces, injection, kubeconfig, context } = args;
    const controller = given instanceof Controller ? given.fields : pulumi.output(given);
    const settings = parseArgs(
      injectionArgs,
      { namespace: controller.namespace, excludeNamespaces, injection },
      subject,
    );
    super("kubearmor:index:Webhook", name, {}, opts);
    const options = { parent: this, dependsOn: opts?.dependsOn };

    const configuration = new k8s.admissionregistration.v1.MutatingWebhookConfiguration(
      name,
      from(pulumi.all([settings, controller.certManager]), ([known, certManager]) =>
        this.checked(webhookConfiguration(known, certManager ? undefined : controller.caBundle)),
      ),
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

  /** Holds this webhook to the rules that the policy packs hold every other to. */
  private checked<Configuration>(configuration: Configuration): Configuration {
    const findings = checkWebhooks([configuration]).filter(({ severity }) => severity === "block");
    if (findings.length === 0) return configuration;
    throw userError(findings.map(({ rule, message }) => `${rule}: ${message}`).join("\n"), this);
  }
}

function reachOf(settings: Injection): Reach {
  const { enabled } = settings.injection;
  return { enabled, namespaceSelector: injectedNamespaces(settings), exempt: exemptWorkloads(settings) };
}
