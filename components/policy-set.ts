import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../sdk/model/errors.ts";
import type { PolicyObject } from "../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { printable } from "../sdk/model/wording.ts";
import { type LoadedPolicies, loadPolicies } from "../sdk/policies/files/load.ts";
import { type SortedPolicies, sortOutLists } from "../sdk/policies/learn/enforced.ts";
import type { PolicyRef } from "../sdk/policies/rollout/request.ts";
import { policyName } from "../sdk/kubearmor/suspensions.ts";
import { applyPolicies, type PolicyChange, specAt } from "./policies/apply.ts";
import { POLICY_API_VERSION } from "./policies/args.ts";
import { storedChildren } from "./policies/identity.ts";
import { onceInForce } from "./policies/in-force.ts";
import { Arguments } from "./support/arguments.ts";
import { info, warn } from "./support/log.ts";
import { recoverable } from "./support/recoverable.ts";
import { userError } from "./support/user-error.ts";
import { makeWave } from "./support/wave.ts";
import type { PolicySetArgs } from "./types/inputs.ts";

const keyOf = ({ kind, metadata }: PolicyRef): string => `${policyName(metadata)} ${kind}`;
const inOrder = (policies: PolicyObject[]): PolicyObject[] =>
  policies.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));

/**
 * KubeArmor policies from YAML files. Whatever they would newly block, also by a deletion that narrows an Allow list, goes
 * through one trial and one set of stages. Lists that `learn` wrote follow, one workload at a time. Give it
 * `dependsOn: armor.crds`.
 */
export class PolicySet extends pulumi.ComponentResource {
  /** Its policies, as `NAMESPACE/NAME` or `NAME`. It resolves once what Pulumi wrote is enforced. */
  readonly names: pulumi.Output<string[]>;
  /** How its rollout stands, with a digest of the rules, for another's `after`. With `rollout: false` it is `planned`. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: PolicySetArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("PolicySet", name, args, opts);
    const { loaded, sorted } = load(name, args);
    super("kubearmor:index:PolicySet", name, {}, recoverable(opts));
    given.belongTo(this);
    if (pulumi.runtime.isDryRun()) {
      for (const note of loaded.notes) void info(note, this);
      for (const warning of loaded.warnings) void warn(warning, this);
    }
    for (const warning of sorted.warnings) void warn(printable(warning), this);
    // Neither a resource nor the rollout depends on where a policy stands, so files can be split, joined and renamed.
    const others = inOrder(sorted.others);
    const policies = [...others, ...sorted.lists.flatMap((list) => inOrder(list.policies))];
    const childName = ({ metadata }: PolicyRef): string => `${name}/${policyName(metadata)}`;
    const declare = (policy: PolicyObject, spec: unknown, options: pulumi.CustomResourceOptions): pulumi.Resource =>
      new k8s.apiextensions.CustomResource(
        childName(policy),
        { apiVersion: POLICY_API_VERSION, kind: policy.kind, metadata: policy.metadata, spec },
        { parent: this, ...options },
      );
    const wanted = new Set(policies.map(keyOf));

    const run = `set/${pulumi.getProject()}/${pulumi.getStack()}/${name}`;
    const changeOf = (some: PolicyObject[]): Pick<PolicyChange, "policies" | "rollout" | "create"> => ({
      policies: pulumi.output<unknown>(some) as pulumi.Output<PolicyObject[]>,
      rollout: given.values.rollout,
      create: (written, dependsOn) => some.map((policy, at) => declare(policy, specAt(written, at), { dependsOn })),
    });

    let { last, wave } = applyPolicies(this, name, {
      ...changeOf(others),
      kind: "set",
      run,
      removed: storedChildren(this, childName).then((stored) => stored.filter((each) => !wanted.has(keyOf(each)))),
      dependsOn: opts?.dependsOn,
      keep: (policy, dependsOn) => declare(policy, policy.spec, { dependsOn, ignoreChanges: ["metadata", "spec"] }),
    });
    const waves = [wave];
    // Each list is a run of its own, so that a denial reverts only its workload. One that is held holds up no other.
    for (const { workload, policies: own } of sorted.lists) {
      const change = { ...changeOf(inOrder(own)), kind: "list" as const, run: `${run}/${workload}`, dependsOn: last };
      ({ last, wave } = applyPolicies(this, `${name}/${workload}`, change));
      waves.push(wave);
    }
    const names = pulumi.output(policies.map(({ metadata }) => policyName(metadata)));
    const refs = pulumi.output(policies.map(({ kind, metadata }) => ({ kind, metadata })));
    this.names = onceInForce(this, name, { policies: refs, after: last }, names);
    this.wave = waves.length > 1 ? pulumi.all(waves).apply(leastFinished) : wave;
    this.registerOutputs({ names: this.names, wave: this.wave });
  }
}

/** Lists differ from one cluster to the next, so only their state is passed on, with the digest of the other policies. */
function leastFinished(waves: Wave[]): Wave {
  const digest = waves[0]?.changes.set;
  const least = waves.find(({ state }) => state !== "complete") ?? { state: "complete" };
  return makeWave(least, digest === undefined ? undefined : { kind: "set", digest });
}

function load(
  name: string,
  { files, namespaces, rollout }: PolicySetArgs,
): { loaded: LoadedPolicies; sorted: SortedPolicies } {
  try {
    const loaded = loadPolicies(files, { namespaces });
    const sorted = sortOutLists(loaded.policies.map(({ policy }) => policy));
    if (rollout !== false || sorted.lists.length === 0) return { loaded, sorted };
    throw new InputError(
      "A learnt list is enforced only after its dry run. Leave out rollout: false, or give the lists a set of their own.",
    );
  } catch (error) {
    throw error instanceof InputError ? userError(`PolicySet "${name}": ${error.message}`) : error;
  }
}
