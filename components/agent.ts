import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../sdk/cluster/index.ts";
import type { Connection } from "../sdk/model/cluster.ts";
import { messageOf } from "../sdk/model/errors.ts";
import { POLICY_KINDS, policyKinds } from "../sdk/model/installation.ts";
import type { Controller, Node } from "../sdk/model/kubernetes.ts";
import { enforcerState, type EnforcerState } from "../sdk/model/enforcer.ts";
import {
  bpfGapWarning,
  closingFeedsWarning,
  enforcerWarnings,
  lastGapWarning,
  looseProfilesWarning,
  misdeclaredWarning,
  unloadingWarning,
} from "./support/agent-warnings.ts";
import { logCertificatesFor } from "./support/log-tls.ts";
import { allOf, constraintsFor, priorityFor, quotaFor } from "./support/admission.ts";
import { checkedTlsSecret } from "./support/tls-secret.ts";
import { withInheritedAliases } from "./support/aliases.ts";
import { declareInstall } from "./policies/declared-install.ts";
import { annotateNamespaces } from "./policies/namespace-postures.ts";
import { liveConfigMap } from "./support/live-data.ts";
import { taintChangeWarnings, warnOfStrandedNodes } from "./support/startup-taint.ts";
import { statedArguments } from "./support/stated.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments, secretOnlyIf } from "./support/arguments.ts";
import { from, grantAccess } from "./support/children.ts";
import { connectionOf } from "./support/connection.ts";
import { warn } from "./support/log.ts";
import type { AgentArgs } from "./types/inputs.ts";
import type { AgentRef } from "./types/outputs.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { type EarlierAgents, readEarlierAgents } from "../sdk/kubearmor/install/earlier-agents.ts";
import { isOurs } from "../sdk/kubearmor/install/existing.ts";
import { isOpenShift } from "../sdk/kubearmor/install/platform.ts";
import { hasTls } from "../sdk/kubearmor/feeds/sources.ts";
import { configMap, daemonSet, daemonSetName, installedPools, replacedBy, unloadsProfiles } from "./objects/agent.ts";
import { scriptsConfigMap } from "./objects/agent-scripts.ts";
import { namespace } from "./objects/common.ts";
import { policyDefinition, prunesUnknownFields } from "./objects/crds.ts";
import { guard, GUARD_NAMES, guardBinding } from "./objects/agent-guards.ts";
import { HOSTNAME_LABEL, planPools, type InstalledPools, type Pool } from "./objects/pools.ts";
import { relayDeployment, relayService } from "./objects/relay.ts";
import { agentArgs, agentRef, type AgentSettings } from "./settings/agent.ts";
import { after, listNodes, survey } from "./support/survey.ts";
import { userError } from "./support/user-error.ts";
import { findAgents } from "../sdk/kubearmor/agents.ts";

const TYPE = "kubearmor:index:Agent";

/**
 * KubeArmor's agent on every node, with the CRDs, the namespace and the node labels. On BPF-LSM nodes this alone
 * enforces policies; AppArmor nodes also need `Controller` and `Webhook`.
 */
