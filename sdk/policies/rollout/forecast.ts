import { awaitedWave } from "../../engine/waves.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { readFleet } from "../../fleet/snapshot.ts";
import { argument } from "../../model/argument-names.ts";
import type { Cluster } from "../../model/cluster.ts";
import { milliseconds } from "../../model/duration.ts";
import { parseWorkloadKey } from "../../model/glob.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome, plural } from "../../model/wording.ts";
import { keyOf, type ProgramList } from "../learn/list.ts";
import { readJobs } from "../specs/jobs.ts";
import { takeCensus } from "../trial/census.ts";
import { isUnfinished } from "./cleanup.ts";
import { heldForLists } from "./held.ts";
import type { RolloutRequest } from "./request.ts";
import { awaitedList, readScope } from "./scope.ts";
import { stagesFor } from "./stages.ts";
import { AT_ONCE, isAtOnce, protectedAmong, type Survey, surveyChange, unprotectedNote } from "./survey.ts";

export interface Forecast {
  /** What the update would do. Absent if it can restrict nothing anew. */
  summary?: string;
  /** The update would fail with this, before it changes anything. */
  refusal?: string;
  /** Whether there is a trial or a stage, and so whether the update may hold the change. */
  isStaged?: boolean;
}

/** `read` is called only if pods must be looked at, and lets many forecasts share one reading. */
export async function forecastRollout(
  cluster: Cluster,
  request: Omit<RolloutRequest, "say">,
  read: () => Promise<{ fleet: Fleet }> = async () => ({ fleet: await readFleet(cluster) }),
): Promise<Forecast> {
  const { name, id, rollout } = request;
  const scope = await readScope(cluster, request);
  if (!scope) return {};
  const list = awaitedList(scope);
  if (list) return { summary: `The update will hold the change. ${list.detail}`, isStaged: true };
  const { fleet } = await read();
  const survey = await surveyChange(cluster, fleet, scope, request);
  const { refusal } = survey;
  if (refusal !== undefined) {
    const summary = await heldForLists(cluster, request.declaredLists, refusal);
    return summary === undefined ? { refusal } : { summary, isStaged: true };
  }
  if (!scope.hasAgents)
    return { summary: "No agent runs yet. If the update installs them first, a trial and stages follow." };
  const note = unprotectedNote(survey);
  if (isAtOnce(survey)) return { summary: note ?? AT_ONCE };
  const lastId = (await isUnfinished(cluster, name, rollout.recordNamespace)) ? id : undefined;
  const waiting = awaitedWave({ id, lastId, after: rollout.after });
  const sentences = waiting
    ? ["The update will hold the change.", waiting.detail]
    : [
        survey.lists[0]
          ? dryRunOf(survey.lists[0])
          : `${planOf(survey, request)}${await awaitedStarts(cluster, fleet, survey, request)}`,
        mayPause(rollout),
        note,
      ];
  return { summary: sentences.filter(Boolean).join(" "), isStaged: true };
}

function planOf(survey: Survey, { rollout, soonConfined }: Pick<RolloutRequest, "rollout" | "soonConfined">): string {
  const [workloads, nodes] = [
    protectedAmong(survey.restrictions, soonConfined).length,
    survey.nodes.restricted().length,
  ];
  const counts = [workloads > 0 && plural(workloads, "workload"), nodes > 0 && plural(nodes, "node")];
  const whom = counts.filter(Boolean).join(" and ") || "only workloads that have no pod";
  const trial = milliseconds(rollout.trial) > 0 ? `A trial of ${rollout.trial}` : "No trial";
  const stages = stagesFor(survey, rollout).map(
    ({ name, namespaces, nodes, bake = rollout.bake }) =>
      `${name} (${listSome([...namespaces, ...nodes])}; bakes ${bake})`,
  );
  return `It restricts ${whom} anew. ${trial}, ${stages.length > 0 ? `then the stages: ${stages.join(", ")}` : "and no stages"}.`;
}

/** No update restarts a workload for a trial, so by default this is where a new Allow list pauses. */
async function awaitedStarts(
  cluster: Cluster,
  fleet: Fleet,
  { restrictions: reach }: Survey,
  { rollout, soonConfined }: Pick<RolloutRequest, "rollout" | "soonConfined">,
): Promise<string> {
  if (milliseconds(rollout.trial) === 0 || reach.confinements().length === 0) return "";
  const subjects = takeCensus({ fleet, reach, rollout, soonConfined }, await readJobs(cluster));
  const keys = subjects.flatMap(({ key, needsStart }) => (needsStart ? key : []));
  return keys.length > 0 ? ` An Allow list is held until a trial has heard ${listSome(keys)} start.` : "";
}

function dryRunOf(list: ProgramList): string {
  const workload = keyOf(list);
  const life =
    parseWorkloadKey(workload).kind === "CronJob"
      ? "waits for a run of it"
      : "restarts it, as far as rollout.lists consents";
  return `The list of ${workload} has a dry run first, which ${life}. It is held until that brings nothing new.`;
}

function mayPause({ through, windows, maxDuration }: Rollout): string {
  const limits = Object.entries({ through, windows: windows[0], maxDuration }).filter(([, given]) => given);
  const names = limits.map(([field]) => argument(field)).join(" or ");
  return names && `If ${names} pauses it, the update holds the change, and a later one goes on.`;
}
