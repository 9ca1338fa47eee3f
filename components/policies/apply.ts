/** The one way by which a component's policies reach the cluster: checks, a rollout, and what Pulumi then writes. */
import * as pulumi from "@pulumi/pulumi";
import { sharingCluster } from "../../sdk/cluster/shared.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../../sdk/model/wave.ts";
import type { Held, PolicyRef } from "../../sdk/policies/rollout/request.ts";
import { underSuspensions } from "../../sdk/policies/suspension/form.ts";
import { suspensionNote } from "../../sdk/model/suspension.ts";
import { policyName, suspensionOf } from "../../sdk/kubearmor/suspensions.ts";
import { registered } from "../lifecycle/host/dynamic.ts";
import { knownValueOf } from "../lifecycle/host/outputs.ts";
import { type RolloutInputs, underStoredName } from "../lifecycle/rollout/inputs.ts";
import { info, warn } from "../support/log.ts";
import { userError } from "../support/user-error.ts";
import { unstagedWave } from "../support/wave.ts";
import type { PolicyRollout } from "../types/inputs.ts";
import { afterConfinement } from "./confiners.ts";
import { declareLists } from "./declared-lists.ts";
import { showForecast } from "./forecast.ts";
import { declarePolicy } from "./declared-policies.ts";
import { refuseMisapplied, showImpact, type Subject } from "./impact.ts";
import { readingOf } from "./reading.ts";
import { type Circumstances, type DependsOn, type Passage, startRollout } from "./rollout.ts";
import { keepSuspended, suspensionsOf } from "./suspensions.ts";

export interface PolicyChange<Created extends pulumi.Resource[] = pulumi.Resource[]> extends Pick<
  RolloutInputs,
  "kind"
> {
  /** The name of the run. */
  run: pulumi.Input<string>;
  policies: pulumi.Output<PolicyObject[]>;
  rollout: PolicyRollout | false | undefined;
  dependsOn: DependsOn;
  /** See `RolloutInputs`. */
  storedName?: Promise<string | undefined>;
  removed?: Promise<PolicyRef[]>;
  /** Makes a resource for each policy, from its form in `written`. */
  create(written: pulumi.Output<PolicyObject[]>, dependsOn: DependsOn): Created;
  /** Declares one of `removed` again, so that Pulumi does not delete it yet. */
  keep?(policy: PolicyObject, dependsOn: DependsOn): void;
}

export interface Applied<Created> {
  created: Created;
  /** Once these are in place, the policies are written and their rollout has left nothing. */
  last: pulumi.Resource[];
  wave: pulumi.Output<Wave>;
}

/** Absent where there is no cluster. */
interface Review extends Subject {
  /** By their names in the cluster. */
  policies: PolicyObject[];
  circumstances: Circumstances;
}

/**
 * The policies are the same resources with a rollout and without, so `rollout: false` may come and go. `name` is that of
 * the rollout's own resources.
 */
export function applyPolicies<Created extends pulumi.Resource[]>(
  component: pulumi.ComponentResource,
  name: string,
  change: PolicyChange<Created>,
): Applied<Created> {
  declarePolicy(component);
  const { policies, rollout: settings = {}, dependsOn } = change;
  declareLists(component, policies);
  const reviewed = knownValueOf(policies).then((known) => known && review(component, change, known));
  const passage =
    settings === false
      ? undefined
      : startRollout(component, name, { ...change, settings, circumstances: reviewed.then((it) => it?.circumstances) });
  const written = policies.apply<PolicyObject[]>(async (wanted) => {
    const found = await reviewed;
    return found ? toWrite(found, change, passage) : wanted;
  });
  const created = change.create(written, passage ? [passage.resource] : dependsOn);
  const { last, wave } = passage ? passage.finish(created) : { last: created, wave: unstagedWave() };
  const finished = reviewed.then(async (found) => {
    if (!found) return;
    // A preview reads the pods while the provider works through the policies at its own rate, and not before.
    await registered(found.isPreview ? created.slice(0, 1) : created);
    await (found.isPreview ? explain(found, passage) : keepSuspended(found, found.policies));
  });
  // Through the plugin, Pulumi waits only for what an output waits for.
  return { created, last, wave: pulumi.output(finished.then(() => true)).apply(() => wave) };
}

