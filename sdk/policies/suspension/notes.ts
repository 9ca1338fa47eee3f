/** What somebody who suspends a policy would not expect. */
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import { policyName, readSuspensionsIfAllowed, type SuspensionRecord } from "../../kubearmor/suspensions.ts";
import type { Cluster } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { type Report, warning } from "../../model/report.ts";
import { flatten, type FlatRule } from "../../model/security-policy/flatten.ts";
import { resumeCommand, suspensionNote } from "../../model/suspension.ts";
import { command, listSome, printable } from "../../model/wording.ts";
import { nearNames } from "./absent.ts";
import { allowRules, listKindOf, policyOf } from "./grants.ts";
import { isCopy, isHeld, readMembers } from "./hold.ts";
import { mayOverlap } from "./overlap.ts";
import { ownerOf } from "./write.ts";

const namesOf = (policies: StoredPolicy[]): string =>
  listSome(
    policies.map(({ metadata }) => policyName(metadata)),
    10,
  );

export const isPulumis = (policy: StoredPolicy): boolean =>
  ownerOf(policy)?.manager.startsWith("pulumi-kubernetes") ?? false;

function absenceNote({ policy }: SuspensionRecord, inForce: StoredPolicy[]): string {
  const near = nearNames(policy, inForce);
  return warning(
    `There is no policy ${policy} at present, so nothing was lifted. If an update puts it back, it only audits. ` +
      `If the name is a slip, run ${resumeCommand(policy)}.${near.length > 0 ? ` There is ${near.join(", ")}.` : ""}`,
  );
}

function grantNotes(record: SuspensionRecord, inForce: StoredPolicy[]): string[] {
  const granted = allowRules(record.originals.flatMap(({ grants = {} }) => flatten(grants)));
  const near = inForce.filter((other) => record.originals.some((each) => mayOverlap(policyOf(record, each), other)));
  const listing = (isMeant: (rule: FlatRule) => boolean): StoredPolicy[] => {
    const kinds = new Set(granted.filter(isMeant).map(listKindOf));
    return near.filter(({ spec }) => allowRules(flatten(spec)).some((rule) => kinds.has(listKindOf(rule))));
  };
  const [opened, dns] = [listing(({ by }) => by !== "domain"), listing(({ by }) => by === "domain")];
  const sources = new Set(granted.flatMap(({ source, by }) => (by !== "domain" && source) || []));
  return [
    opened.length > 0 &&
      "Allow lists add up, so to drop its rules would make a pod stricter. It allows everything instead, and where " +
        `it meets ${namesOf(opened)}, what that list leaves out is not blocked either.`,
    dns.length > 0 &&
      `Its list of DNS names stays, and still blocks other names: without it, a pod that is also under ` +
        `${namesOf(dns)} would lose them. To lift both, suspend that too.`,
    sources.size > 0 &&
      `Its Allow rules for ${listSome([...sources])} stay, as another policy's rules depend on them. On AppArmor such ` +
        "a program can still run only what is listed, until that policy is suspended too.",
  ].flatMap((note) => (note ? warning(note) : []));
}

export function suspensionNotes(record: SuspensionRecord, members: StoredPolicy[], inForce: StoredPolicy[]): string[] {
  if (members.length === 0) return [absenceNote(record, inForce)];
  const strangers = members
    .filter((member) => !isCopy(member) && !isPulumis(member))
    .flatMap((each) => ownerOf(each)?.manager ?? []);
  const ownerNote =
    `It was written by ${listSome(strangers)}. Only this package heeds a suspension: any other tool that applies the ` +
    "policy again makes it block again, so pause that tool.";
  return [
    ...grantNotes(record, inForce),
    ...(strangers.length > 0 ? [warning(ownerNote)] : []),
    ...(members.some(isCopy) ? ["A rollout of it is under way. Its stages are lifted too."] : []),
  ];
}

/** For `status`: each suspension, and whether something has written over it. None for a caller who may not read them. */
export async function readStatusNotes(cluster: Cluster): Promise<string[]> {
  const noteOf = async (record: SuspensionRecord): Promise<string> => {
    const { policy, by, at } = record;
    const members = await readMembers(cluster, policy).catch(onApiError([403], () => []));
    if (members.every((member) => isHeld(member, record))) return suspensionNote(record);
    return printable(
      `The policy ${policy} was suspended by ${by} at ${at}, but has been written over since, and may block. ` +
        `Run ${command("npx", "pulumi-kubearmor", "suspend", policy)} again.`,
    );
  };
  const records = (await readSuspensionsIfAllowed(cluster)) ?? [];
  return (await Promise.all(records.map(noteOf))).map(warning);
}

export const withNotes = (report: Report, notes: string[]): Report =>
  notes.length > 0 ? { ...report, notes: [...notes, ...(report.notes ?? [])] } : report;
