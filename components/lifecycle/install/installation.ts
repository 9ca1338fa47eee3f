import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { RESOURCES, type Cluster } from "../../../sdk/model/cluster.ts";
import { KERNEL_ANNOTATION } from "../../../sdk/model/enforcer.ts";
import { clusterUidOf } from "../../../sdk/model/cluster-uid.ts";
import { InputError, isApiError, messageOf } from "../../../sdk/model/errors.ts";
import { crdName, policyKinds } from "../../../sdk/model/installation.ts";
import type { KubeObject, Node } from "../../../sdk/model/kubernetes.ts";
import { listed, waitUntilClear } from "../../../sdk/kubearmor/install/obstacles.ts";
import { describeExisting, findExisting, isOurs, type Existing } from "../../../sdk/kubearmor/install/existing.ts";
import { hasUpstreamRegistration, resumeScheduling } from "../../../sdk/kubearmor/install/bindings.ts";
import { isAnothers, refuseOwnPodSecurity, whyKeep } from "../../../sdk/kubearmor/install/namespace.ts";
import { describeLeftoverProfiles } from "../../../sdk/kubearmor/install/leftovers.ts";
import { removeUnusedScripts } from "../../../sdk/kubearmor/install/old-agents.ts";
import { forgetUpgrade } from "../../../sdk/kubearmor/install/upgrade-record.ts";
import { isAutopilot, refuseAutopilot } from "../../../sdk/kubearmor/install/platform.ts";
import { refusePruning } from "../../../sdk/kubearmor/install/pruning.ts";
import { retireTaint } from "../../../sdk/kubearmor/install/startup-taint.ts";
import { refuseLostSettings, type CarriedArgument } from "../../../sdk/kubearmor/install/lost-settings.ts";
import {
  describeTakeover,
  readOldSettings,
  refuseConflict,
  takeOver,
} from "../../../sdk/kubearmor/install/takeover.ts";
import { hasUnknowns, RENDER_ONLY, type Context, type Lifecycle, type Target } from "../host/lifecycle.ts";
import { findAgents } from "../../../sdk/kubearmor/agents.ts";

export interface InstallationInputs {
  connection: Target;
  namespace: string;
  createNamespace: boolean;
  manageCrds: boolean;
  /** The CRDs about to be applied drop the fields that they do not know. */
  strictCrds: boolean;
  takeOver: boolean;
  /** The settings that the program gives itself, and that a takeover may therefore change. */
  stated: CarriedArgument[];
  readyTimeout: string;
  /** The names of the agents' DaemonSets. */
  daemonSets: string[];
  startupTaint?: string;
}

export interface InstallationOutputs {
  /** The UID of kube-system. */
  clusterUid?: string;
  /** The namespace was not there before the install. */
  ownsNamespace: boolean;
}

/** Those that this package's labeller and upstream's snitch write. */
const NODE_LABELS =
  "enforcer outage agent-run runtime socket nri-socket btf apparmorfs securityfs seccomp oci-hooks rand"
    .split(" ")
    .map((name) => `kubearmor.io/${name}`);

/** The resources that this update creates, which `preview` cannot tell by itself. */
const firstInstalls = new Set<string>();

/**
 * The install's claim on a cluster. It comes before every Kubernetes object and goes after the last, and does what
 * they cannot: it refuses or takes over another install, and in the end removes the node labels, the agents'
 * scripts and the record of their upgrades, and the namespace if that was made for it.
 */
