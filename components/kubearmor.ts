import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { WEBHOOK_CONFIGURATION } from "../sdk/model/installation.ts";
import type { Report } from "../sdk/model/report.ts";
import { Agent } from "./agent.ts";
import { withInheritedAliases } from "./support/aliases.ts";
import { checkPlainValues, parseArgs } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { Controller } from "./controller.ts";
import { coverageReport } from "./support/coverage-report.ts";
import type { Inputs } from "./support/inputs.ts";
import { verification } from "./support/verification.ts";
import { agentFields, installFields, PLAIN_INSTALL_ARGS } from "./settings/agent.ts";
import { controllerFields, PLAIN_CERTIFICATE_ARGS, serverFields } from "./settings/controller.ts";
import { injectionArgs, injectionFields, restartScope, type Scope } from "./settings/injection.ts";
import { kubeArmorArgs } from "./settings/kubearmor.ts";
import { StagedRestart, type StagedRestartArgs } from "./staged-restart.ts";
import { Webhook } from "./webhook.ts";

type Plain = z.input<typeof kubeArmorArgs>;

export type KubeArmorArgs = Inputs<Omit<Plain, "restart">> & { restart?: Inputs<NonNullable<Plain["restart"]>> };

const TYPE = "kubearmor:index:KubeArmor";
const PLAIN_ARGS = [...PLAIN_INSTALL_ARGS, ...PLAIN_CERTIFICATE_ARGS, "restart"];

/**
 * Installs KubeArmor: its agents, then its controller, then its webhook. That restarts nothing, and pods created
 * afterwards are confined. With `restart`, the pods that are already running are replaced in stages.
 */
export class KubeArmor extends pulumi.ComponentResource {
  /** What the last restart did. Without `restart`, the workloads that are not yet confined stand as `planned`. */
  readonly report: pulumi.Output<Report>;
  /** Each node's enforcer at the time of the update: "apparmor", "bpf", "none", or "pending" while its agent is down. */
  readonly enforcers: pulumi.Output<Record<string, string>>;
  /** Where it is installed. It resolves before the agents start, so it can place a Secret that they need. */
  readonly namespace: pulumi.Output<string>;
  /** The policy CRDs, for a `SecurityPolicy`'s `dependsOn`. */
  readonly crds: pulumi.Resource[];

  constructor(name: string, args: KubeArmorArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    checkPlainValues(kubeArmorArgs, args, `KubeArmor "${name}"`, PLAIN_ARGS);
    // The arguments may hold credentials, so they go only to the children.
    super(TYPE, name, {}, withInheritedAliases(TYPE, name, opts));
    const injection = webhookInjection(args);
    const { excludeNamespaces, certificate, verify, restart, kubeconfig, context } = args;

    const agentArgs = { ...pick(args, installFields), ...pick(args.agent, agentFields) };
    const agent = new Agent(name, agentArgs, { parent: this, dependsOn: opts?.dependsOn });
    const controller = new Controller(
      name,
      { ...pick(args.controller, controllerFields), ...pick(args.injection, serverFields), agent, certificate },
      { parent: this },
    );
    const webhook = new Webhook(
      name,
      { controller, excludeNamespaces, injection, kubeconfig, context },
      { parent: this },
    );

    const connection = connectionOf(this, { kubeconfig, context });
    const { readyTimeout } = controller.fields;
    const proof = verification(
      this,
      name,
      { verify, injection, settings: agentArgs, connection, readyTimeout },
      webhook,
    );

    const policy = restartPolicy(name, args);
    this.report = restart
      ? new StagedRestart(name, { ...policy, kubeconfig, context }, { parent: this, dependsOn: [webhook, proof] })
          .report
      : coverageReport(
          this,
          name,
          policy,
          webhook.configurationName.apply(() => connection),
        );
    this.enforcers = agent.enforcers;
    this.namespace = agent.namespace;
    this.crds = agent.crds;
    this.registerOutputs({ report: this.report, enforcers: this.enforcers, namespace: this.namespace });
  }
}

/** The arguments that these fields describe, out of an object that may itself be an Output. */
function pick(args: unknown, fields: object): object {
  const isLater = pulumi.Output.isInstance(args) || args instanceof Promise;
  const valueOf = (object: unknown, key: string): unknown => (object as Record<string, unknown> | undefined)?.[key];
  return Object.fromEntries(
    Object.keys(fields).map((key) => [
      key,
      isLater ? pulumi.output(args).apply((known) => valueOf(known, key)) : valueOf(args, key),
    ]),
  );
}

/** `injection`, less the fields that are the controller's. */
function webhookInjection({ injection }: KubeArmorArgs): object {
  return pick(injection, injectionFields.injection.unwrap().shape);
}

/** Nothing of the install enters it but its scope, so that an upgrade starts no run. */
function restartPolicy(name: string, args: KubeArmorArgs): StagedRestartArgs {
  const { namespace, excludeNamespaces, enforcer, restart = {} } = args;
  const injection = webhookInjection(args);
  const settings = parseArgs(injectionArgs, { namespace, excludeNamespaces, injection }, `KubeArmor "${name}"`);
  const wanted = pick(restart, {
    namespaces: 0,
    excludeNamespaces: 0,
    namespaceSelector: 0,
    exclude: 0,
  }) as Inputs<Scope>;
  const scope = pulumi.all([settings, pulumi.output(wanted)]).apply(([known, given]) => restartScope(known, given));
  const { enabled } = settings.injection;
  return {
    ...restart,
    until: { confined: enabled },
    injector: enabled.apply((on) => (on ? { kubearmor: { webhook: WEBHOOK_CONFIGURATION, enforcer } } : undefined)),
    namespaces: scope.namespaces,
    excludeNamespaces: scope.excludeNamespaces,
    namespaceSelector: scope.namespaceSelector,
    exclude: scope.exclude,
    recordNamespace: restart.recordNamespace ?? settings.namespace,
  };
}
