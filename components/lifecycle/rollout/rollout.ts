import { isDeepStrictEqual } from "node:util";
import { sharingCluster } from "../../../sdk/cluster/shared.ts";
import { listPolicies } from "../../../sdk/kubearmor/install/installed.ts";
import { cached } from "../../../sdk/model/cached.ts";
import type { Cluster, Connection } from "../../../sdk/model/cluster.ts";
import { coalesced } from "../../../sdk/model/coalesced.ts";
import { digest } from "../../../sdk/model/digest.ts";
import { onApiError } from "../../../sdk/model/errors.ts";
import type { PolicyKind } from "../../../sdk/model/installation.ts";
import type { PolicyObject } from "../../../sdk/model/security-policy/flatten.ts";
import { printable } from "../../../sdk/model/wording.ts";
import { isUnfinished } from "../../../sdk/policies/rollout/cleanup.ts";
import { ROLLOUT_LABEL } from "../../../sdk/policies/rollout/names.ts";
import { isSame, refuseNarrowingRename } from "../../../sdk/policies/rollout/rename.ts";
import { policyName } from "../../../sdk/kubearmor/suspensions.ts";
import { type Context, hasUnknowns, type Lifecycle, RENDER_ONLY } from "../host/lifecycle.ts";
import { ARGUMENT_NAMES, requestOf, type RolloutInputs, type RolloutOutputs } from "./inputs.ts";

type State = RolloutInputs & RolloutOutputs;

/**
 * A hit or harm throws, which keeps Pulumi from writing the policies. Pulumi stores nothing of a plain error: what a trial
 * heard stays out of the state, and the old inputs stay in it, so the next `up` comes here again.
 */
async function pass(state: State | undefined, inputs: RolloutInputs, context: Context): Promise<RolloutOutputs> {
  const { connection } = inputs;
  const { log, signal } = context;
  if (connection === RENDER_ONLY) return { passedAt: new Date().toISOString() };
  const { rollOutPolicies } = await import("../../../sdk/policies/rollout/entry.ts");
  const storedName = state?.keepsStandIn && !inputs.suspended ? undefined : inputs.storedName;
  const say = (message: string): void => log.info(printable(message));
  const outcome = await rollOutPolicies(connection, { ...requestOf({ ...inputs, storedName }), signal, say }).catch(
    onApiError([403], (error) => {
      throw new Error(`${error.message}\nA rollout needs that right. To apply policies untried, set rollout: false.`);
    }),
  );
  if (outcome.state === "complete") {
    if (outcome.report && !outcome.report.idle) log.info("The rollout has passed every stage.");
    return { passedAt: new Date().toISOString() };
  }
  if (state && renames(state, inputs)) {
    throw new Error(`${outcome.message}\nThe update stops here, since Pulumi would delete the policy of the old name.`);
  }
  log.warn(outcome.message);
  return { pausedFor: outcome.report.reason ?? outcome.state, keepsStandIn: storedName === undefined };
}

/** Only a set can keep a policy that the program no longer has. */
function renames({ policies: before }: State, { kind, policies }: RolloutInputs): boolean {
  const lacksOne = (all: PolicyObject[], of: PolicyObject[]): boolean =>
    of.some((policy) => !all.some((other) => isSame(policy, other)));
  return kind !== "set" && lacksOne(policies, before) && lacksOne(before, policies);
}

const readers = new Map<string, () => Promise<PolicyObject[]>>();

/** A refresh asks for all of a stack's policies at once, so they share the reads. */
function readKind(connection: Connection, kind: PolicyKind): Promise<PolicyObject[]> {
  const read = (cluster: Cluster): Promise<PolicyObject[]> =>
    listPolicies(cluster, { labelSelector: `!${ROLLOUT_LABEL}` }, [kind]);
  return cached(readers, JSON.stringify([connection, kind]), () => coalesced(() => sharingCluster(connection, read)))();
}

/** It goes by the rules, since the state of a first update has no name that Pulumi derived. */
async function hasDrifted({ policies, suspended = [], storedName }: State, connection: Connection): Promise<boolean> {
  const kinds = [...new Set(policies.map(({ kind }) => kind))];
  const stored = (await Promise.all(kinds.map((kind) => readKind(connection, kind)))).flat();
  const rulesOf = ({ kind, metadata, spec }: PolicyObject): string => digest([kind, metadata.namespace, spec]);
  const inForce = new Set(stored.map(rulesOf));
  const isSuspended = ({ metadata }: PolicyObject): boolean =>
    suspended.includes(policyName({ ...metadata, name: storedName ?? metadata.name }));
  return policies.some((policy) => !isSuspended(policy) && !inForce.has(rulesOf(policy)));
}

export const rollout: Lifecycle<RolloutInputs, RolloutOutputs> = {
  argumentNames: () => ARGUMENT_NAMES,

  check(inputs, previous) {
    const { kind, policies } = inputs;
    if (previous && kind !== "set" && !hasUnknowns(policies)) refuseNarrowingRename(previous.policies, policies);
    return inputs;
  },

  async diff(state, inputs) {
    const { run, connection, removed, isUnwritten } = inputs;
    const keys = ["run", "policies", "rollout", "connection", "suspended"] as const;
    if (!state.passedAt || state.drifted || removed || isUnwritten) return "update";
    if (keys.some((key) => !isDeepStrictEqual(state[key], inputs[key]))) return "update";
    if (connection === RENDER_ONLY) return "none";
    // A change may have been killed halfway, and then taken back in the program.
    const { recordNamespace } = requestOf(inputs).rollout;
    const unfinished = sharingCluster(connection, (cluster) => isUnfinished(cluster, run, recordNamespace));
    return (await unfinished.catch(() => false)) ? "update" : "none";
  },

  create: (inputs, context) => pass(undefined, inputs, context),
  update: pass,

  async read(state) {
    const { connection, passedAt } = state;
    if (connection === RENDER_ONLY || !passedAt) return {};
    // What cannot be read may have changed.
    return { drifted: (await hasDrifted(state, connection).catch(() => true)) || undefined };
  },

  delete: () => Promise.resolve(),
};
