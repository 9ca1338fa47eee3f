import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../sdk/cluster/index.ts";
import { POLICY_KINDS, policyKinds } from "../sdk/model/installation.ts";
import type { Node } from "../sdk/model/kubernetes.ts";
import { enforcerState, type EnforcerState } from "../sdk/model/enforcer.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { stagedAgents, withoutPace } from "./support/agent-stages.ts";
import { enforcerWarnings } from "./support/agent-warnings.ts";
import { checkedPools, isOnOpenShift, readLayout } from "./support/layout.ts";
import { logCertificatesFor } from "./support/log-tls.ts";
import { allOf, constraintsFor, priorityFor, quotaFor } from "./support/admission.ts";
import { checkedTlsSecret } from "./support/tls-secret.ts";
import { withInheritedAliases } from "./support/aliases.ts";
import { declareConfiner } from "./policies/confiners.ts";
import { declareInstall } from "./policies/declared-install.ts";
import { isPartOfRestarting, stagedPostures, withPostures } from "./policies/namespace-postures.ts";
import { liveConfigMap } from "./support/live-data.ts";
import { warnOfStrandedNodes } from "./support/startup-taint.ts";
import { statedArguments } from "./support/stated.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments, secretOnlyIf } from "./support/arguments.ts";
import { from, grantAccess } from "./support/children.ts";
import { connectionOf } from "./support/connection.ts";
import { warn } from "./support/log.ts";
import type { AgentArgs } from "./types/inputs.ts";
import type { AgentRef } from "./types/outputs.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { configMap, daemonSetName } from "./objects/agent.ts";
import { scriptsConfigMap } from "./objects/agent-scripts.ts";
import { namespace } from "./objects/common.ts";
import { policyDefinition, prunesUnknownFields } from "./objects/crds.ts";
import { guard, GUARD_NAMES, guardBinding } from "./objects/agent-guards.ts";
import { relayDeployment, relayService } from "./objects/relay.ts";
import { agentArgs, agentRef, type AgentSettings } from "./settings/agent.ts";
import { after, listNodes, survey } from "./support/survey.ts";

const TYPE = "kubearmor:index:Agent";

/**
 * KubeArmor's agent on every node, with the CRDs, the namespace and the node labels. On BPF-LSM nodes this alone
 * enforces policies; AppArmor nodes also need `Controller` and `Webhook`.
 */
export class Agent extends pulumi.ComponentResource {
  /** What `Controller` needs. Whatever uses it waits until the agents are ready. */
  readonly ref: pulumi.Output<AgentRef>;
  /** How its upgrade and its postures stand, with a digest of each, for another's `after`. */
  readonly wave: pulumi.Output<Wave>;
  /** Each node's enforcer at the time of the update: "apparmor", "bpf", "none", or "pending" while its agent is down. */
  readonly enforcers: pulumi.Output<Record<string, string>>;
  /** Where it is installed. It resolves before the agents start, so it can place a Secret that they need. */
  readonly namespace: pulumi.Output<string>;
  /** The policy CRDs, for a `SecurityPolicy`'s `dependsOn`. */
  readonly crds: pulumi.Resource[];

