/** A trial of policies that are not in a program. It has no run record, and enforces nothing whatever it finds. */
import { randomBytes } from "node:crypto";
import type { Fleet } from "../../fleet/fleet.ts";
import { watchFleet } from "../../fleet/snapshot.ts";
import { type AgentConfig, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { findAgents } from "../../kubearmor/agents.ts";
import { WIDENED_ANNOTATION } from "../../kubearmor/audit-visibility.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import type { Clock } from "../../model/clock.ts";
import type { Cluster } from "../../model/cluster.ts";
import { milliseconds } from "../../model/duration.ts";
import { CannotStartError, onApiError } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { FILE_TRIAL_PREFIX } from "../../model/names.ts";
import { flatten, type PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Postures } from "../../model/security-policy/namespace-settings.ts";
import { appliesTo } from "../../model/security-policy/selects.ts";
import { listSome } from "../../model/wording.ts";
import { changesOf, Restrictions } from "../rollout/change.ts";
import { isForNodes } from "../rollout/kinds.ts";
import { ROLLOUT_LABEL } from "../rollout/names.ts";
import { asWritten, removeTrial } from "../rollout/objects.ts";
import { PostureChange } from "../rollout/postures.ts";
import { specConflicts, type SpecConflict } from "../specs/conflicts.ts";
import { type Jobs, readJobs } from "../specs/jobs.ts";
import { workloadSpecs } from "../specs/workloads.ts";
import type { Restriction } from "./restriction.ts";
import type { TrialResult } from "./result.ts";
import type { TrialSetting } from "./setting.ts";
import { Trial } from "./trial.ts";
import { within } from "./within.ts";

export interface TrialReport extends TrialResult {
  /** What the specs of pods and templates say that they do, and would be blocked. Any makes the verdict `hit`. */
  conflicts: SpecConflict[];
  /** Whole sentences on the files, and on what was assumed or left out. */
  notes: string[];
}

export interface FileTrial {
  cluster: Cluster;
  clock: Clock;
  feedsOf: (cluster: Cluster) => OpenFeeds;
  policies: PolicyObject[];
  rollout: TrialSetting["rollout"];
  agentNamespace?: string;
  signal?: AbortSignal;
  say: (message: string) => void;
}

const IDS = new RegExp(`${FILE_TRIAL_PREFIX}[0-9a-f]{10}`, "g");

const nameOf = ({ metadata: { namespace, name } }: PolicyObject): string => (namespace ? `${namespace}/${name}` : name);

/** A posture would reach every list of a namespace, and only the pods of these policies are asked about. */
class OwnRestrictions extends Restrictions {
  readonly #policies: PolicyObject[];

  constructor(policies: PolicyObject[], ...rest: ConstructorParameters<typeof Restrictions>) {
    super(...rest);
    this.#policies = policies;
  }

  override of(pod: Pod, container: string): Restriction | undefined {
    const restriction = super.of(pod, container);
    const isOwn = (policy: PolicyObject): boolean => appliesTo(policy, pod.metadata.namespace ?? "", pod);
    return restriction && (!this.postures || this.#policies.some(isOwn)) ? restriction : undefined;
  }
}

/** Whoever tries an Allow list wants to know what it leaves out, also where the posture is still `audit`. */
function assumedPostures(policies: PolicyObject[], fleet: Fleet, config: AgentConfig): PostureChange | undefined {
  const lists = policies.flatMap(({ spec }) => flatten(spec)).filter(({ action }) => action === "Allow");
  const kinds = lists.map(({ section }) => [section === "process" ? "file" : section, "block"]);
  const blocking = Object.fromEntries(kinds) as Partial<Postures>;
  const names = [...fleet.all("Namespace")].map(({ metadata }) => metadata.name);
  const namespaces = Object.fromEntries(names.map((name) => [name, blocking]));
  return lists.length > 0 ? new PostureChange({ default: config.postures, namespaces }, {}, config) : undefined;
}

function notesOn(
  policies: PolicyObject[],
  { fleet, reach }: Pick<TrialSetting, "fleet" | "reach">,
  jobs: Jobs,
): string[] {
  const pods = workloadSpecs(fleet, jobs).flatMap((spec) => spec.pods);
  const byNamespace = Map.groupBy(pods, ({ metadata }) => metadata.namespace);
  const selectsNone = (policy: PolicyObject): boolean => {
    const candidates = policy.metadata.namespace ? (byNamespace.get(policy.metadata.namespace) ?? []) : pods;
    return !candidates.some((pod) => appliesTo(policy, pod.metadata.namespace ?? "", pod));
  };
  const idle = policies.filter(selectsNone).map(nameOf);
  const isAssumed = pods.some((pod) => pod.spec.containers.some(({ name }) => reach.newPostures(pod, name).length > 0));
  return [
    idle.length > 0 && `No workload is selected by ${listSome(idle)}; check the namespace and the selector.`,
    isAssumed && "An Allow list blocks only under the posture block, so it is tried as if that were set.",
  ].filter((note) => note !== false);
}

/** A trial that is still running writes its objects again, and loses only a moment. */
async function removeLeftovers(cluster: Cluster, stored: StoredPolicy[], fleet: Fleet): Promise<void> {
  const marks = [
    ...stored.map(({ metadata }) => metadata.labels?.[ROLLOUT_LABEL]),
    ...fleet.all("Namespace").map(({ metadata }) => metadata.annotations?.[WIDENED_ANNOTATION]),
  ];
  for (const id of new Set(marks.join().match(IDS)))
    await removeTrial(cluster, id).catch(onApiError([403], () => undefined));
}

/** Undefined where a cluster policy takes rights everywhere. */
function namespacesOf(policies: PolicyObject[]): string[] | undefined {
  const all = policies.flatMap(({ metadata }) => metadata.namespace ?? []);
  return all.length === policies.length ? [...new Set(all)] : undefined;
}

/** The cluster and its feeds, as far as the policies reach. */
async function narrow(trial: FileTrial, namespaces?: string[]): Promise<Pick<TrialSetting, "cluster" | "openFeeds">> {
  if (!namespaces) return { cluster: trial.cluster, openFeeds: trial.feedsOf(trial.cluster) };
  const [found] = await findAgents(trial.cluster).catch(onApiError([403], () => []));
  const cluster = within(trial.cluster, namespaces, trial.agentNamespace ?? found?.metadata.namespace ?? "kubearmor");
  const own = new Set<string | undefined>(namespaces);
  const openFeeds: OpenFeeds = (handlers) =>
    trial.feedsOf(cluster)({
      ...handlers,
      onAlert: (alert) => void (own.has(alert.namespace) && handlers.onAlert(alert)),
    });
  return { cluster, openFeeds };
}

async function tryPods(trial: FileTrial, policies: PolicyObject[], cleanUp: (() => void)[]): Promise<TrialReport> {
  const { clock, rollout, signal, say } = trial;
  const namespaces = namespacesOf(policies);
  const { cluster, openFeeds } = await narrow(trial, namespaces);
  const config = await readAgentConfig(cluster);
  if (!config) throw new CannotStartError("No KubeArmor agent was found; check the kubeconfig and its context.");
  let failure: Error | undefined;
  const fleet = await watchFleet(cluster, cleanUp, (error) => (failure = error));
  const [stored, jobs, serverTime] = await Promise.all([
    listPolicies(cluster),
    readJobs(cluster),
    cluster.serverTime(),
  ]);
  const offset = serverTime - clock.now();
  await removeLeftovers(cluster, stored, fleet);

  const written = asWritten(stored);
  const changes = changesOf(policies, written);
  const postureChange = assumedPostures(policies, fleet, config);
  const reach = new OwnRestrictions(policies, changes, written, fleet, { ...config, postureChange });
  const conflicts = specConflicts(reach, fleet, rollout.accept, jobs);
  const notes = notesOn(policies, { fleet, reach }, jobs);
  const id = FILE_TRIAL_PREFIX + randomBytes(5).toString("hex");
  const serverNow = (): number => clock.now() + offset;
  const inNamespaces = namespaces !== undefined;
  const result = await Trial.run(
    { cluster, clock, fleet, serverNow, openFeeds, id, changes, reach, rollout, inNamespaces, soonConfined: true },
    {
      say,
      isStopped: () => failure !== undefined || signal?.aborted === true,
      patience: milliseconds(rollout.probe.timeout),
      afterHit: Infinity,
    },
  );
  if (failure) throw failure;
  return { ...result, verdict: conflicts.length > 0 ? "hit" : result.verdict, conflicts, notes };
}

export async function tryFiles(trial: FileTrial): Promise<TrialReport> {
  const { forNodes = [], forPods } = Object.groupBy(trial.policies, (each) =>
    isForNodes(each) ? "forNodes" : "forPods",
  );
  const cleanUp: (() => void)[] = [];
  const untried = { heardSeconds: 0, workloads: 0, hits: [], unlisted: 0, accepted: 0, unheard: [], conflicts: [] };
  const report: TrialReport = forPods
    ? await tryPods(trial, forPods, cleanUp).finally(() => cleanUp.forEach((stop) => stop()))
    : { verdict: "unfinished", ...untried, notes: [] };
  if (forNodes.length === 0) return report;
  const note = `Not tried: ${listSome(forNodes.map(nameOf))}. Only a rollout tries host and network policies.`;
  return { ...report, verdict: report.verdict === "hit" ? "hit" : "unfinished", notes: [...report.notes, note] };
}