export const installation: Lifecycle<InstallationInputs, InstallationOutputs> = {
  check(inputs, previous, { urn }) {
    if (!previous) firstInstalls.add(urn);
    else if (!hasUnknowns(inputs.namespace) && inputs.namespace !== previous.namespace) {
      throw new InputError(
        "namespace: an install cannot move, since the old and the new agents would need the same ports. " +
          "Destroy it and install it again; the policies are kept.",
      );
    }
    return inputs;
  },

  async preview({ connection, takeOver, stated, namespace, createNamespace }, { urn, log }) {
    if (!firstInstalls.has(urn) || connection === RENDER_ONLY || hasUnknowns([connection, takeOver, namespace])) return;
    const cannotLook = (error: unknown): void =>
      log.warn(`The cluster cannot be searched for another KubeArmor until the update: ${messageOf(error)}`);
    const found = await withCluster(connection, async (cluster) => {
      const existing = await findExisting(cluster);
      const [old, home, autopilot] = await Promise.all([
        readOldSettings(cluster, existing),
        homeOf(cluster, namespace),
        isAutopilot(cluster),
      ]);
      return { existing, old, home, autopilot };
    }).catch(cannotLook);
    if (!found) return;
    refuseAutopilot(found.autopilot);
    refuseConflict(found.existing, takeOver);
    if (createNamespace) refuseOwnPodSecurity(found.home);
    if (describeExisting(found.existing).length === 0) return;
    if (!hasUnknowns(stated)) refuseLostSettings(found.old, namespace, stated);
    log.warn(describeTakeover(found.existing, found.old));
  },

  async diff({ clusterUid, ownsNamespace, ...last }, inputs) {
    if (!isDeepStrictEqual(last, inputs)) return "update";
    if (inputs.connection === RENDER_ONLY) return "none";
    if (!clusterUid) return "update";
    const needsWork = withCluster(inputs.connection, async (cluster) => {
      return (ownsNamespace && isAnothers(await homeOf(cluster, inputs.namespace))) || hasUpstreamRegistration(cluster);
    });
    // The agent's own preview says so when the cluster cannot be read.
    return (await needsWork.catch(() => false)) ? "update" : "none";
  },

  create: (inputs, context) => claim(inputs, undefined, context),
  update: (state, inputs, context) => claim(inputs, state, context),

  async read({ connection, clusterUid }) {
    // A cluster that was rebuilt under the same name has to be claimed again.
    const same = connection === RENDER_ONLY || (await withCluster(connection, clusterUidOf)) === clusterUid;
    return same ? {} : { clusterUid: "" };
  },

  async delete(state, context) {
    if (state.connection === RENDER_ONLY) return;
    try {
      await withCluster(state.connection, (cluster) => release(cluster, state, context));
    } catch (error) {
      // Every object is gone by now, so the Kubernetes provider was told to forget an unreachable cluster.
      if (!isApiError(error, 0)) throw error;
      context.log.warn(`The node labels and the namespace were left behind: ${messageOf(error)}`);
    }
  },
};

type State = InstallationInputs & InstallationOutputs;

async function claim(
  inputs: InstallationInputs,
  state: State | undefined,
  context: Context,
): Promise<InstallationOutputs> {
  const { connection, namespace } = inputs;
  if (connection === RENDER_ONLY) return { ownsNamespace: false };
  return withCluster(connection, async (cluster) => {
    const [clusterUid, home] = await Promise.all([clusterUidOf(cluster), homeOf(cluster, namespace)]);
    if (!state || clusterUid !== state.clusterUid) {
      await makeRoom(cluster, inputs, { home, isFirst: !state }, context);
      return { clusterUid, ownsNamespace: !home };
    }
    await resumeScheduling(cluster, namespace, context.log);
    if (inputs.createNamespace && (!state.createNamespace || isAnothers(home))) refuseOwnPodSecurity(home);
    if (inputs.strictCrds && !state.strictCrds) await refusePruning(cluster);
    await dropOldPools(cluster, inputs);
    if (state.startupTaint !== inputs.startupTaint) await dropTaint(cluster, state, context);
    return { clusterUid, ownsNamespace: state.ownsNamespace && !isAnothers(home) };
  });
}

/** Refuses a cluster that cannot take the install, and removes the KubeArmor that it takes over from. */
async function makeRoom(
  cluster: Cluster,
  inputs: InstallationInputs,
  { home, isFirst }: { home?: KubeObject; isFirst: boolean },
  { log, signal }: Context,
): Promise<void> {
  refuseAutopilot(await isAutopilot(cluster));
  const existing = await findExisting(cluster);
  const found = describeExisting(existing);
  if (!isFirst && found.length > 0) {
    // Consent to a takeover was given for the cluster of the first install, and no preview has shown this one.
    throw new InputError(
      `The kubeconfig now leads to another cluster, which has a KubeArmor already: ${listed(found)}. ` +
        "Nothing was changed. Point it back, or give that cluster a stack of its own.",
    );
  }
  refuseConflict(existing, inputs.takeOver);
  refuseMissing(inputs, existing, home !== undefined);
  if (inputs.createNamespace) refuseOwnPodSecurity(home);
  if (inputs.strictCrds && existing.crds.length > 0) await refusePruning(cluster);
  if (found.length === 0) return;
  const old = await readOldSettings(cluster, existing);
  refuseLostSettings(old, inputs.namespace, inputs.stated);
  log.info(describeTakeover(existing, old));
  await takeOver(cluster, existing, inputs, signal);
  await removeNodeLabels(cluster);
}