  constructor(name: string, args: AgentArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("Agent", name, args, opts);
    super(TYPE, name, {}, recoverable(withInheritedAliases(TYPE, name, opts)));
    given.belongTo(this);
    const settings = given.parse(agentArgs, withoutPace(given.values));
    const connection = connectionOf(this);
    const layout = survey(this, connection, "the cluster's nodes", readLayout);
    const pools = settings.apply((known) => layout.apply((found) => checkedPools(this, known, found)));
    const openShift = settings.apply((known) => layout.apply((found) => isOnOpenShift(known, found)));

    const { createNamespace, manageCrds, takeOver, readyTimeout, startupTaint } = settings;
    const daemonSets = pools.apply((all) => all.map(daemonSetName));
    const strictCrds = settings.apply(({ manageCrds, version }) => manageCrds && prunesUnknownFields(version));
    const installation = lifecycleResource(
      "Installation",
      name,
      {
        connection,
        namespace: settings.namespace,
        createNamespace,
        manageCrds,
        strictCrds,
        takeOver,
        stated: statedArguments(given.values),
        readyTimeout,
        daemonSets,
        startupTaint,
      },
      { parent: this, dependsOn: opts?.dependsOn, outputs: [] },
    );

    // Patches create what is missing and take on what is there, whichever version of the provider runs them.
    const first = { parent: this, dependsOn: [installation] };
    this.crds = (args.manageCrds === false ? [] : policyKinds).map((kind) => {
      const definition = from(secretOnlyIf(args.version, settings.version), (version) =>
        policyDefinition(kind, version),
      );
      const crd = `${name}-${POLICY_KINDS[kind].plural}`;
      return new k8s.apiextensions.v1.CustomResourceDefinitionPatch(crd, definition, {
        ...first,
        retainOnDelete: true,
      });
    });
    const home =
      args.createNamespace === false
        ? installation
        : new k8s.core.v1.NamespacePatch(name, from(settings.namespace, namespace), first);
    this.namespace = after([home], secretOnlyIf(args.namespace, settings.namespace));

    // The guards are in place before the rights that they narrow, and outlast them.
    const guards = GUARD_NAMES.flatMap((each) => [
      new k8s.admissionregistration.v1.ValidatingAdmissionPolicy(
        `${name}-${each}`,
        from(pulumi.all([settings.namespace, startupTaint]), ([namespace, startupTaint]) =>
          guard(each, { namespace, startupTaint }),
        ),
        first,
      ),
      new k8s.admissionregistration.v1.ValidatingAdmissionPolicyBinding(`${name}-${each}`, guardBinding(each), first),
    ]);
    const atHome = { parent: this, dependsOn: [home] };
    const podsNeed = allOf(
      logCertificatesFor(name, given.values, { namespace: settings.namespace, connection }, atHome),
      constraintsFor(name, settings, openShift, first),
    );
    const quota = quotaFor(name, "agent", { pod: settings, namespace: settings.namespace }, atHome);
    const priority = priorityFor(name, "agent", given.values, first);
    const soonConfined = isPartOfRestarting(opts);
    const postures = stagedPostures(this, name, {
      args: given.values,
      settings,
      connection,
      first: installation,
      soonConfined,
    });
    const live = pulumi
      .all([settings, postures.defaultPosture])
      .apply(([known, defaultPosture]) => ({ ...known, defaultPosture }));
    const needs = [
      ...this.crds,
      ...grantAccess(name, "agent", settings.namespace, { parent: this, dependsOn: [home, ...guards] }),
      // Old agents and a revert need their own scripts, so it is the upgrade that removes them, once it is over.
      new k8s.core.v1.ConfigMapPatch(`${name}-scripts`, from(settings.namespace, scriptsConfigMap), {
        ...atHome,
        retainOnDelete: true,
      }),
      liveConfigMap(`${name}-config`, from(live, configMap), atHome),
    ];
    declareInstall(this, settings);

    const checked = checkedTlsSecret(this, connection, after([home], settings));
    const { upgrade, wave } = stagedAgents(
      this,
      name,
      { args: given.values, settings: checked, pools, openShift, connection },
      { first: home, needs: allOf(needs, podsNeed, quota, priority) },
    );
    declareConfiner(this, { args: given.values, connection, agents: [upgrade, ...postures.patches] });
    this.wave = postures.wave ? pulumi.all([wave, postures.wave]).apply(withPostures) : wave;
    const relay = args.relay?.enabled ? this.#deployRelay(name, settings, atHome, podsNeed) : [];
    const shared = settings.apply((known) => agentRef.strip().parse(known));
    this.ref = after([upgrade, ...relay], shared);
    const labelled = survey(this, after([upgrade], connection), "the nodes' enforcers", (target) =>
      withCluster(target, listNodes),
    );
    this.enforcers = labelled.apply((found) => this.#enforcersOf(found ?? []));
    warnOfStrandedNodes(this, startupTaint, after([upgrade], connection));
    this.registerOutputs({ ref: this.ref, wave: this.wave, enforcers: this.enforcers, namespace: this.namespace });
  }

  #deployRelay(
    name: string,
    settings: pulumi.Output<AgentSettings>,
    options: pulumi.CustomResourceOptions,
    needs: pulumi.Output<pulumi.Resource[]>,
  ): pulumi.Resource[] {
    const { relay: pod, namespace } = settings;
    const dependsOn = allOf(
      needs,
      grantAccess(name, "relay", namespace, options),
      quotaFor(name, "relay", { pod, namespace }, options),
    );
    return [
      new k8s.apps.v1.Deployment(`${name}-relay`, from(settings, relayDeployment), { parent: this, dependsOn }),
      new k8s.core.v1.Service(`${name}-relay`, from(settings, relayService), options),
    ];
  }

  #enforcersOf(nodes: Node[]): Record<string, string> {
    for (const message of enforcerWarnings(nodes, pulumi.runtime.isDryRun())) void warn(message, this);
    const nameOf = (state?: EnforcerState): string => (state?.pending ? "pending" : (state?.enforcer ?? "none"));
    return Object.fromEntries(nodes.map((node) => [node.metadata.name, nameOf(enforcerState(node))]));
  }
}
