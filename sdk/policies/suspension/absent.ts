/** A name that matches no policy is a slip, or that of a policy which somebody has deleted and an update would put back. */
import { distance } from "fastest-levenshtein";
import { findRuns } from "../../engine/record/store.ts";
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import { policyName } from "../../kubearmor/suspensions.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { InputError, onApiError } from "../../model/errors.ts";
import { policyKinds } from "../../model/installation.ts";
import { command } from "../../model/wording.ts";
import { runOfPolicy } from "../rollout/names.ts";
import { isCopy, refOf } from "./hold.ts";

const MOST_NEAR = 5;

/** Nearest first. A name that Pulumi derives begins with the one in the program, which is what people remember. */
export function nearNames(policy: string, stored: StoredPolicy[]): string[] {
  const { name } = refOf(policy);
  const isNear = (other: string): boolean => other.includes(name) || distance(name, other) <= name.length / 2 + 1;
  const near = stored.filter((each) => !isCopy(each) && isNear(each.metadata.name));
  return [...new Set(near.map(({ metadata }) => policyName(metadata)))]
    .sort((a, b) => distance(policy, a) - distance(policy, b))
    .slice(0, MOST_NEAR);
}

/** Only an unfinished rollout shows it. A trial's copy does not: it may stand for several policies, under one's name. */
async function wasOurs(cluster: Cluster, policy: string): Promise<boolean> {
  const runs = await findRuns(cluster).catch(onApiError([403], () => []));
  return runs.some(({ name }) => policyKinds.some((kind) => name === runOfPolicy(kind, policy)));
}

/** To succeed would tell somebody in an incident that a policy is lifted, while the one that they meant still blocks. */
export async function refuseSlip(cluster: Cluster, policy: string, stored: StoredPolicy[]): Promise<void> {
  if (await wasOurs(cluster, policy)) return;
  const { namespace } = refOf(policy);
  const isNowhere = namespace !== undefined && !(await cluster.get(RESOURCES.Namespace, { name: namespace }));
  const near = nearNames(policy, stored);
  throw new InputError(
    [
      `There is no policy ${policy}, so nothing was suspended.`,
      ...(near.length > 0 ? [`Did you mean ${near.join(", ")}?`] : []),
      ...(isNowhere ? [`There is no namespace ${namespace} either; check --kubeconfig and --context.`] : []),
      "If it has been deleted, and must only audit when an update puts it back, run",
      `${command("npx", "pulumi-kubearmor", "suspend", policy, "--deleted")}.`,
    ].join(" "),
  );
}
