/**
 * Ends a suspension. The rules go back at once only if they would block just what they did before it. Otherwise the
 * policy goes on auditing until its owner writes it, which in an update means a trial.
 */
import { isDeepStrictEqual } from "node:util";
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import { recordRef, summaryOf, type SuspensionRecord } from "../../kubearmor/suspensions.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { InputError } from "../../model/errors.ts";
import { warning } from "../../model/report.ts";
import type { PolicySpec } from "../../model/security-policy/flatten.ts";
import type { SuspensionReport } from "../../model/suspension.ts";
import { listSome } from "../../model/wording.ts";
import { SUPERSEDED_ANNOTATION } from "../rollout/names.ts";
import { originalOf, suspendedSpec, suspendedTag } from "./form.ts";
import { policyOf, withGrants } from "./grants.ts";
import { belongsTo, isCopy, readMembers } from "./hold.ts";
import { isPulumis } from "./notes.ts";
import { type Context, notSuspended, readScene, regrant, type Scene } from "./scene.ts";
import { readSurroundings, stillHold } from "./surroundings.ts";
import { awaitNodes } from "./taken.ts";
import { rewrite } from "./write.ts";

/** The spec that it had, if it is still that or the suspended form of that, whatever it was granted. */
function restorable(member: StoredPolicy, record: SuspensionRecord): PolicySpec | undefined {
  const spec = originalOf(member, record)?.spec;
  const isUnchanged = spec && !suspendedTag(spec) && isDeepStrictEqual(suspendedSpec(member.spec), suspendedSpec(spec));
  return isUnchanged ? spec : undefined;
}

/** Why the rules cannot simply be put back. */
async function objection({ cluster }: Context, record: SuspensionRecord, scene: Scene): Promise<string | undefined> {
  const members = scene.stored.filter((each) => belongsTo(each, record.policy));
  if (members.length === 0) return "The policy does not exist";
  if (members.some((each) => isCopy(each) || each.metadata.annotations?.[SUPERSEDED_ANNOTATION])) {
    return "A rollout of the policy is under way";
  }
  if (!members.every((member) => restorable(member, record)))
    return "The policy has been written anew since it was suspended";
  const policies = record.originals.map((original) => policyOf(record, original));
  const now = await readSurroundings(cluster, record.policy, policies, scene);
  return stillHold(record.reliesOn, now)
    ? undefined
    : "A posture or another policy's Allow rules have changed meanwhile, so it could block more than it did";
}

function liftedNotes(record: SuspensionRecord, members: StoredPolicy[], why: string): string[] {
  const byUpdate = "`pulumi up --refresh` tries the program's rules, and then enforces them.";
  if (members.every((each) => isCopy(each) || isPulumis(each)))
    return [warning(`${why}. Its rules were not put back. ${byUpdate}`)];
  // The record may have been the only copy.
  const specs = record.originals.map(({ kind, spec }) => `The spec of the ${kind} was ${JSON.stringify(spec)}`);
  const byHand = "Try them with `npx pulumi-kubearmor trial FILE`, and then apply the policy.";
  return [warning(`${why}. Its rules were not put back. ${byHand}`), ...specs];
}

function recordOf(policy: string, { records }: Scene): SuspensionRecord {
  const record = records.find((each) => each.policy === policy);
  if (record) return record;
  const names = listSome(
    records.map((each) => each.policy),
    10,
  );
  throw new InputError(
    `The policy ${policy} is not suspended.${names && ` The suspended ones are: ${names}.`} If a run is meant, name it with --run.`,
  );
}

export async function resume(context: Context, policy: string): Promise<SuspensionReport> {
  const { cluster } = context;
  const scene = await readScene(cluster);
  const record = recordOf(policy, scene);
  const members = scene.stored.filter((each) => belongsTo(each, policy));
  const why = await objection(context, record, scene);
  const specOf = (member: StoredPolicy): PolicySpec => (why === undefined && restorable(member, record)) || member.spec;
  const restore = async (): Promise<StoredPolicy[]> => {
    const written = (await readMembers(cluster, policy)).map((member) => rewrite(cluster, member, specOf));
    return (await Promise.all(written)).filter((each) => each !== undefined);
  };

  // Lists that stay suspended must have their rules back before this one is a list again.
  const others = scene.records.filter((each) => each !== record);
  const inForce = [...notSuspended(scene), ...members.map((member) => ({ ...member, spec: specOf(member) }))];
  const regranted = await regrant(cluster, withGrants(others, inForce), scene);
  // The record goes only once the rules are back, as it may be their only copy. Until then an update may suspend again.
  await restore();
  await cluster.delete(RESOURCES.ConfigMap, recordRef(policy));
  const restored = await restore();

  const taken = await awaitNodes(context, [...regranted, ...(why === undefined ? restored : [])]);
  const notes = [...(why === undefined ? [] : liftedNotes(record, members, why)), ...taken.notes];
  return { ...summaryOf(record), state: why === undefined ? "restored" : "lifted", ...taken, notes };
}
