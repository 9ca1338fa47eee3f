/** Each write leaves a state from which the same call goes on, and from which an update completes the suspension. */
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import { encode, type Original, policyName, summaryOf, type SuspensionRecord } from "../../kubearmor/suspensions.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { ApiError, onApiError } from "../../model/errors.ts";
import { PART_LABEL } from "../../model/names.ts";
import { retryOnConflict } from "../../model/retry.ts";
import type { SuspensionReport } from "../../model/suspension.ts";
import { ROLLOUT_LABEL, SUPERSEDED_ANNOTATION } from "../rollout/names.ts";
import { readPolicies } from "../rollout/objects.ts";
import { isSame } from "../rollout/rename.ts";
import { refuseSlip } from "./absent.ts";
import { originalOf, suspendedTag } from "./form.ts";
import { policyOf, withGrants } from "./grants.ts";
import { belongsTo, holdSuspensions, isHeld, readMembers } from "./hold.ts";
import { suspensionNotes } from "./notes.ts";
import { type Context, notSuspended, readScene, regrant, type Scene, updateRecord } from "./scene.ts";
import { readSurroundings } from "./surroundings.ts";
import { awaitNodes } from "./taken.ts";
import { ownerOf } from "./write.ts";

const REVIEW = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview", plural: "selfsubjectreviews" };

/** Kubernetes tells anybody who they are, unless that has been taken away. No incident should wait for it. */
async function callerOf(cluster: Cluster): Promise<string> {
  const review = await cluster
    .create<{ status?: { userInfo?: { username?: string } } }>(REVIEW, { metadata: {} })
    .catch(onApiError([403, 404], () => undefined));
  return review?.status?.userInfo?.username ?? "a caller whom the API server would not name";
}

/** An alert names the copy by which a rollout tries or enforces a policy, and the policy itself is meant. */
function meantBy(name: string, { stored }: Scene): string {
  const labels = stored.find(({ metadata }) => policyName(metadata) === name)?.metadata.labels ?? {};
  const end = name.lastIndexOf(`-${labels[PART_LABEL]}-${labels[ROLLOUT_LABEL]}`);
  return labels[ROLLOUT_LABEL] && end > 0 ? name.slice(0, end) : name;
}

/** As their owners wrote them, without a selector that a rollout has narrowed. */
async function originalsOf(cluster: Cluster, members: StoredPolicy[]): Promise<Original[]> {
  const isNarrowed = members.some(({ metadata }) => metadata.annotations?.[SUPERSEDED_ANNOTATION]);
  const written = isNarrowed ? await readPolicies(cluster) : [];
  return members.map((member) => {
    const { spec } = written.find((other) => isSame(member, other)) ?? member;
    return { kind: member.kind, name: member.metadata.name, spec };
  });
}

/** A second call keeps who and when, and takes in what has been written over the suspension since. */
async function recordFor(cluster: Cluster, policy: string, scene: Scene): Promise<SuspensionRecord> {
  const earlier = scene.records.find((record) => record.policy === policy);
  const members = scene.stored.filter((each) => belongsTo(each, policy));
  const fresh = members.filter(({ spec }) => !suspendedTag(spec) || !earlier);
  const record = earlier ?? {
    policy,
    by: await callerOf(cluster),
    at: new Date(await cluster.serverTime()).toISOString().replace(".000Z", "Z"),
    originals: [],
    reliesOn: [],
  };
  if (fresh.length === 0) return record;
  const replaced = fresh.map((member) => originalOf(member, record));
  const originals = [
    ...record.originals.filter((each) => !replaced.includes(each)),
    ...(await originalsOf(cluster, fresh)),
  ];
  const policies = originals.map((original) => policyOf(record, original));
  return { ...record, originals, reliesOn: await readSurroundings(cluster, policy, policies, scene) };
}

async function writeRecord(
  cluster: Cluster,
  given: string,
  deleted: boolean,
): Promise<{ record: SuspensionRecord; others: SuspensionRecord[]; scene: Scene }> {
  const scene = await readScene(cluster);
  const meant = meantBy(given, scene);
  const exists = scene.stored.some((each) => belongsTo(each, meant));
  const isRecorded = scene.records.some(({ policy }) => policy === meant);
  if (!exists && !isRecorded && !deleted) await refuseSlip(cluster, meant, scene.stored);
  const bare = await recordFor(cluster, meant, scene);
  const records = [bare, ...scene.records.filter(({ policy }) => policy !== bare.policy)];
  const [record = bare, ...others] = withGrants(records, notSuspended({ ...scene, records }));
  if (!isRecorded || !(await updateRecord(cluster, record))) await cluster.create(RESOURCES.ConfigMap, encode(record));
  return { record, others, scene };
}

/** The nodes may have taken a version that blocks again. */
async function refuseIfWrittenOver(cluster: Cluster, record: SuspensionRecord): Promise<void> {
  const undone = (await readMembers(cluster, record.policy)).find((member) => !isHeld(member, record));
  if (!undone) return;
  throw new ApiError(
    409,
    `The suspension is recorded, but ${ownerOf(undone)?.manager ?? "something"} has already written ` +
      `${policyName(undone.metadata)} again, so it may block. Pause that tool, and suspend the policy once more.`,
  );
}

export async function suspend(context: Context, policy: string, { deleted = false } = {}): Promise<SuspensionReport> {
  const { cluster } = context;
  const { record, others, scene } = await retryOnConflict(() => writeRecord(cluster, policy, deleted));
  const members = await holdSuspensions(cluster, [record]);
  // Other suspended lists may have kept their rules only for this one's sake.
  const relieved = await regrant(cluster, others, scene);
  const taken = await awaitNodes(context, [...members, ...relieved]);
  await refuseIfWrittenOver(cluster, record);
  const inForce = notSuspended({ ...scene, records: [record, ...others] });
  const notes = [...suspensionNotes(record, members, inForce), ...taken.notes];
  return { ...summaryOf(record), state: "suspended", ...taken, notes };
}
