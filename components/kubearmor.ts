import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { decidingPools } from "../sdk/kubearmor/injection/pools.ts";
import { UPGRADE_KIND } from "../sdk/kubearmor/upgrade/request.ts";
import { WEBHOOK_CONFIGURATION } from "../sdk/model/installation.ts";
import type { Report } from "../sdk/model/report.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { POSTURES_RUN } from "../sdk/policies/rollout/names.ts";
import { Agent } from "./agent.ts";
import { settled } from "./lifecycle/host/secrets.ts";
import { declareConfiner } from "./policies/confiners.ts";
import { noteRestart } from "./policies/namespace-postures.ts";
import { withInheritedAliases } from "./support/aliases.ts";
import { Arguments, partOf } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { Controller } from "./controller.ts";
import { Monitoring, requireOperator } from "./monitoring.ts";
import { coverageReport, warnIfNothingIsBlocked } from "./support/coverage-report.ts";
import { refuseKeysInFiles } from "./support/log-tls.ts";
import { isPending } from "./support/pending.ts";
import { admitAuthors } from "./support/policy-authors.ts";
import type { KubeArmorArgs, StagedRestartArgs } from "./types/inputs.ts";
import { verification, verifyMode } from "./support/verification.ts";
import { joinWaves } from "./support/wave.ts";
import { agentFields, installFields } from "./settings/agent.ts";
import { controllerFields, decisionFields } from "./settings/controller.ts";
import { injectionArgs, injectionFields, restartScope, type Scope } from "./settings/injection.ts";
import { policyAuthors } from "./settings/policy-authors.ts";
import { StagedRestart } from "./staged-restart.ts";
import { Webhook } from "./webhook.ts";

const poolArgs = z.object({ nodePools: installFields.nodePools });

const TYPE = "kubearmor:index:KubeArmor";

/**
 * Installs KubeArmor: its agents, then its controller, then its webhook. That restarts nothing, and pods created
 * afterwards are confined. With `restart`, the pods that are already running are replaced in stages.
 */
export class KubeArmor extends pulumi.ComponentResource {
  /** What the last restart did. Without `restart`, the workloads that are not yet confined stand as `planned`. */
  readonly report: pulumi.Output<Report>;
  /** How the upgrade of its agents and its restart stand, for another's `after`. */
  readonly wave: pulumi.Output<Wave>;
  /** Each node's enforcer at the time of the update: "apparmor", "bpf", "none", or "pending" while its agent is down. */
  readonly enforcers: pulumi.Output<Record<string, string>>;
  /** Where it is installed. It resolves before the agents start, so it can place a Secret that they need. */
  readonly namespace: pulumi.Output<string>;
  /** The policy CRDs, for a `SecurityPolicy`'s `dependsOn`. */
  readonly crds: pulumi.Resource[];

  constructor(name: string, args: KubeArmorArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("KubeArmor", name, args, opts);
    // The arguments may hold credentials, so they go only to the children.
    super(TYPE, name, {}, withInheritedAliases(TYPE, name, opts));
    given.belongTo(this);
    const { values } = given;
    const injection = webhookInjection(values);
    const { excludeNamespaces, certificate, verify, restart, kubeconfig, context } = values;

    const agentArgs = { ...pick(values, installFields), ...pick(values.agent, agentFields) };
    const keysRefused = certificate?.certManager && refuseKeysInFiles(this, agentArgs, connectionOf(this));
    const refusals = [keysRefused, requireOperator(this, values)];
    const dependsOn = checked(values, refusals).then(() => opts?.dependsOn) as pulumi.ResourceOptions["dependsOn"];
    const mode = verifyMode(verify, injection);
    if (restart) noteRestart(this);
    const agent = new Agent(name, { ...agentArgs, verify: mode }, partOf(this, { dependsOn }));
    declareAuthors(name, given, { parent: this, dependsOn: agent.crds });
    const controller = new Controller(
      name,
      { ...pick(values.controller, controllerFields), ...pick(values.injection, decisionFields), agent, certificate },
      partOf(this),
    );
    const webhook = new Webhook(name, { controller, excludeNamespaces, injection, kubeconfig, context }, partOf(this));
    if (values.monitoring) new Monitoring(name, given, agent, partOf(this));

    const connection = connectionOf(this, { kubeconfig, context });
    const { readyTimeout } = controller.fields;
    const proof = verification(
      this,
      name,
      {
        mode,
        injection,
        settings: { ...agentArgs, rollout: undefined, postureRollout: undefined },
        connection,
        readyTimeout,
      },
      webhook,
    );

    const policy = restartPolicy(given);
    const staged =
      restart &&
      new StagedRestart(name, { ...policy, kubeconfig, context }, partOf(this, { dependsOn: [webhook, proof] }));
    this.report =
      staged?.report ?? coverageReport(this, name, policy, { connection, installed: webhook.configurationName });
    const confining = pulumi.output(policy.until).apply((until) => until?.confined === true);
    if (staged) {
      warnIfNothingIsBlocked(this, staged.report, confining, connection);
      declareConfiner(this, { args: values, connection, restart: staged.wave });
    }
    this.wave = pulumi.all([agent.wave, staged?.wave]).apply(([upgrade, confinement]) =>
      joinWaves({
        [UPGRADE_KIND]: upgrade.state === "planned" ? undefined : upgrade,
        ...(POSTURES_RUN in upgrade.changes && { [POSTURES_RUN]: upgrade }),
        confinement,
      }),
    );
    this.enforcers = agent.enforcers;
    this.namespace = agent.namespace;
    this.crds = agent.crds;
    this.registerOutputs({
      report: this.report,
      wave: this.wave,
      enforcers: this.enforcers,
      namespace: this.namespace,
    });
  }
}