export const specAt = (written: pulumi.Output<PolicyObject[]>, at: number): pulumi.Output<unknown> =>
  written.apply((all) => all[at]?.spec);

/** In an update it comes before the rollout, which enforces copies of the policies. */
async function review(
  component: pulumi.ComponentResource,
  change: PolicyChange,
  declared: PolicyObject[],
): Promise<Review | undefined> {
  const [reading, storedName, removed = []] = await Promise.all([
    readingOf(component),
    change.storedName,
    change.removed,
  ]);
  if (!reading) return undefined;
  const subject = { component, reading, isPreview: pulumi.runtime.isDryRun() };
  const policies = underStoredName(declared, storedName);
  if (!subject.isPreview) await refuseMisapplied(subject, policies);

  const suspensions = await suspensionsOf(subject, policies);
  for (const suspension of suspensions) await warn(suspensionNote(suspension), component);
  const waits = !subject.isPreview && change.rollout !== false;
  const soonConfined = waits && (await awaitConfinement(subject, policies, removed));
  const circumstances = {
    storedName,
    ...(suspensions.length > 0 && { suspended: suspensions.map(({ policy }) => policy) }),
    ...(removed.length > 0 && { removed }),
    ...(soonConfined && { soonConfined }),
  };
  return { ...subject, policies, circumstances };
}

/** No resource waits for it: pods take long to read, and even a preview that fails must show the specs to the packs. */
async function explain(found: Review, passage?: Passage): Promise<void> {
  const { policies, circumstances } = found;
  await showImpact(found, policies, circumstances.removed);
  await refuseMisapplied(found, policies);
  if (passage) await showForecast(found, passage);
}

/** A change that can block nothing waits for nobody. */
async function awaitConfinement(subject: Subject, policies: PolicyObject[], removed: PolicyRef[]): Promise<boolean> {
  const { component, reading } = subject;
  const { readScope } = await import("../../sdk/policies/rollout/scope.ts");
  // If the cluster cannot be read, the rollout will say so.
  if (!(await readScope(reading.cluster, { name: "", policies, removed }).catch(() => true))) return false;
  const waiting = "Waits for the program's install and restarts, so that the pods which they confine are tried too.";
  return afterConfinement(reading.connection, () => info(waiting, component));
}

/**
 * What Pulumi writes of each policy: its suspended form if it is suspended, else its held form until the rollout has
 * passed, else what is wanted. A preview supposes that the rollout passes.
 */
async function toWrite(found: Review, change: PolicyChange, passage?: Passage): Promise<PolicyObject[]> {
  const { policies, circumstances, isPreview } = found;
  const held = passage && !isPreview && !(await passage.hasPassed()) ? await hold(found, change, passage) : policies;
  const suspensions = await suspensionsOf(found, policies);
  const suspended = underSuspensions(policies, suspensions);
  // The rollout passed over a suspended policy, so one that was resumed meanwhile has not been tried.
  const isResumed = (policy: PolicyObject): boolean =>
    !suspensionOf(policy, suspensions) && circumstances.suspended?.includes(policyName(policy.metadata)) === true;
  const untried = passage && !isPreview && policies.some(isResumed) ? (await heldForms(found)).policies : held;
  const formsOf = (policy: PolicyObject): PolicyObject[] =>
    suspensionOf(policy, suspensions) ? suspended : isResumed(policy) ? untried : held;
  return policies.map((policy, at) => formsOf(policy)[at] as PolicyObject);
}

async function hold(found: Review, change: PolicyChange, passage: Passage): Promise<PolicyObject[]> {
  const held = await heldForms(found);
  for (const policy of held.removed) change.keep?.(policy, [passage.resource]);
  return held.policies;
}

async function heldForms({ component, reading, policies, circumstances }: Review): Promise<Held> {
  const { readHeld } = await import("../../sdk/policies/rollout/held.ts");
  const wanted = { policies, removed: circumstances.removed };
  return sharingCluster(reading.connection, (cluster) => readHeld(cluster, wanted)).catch((error: unknown) => {
    throw userError(`Cannot read the policies that are in force: ${messageOf(error)}`, component);
  });
}