function homeOf(cluster: Cluster, name: string): Promise<KubeObject | undefined> {
  return cluster.get(RESOURCES.Namespace, { name });
}

function refuseMissing(inputs: InstallationInputs, { crds }: Existing, hasNamespace: boolean): void {
  if (!inputs.createNamespace && !hasNamespace) {
    throw new InputError(`createNamespace is false, and there is no namespace ${inputs.namespace}. Create it first.`);
  }
  // Releases before v1.6.14 have no network policies.
  const needed = policyKinds.filter((kind) => kind !== "KubeArmorNetworkPolicy");
  const missing = needed.map(crdName).filter((name) => !crds.some(({ metadata }) => metadata.name === name));
  if (!inputs.manageCrds && missing.length > 0) {
    throw new InputError(`manageCrds is false, and the cluster lacks ${missing.join(", ")}. Apply them first.`);
  }
}

/** Pulumi would delete them last, after waiting in vain for agents that need their ports. */
async function dropOldPools(cluster: Cluster, { daemonSets }: InstallationInputs): Promise<void> {
  for (const { metadata } of (await findAgents(cluster)).filter(isOurs)) {
    if (!daemonSets.includes(metadata.name)) await cluster.delete(RESOURCES.DaemonSet, metadata);
  }
}

async function dropTaint(cluster: Cluster, { startupTaint }: State, { log }: Pick<Context, "log">): Promise<void> {
  if (startupTaint !== undefined) log.warn(await retireTaint(cluster, startupTaint));
}

async function release(cluster: Cluster, state: State, { log, signal }: Context): Promise<void> {
  if ((await clusterUidOf(cluster)) !== state.clusterUid) {
    return log.warn(
      "The kubeconfig now leads to another cluster, so the node labels and the namespace were left behind.",
    );
  }
  if ((await findAgents(cluster)).some(({ metadata }) => !metadata.deletionTimestamp)) {
    return log.warn("KubeArmor agents are still installed, so the node labels and the namespace were left to them.");
  }
  await removeNodeLabels(cluster);
  await dropTaint(cluster, state, { log });
  await forgetUpgrade(cluster);
  await removeUnusedScripts(cluster, state.namespace);
  // Only a courtesy, so it must not keep the stack from being destroyed.
  const leftovers = await describeLeftoverProfiles(cluster).catch(() => undefined);
  if (leftovers !== undefined) log.warn(leftovers);
  if (!state.ownsNamespace || !state.createNamespace) return;

  const name = state.namespace;
  const home = await homeOf(cluster, name);
  if (!home) return;
  const reason = await whyKeep(cluster, home);
  if (reason) return log.warn(`The namespace ${name} was kept, since ${reason}.`);
  await cluster.delete(RESOURCES.Namespace, { name }, { uid: home.metadata.uid });
  // Nothing can be installed into a namespace that is still terminating.
  const terminating = `the namespace ${name} is still terminating; \`kubectl describe namespace ${name}\` says why.`;
  const obstacle = async (): Promise<string | undefined> =>
    (await cluster.get(RESOURCES.Namespace, { name })) && terminating;
  await waitUntilClear(obstacle, state.readyTimeout, signal);
}

async function removeNodeLabels(cluster: Cluster): Promise<void> {
  const labels = Object.fromEntries(NODE_LABELS.map((key) => [key, null]));
  // A labeller removes its report itself, unless it is killed.
  const annotations = { [KERNEL_ANNOTATION]: null };
  for (const { metadata } of await cluster.list<Node>(RESOURCES.Node, {}, ({ metadata }) => ({ metadata }))) {
    const isLabelled = NODE_LABELS.some((key) => metadata.labels?.[key] !== undefined);
    if (!isLabelled && metadata.annotations?.[KERNEL_ANNOTATION] === undefined) continue;
    await cluster.patch(RESOURCES.Node, metadata, { metadata: { labels, annotations } }).catch((error: unknown) => {
      if (!isApiError(error, 404)) throw error;
    });
  }
}