function declareAuthors(name: string, given: Arguments<KubeArmorArgs>, opts: pulumi.CustomResourceOptions): void {
  const authors = given.values.policyAuthors;
  if (!authors) return;
  const homes = (authors.groups ?? []).flatMap(({ namespaces }) => namespaces);
  admitAuthors(name, given.parse(policyAuthors, authors), homes, opts);
}

/**
 * Resolves once each Output among the arguments has passed its check or is unknown. The agents wait for this, so that a
 * wrong argument of the webhook leaves no half install. `after` and `triggers` hold back only the restart.
 */
function checked({ restart, ...install }: KubeArmorArgs, more: unknown): Promise<unknown> {
  return settled([install, more, { ...restart, after: undefined, triggers: undefined }]);
}

/** The arguments that these fields describe, out of an object that may itself be an Output. */
function pick(args: unknown, fields: object): object {
  const valueOf = (object: unknown, key: string): unknown => (object as Record<string, unknown> | undefined)?.[key];
  return Object.fromEntries(
    Object.keys(fields).map((key) => [
      key,
      isPending(args) ? pulumi.output(args as object).apply((known) => valueOf(known, key)) : valueOf(args, key),
    ]),
  );
}

/** `injection`, less the fields that are the controller's. */
function webhookInjection({ injection }: KubeArmorArgs): object {
  return pick(injection, injectionFields.injection.unwrap().shape);
}

/** The restart takes from the install only whom it confines. Its version is left out, so that an upgrade starts no run. */
function restartPolicy(given: Arguments<KubeArmorArgs>): StagedRestartArgs {
  const { namespace, excludeNamespaces, enforcer, nodePools, restart = {} } = given.values;
  const injection = webhookInjection(given.values);
  const settings = given.parse(injectionArgs, { namespace, excludeNamespaces, injection });
  const wanted = pick(restart, {
    namespaces: 0,
    excludeNamespaces: 0,
    namespaceSelector: 0,
    exclude: 0,
  }) as Scope;
  const scope = pulumi.all([settings, pulumi.output(wanted)]).apply(([known, asked]) => restartScope(known, asked));
  const { enabled } = settings.injection;
  const pools = given.parse(poolArgs, { nodePools }).nodePools.apply(decidingPools);
  const kubearmor = { webhook: WEBHOOK_CONFIGURATION, enforcer, nodePools: pools };
  return {
    ...restart,
    until: { confined: enabled },
    injector: enabled.apply((on) => (on ? { kubearmor } : undefined)),
    namespaces: scope.namespaces,
    excludeNamespaces: scope.excludeNamespaces,
    namespaceSelector: scope.namespaceSelector,
    exclude: scope.exclude,
    recordNamespace: pulumi.all([restart.recordNamespace, settings.namespace]).apply(([own, home]) => own ?? home),
  };
}