export class Agent extends pulumi.ComponentResource {
  /** What `Controller` needs. Whatever uses it waits until the agents are ready. */
  readonly ref: pulumi.Output<AgentRef>;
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
    const settings = given.parse(agentArgs);
    const connection = connectionOf(this);
    const layout = survey(this, connection, "the cluster's nodes", readLayout);
    const pools = settings.apply((known) => layout.apply((found) => this.#planPools(known, found)));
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
    const needs = [
      ...this.crds,
      ...grantAccess(name, "agent", settings.namespace, { parent: this, dependsOn: [home, ...guards] }),
      new k8s.core.v1.ConfigMap(`${name}-scripts`, from(settings.namespace, scriptsConfigMap), atHome),
      liveConfigMap(`${name}-config`, from(settings, configMap), atHome),
    ];
    declareInstall(this, settings);
    annotateNamespaces(name, Object.keys(args.namespacePostures ?? {}), settings.namespacePostures, first);

    const checked = checkedTlsSecret(this, connection, after([home], settings));
    const { main, ready } = this.#deploy(
      name,
      checked,
      { pools, openShift },
      { parent: this, dependsOn: allOf(needs, podsNeed, quota, priority) },
    );
    const relay = args.relay?.enabled ? this.#deployRelay(name, settings, atHome, podsNeed) : [];
    const shared = settings.apply((known) => agentRef.strip().parse(known));
    // In a preview the pools may be unknown, which must not hide the controller and the webhook from the policy packs.
    this.ref = after([main, ...relay], pulumi.runtime.isDryRun() ? shared : ready.apply(() => shared));
    const labelled = survey(
      this,
      ready.apply(() => connection),
      "the nodes' enforcers",
      (target) => withCluster(target, listNodes),
    );
    this.enforcers = labelled.apply((found) => this.#enforcersOf(found ?? []));
    warnOfStrandedNodes(
      this,
      startupTaint,
      ready.apply(() => connection),
    );
    this.registerOutputs({ ref: this.ref, enforcers: this.enforcers, namespace: this.namespace });
  }

  #planPools(settings: AgentSettings, layout?: Layout): Pool[] {
    let pools: Pool[];
    try {
      pools = planPools(settings, layout?.nodes ?? [], layout?.installed);
    } catch (error) {
      throw userError(messageOf(error), this);
    }
    const wanted = pools.map((pool) => daemonSet(settings, pool, { openShift: isOnOpenShift(settings, layout) }));
    const warnings = [
      lastGapWarning(settings, layout),
      looseProfilesWarning(layout),
      layout && bpfGapWarning(replacedBy(wanted, layout.agents), layout.nodes),
      unloadingWarning(settings, layout),
      closingFeedsWarning(settings, layout),
      misdeclaredWarning(settings, layout?.nodes ?? []),
      ...taintChangeWarnings(settings.startupTaint, layout),
    ];
    for (const warning of warnings) {
      if (warning) void warn(warning, this);
    }
    const byName = pools.find(
      ({ name, terms }) => name.startsWith("auto-") && terms[0]?.at(-1)?.key === HOSTNAME_LABEL,
    );
    if (byName) {
      const message =
        `No label sets the nodes of the detected pool ${byName.name} apart, so it lists them by name, and a node of ` +
        "that kind that joins later needs another update. Give them a label, and a pool in nodePools.";
      void warn(message, this);
    }
    return pools;
  }

  /** `ready` resolves when every pool's agents are ready. The pools roll side by side: one may need the ports of another. */
  #deploy(
    name: string,
    settings: pulumi.Output<AgentSettings>,
    { pools, openShift }: { pools: pulumi.Output<Pool[]>; openShift: pulumi.Output<boolean> },
    options: pulumi.CustomResourceOptions,
  ): { main: pulumi.Resource; ready: pulumi.Output<unknown> } {
    const objectOf = (pool: Pool): k8s.apps.v1.DaemonSetArgs =>
      from(pulumi.all([settings, openShift]), ([known, openShift]) => daemonSet(known, pool, { openShift }));
    // The default pool is always there, so it shows even in a preview that cannot see the nodes.
    const main = new k8s.apps.v1.DaemonSet(
      `${name}-agent`,
      from(pools, (all) => objectOf(all.at(-1) as Pool)),
      options,
    );
    const others = pools.apply((all) =>
      pulumi.all(
        all
          .slice(0, -1)
          .map((pool) => new k8s.apps.v1.DaemonSet(`${name}-agent-${pool.name}`, objectOf(pool), options).urn),
      ),
    );
    return { main, ready: main.urn.apply(() => others) };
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

interface Layout {
  nodes: Node[];
  agents: Controller[];
  earlier: EarlierAgents;
  installed: InstalledPools;
  /** Some agent of ours is installed that unloads AppArmor profiles. */
  unloading: boolean;
  /** Some agent is installed whose feed has no TLS. */
  plainFeeds: boolean;
  openShift: boolean;
}

const isOnOpenShift = ({ environment }: AgentSettings, layout?: Layout): boolean =>
  environment === "openshift" || layout?.openShift === true;

function readLayout(connection: Connection): Promise<Layout> {
  return withCluster(connection, async (cluster) => {
    const [nodes, agents, openShift] = await Promise.all([
      listNodes(cluster),
      findAgents(cluster),
      isOpenShift(cluster),
    ]);
    return {
      nodes,
      openShift,
      agents,
      earlier: await readEarlierAgents(cluster, agents),
      installed: installedPools(agents),
      unloading: agents.filter(isOurs).some(unloadsProfiles),
      plainFeeds: agents.some(({ spec }) => !spec.template.spec.containers.some(hasTls)),
    };
  });
}
