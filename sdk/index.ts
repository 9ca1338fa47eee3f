/**
 * The library. The engine and the Kubernetes client load only when a cluster is asked for.
 * @module pulumi-kubearmor/sdk
 */
import { z } from "zod";
import type { FoundRun } from "./engine/record/store.ts";
import type { WatchAlertsOptions } from "./kubearmor/feeds/watch.ts";
import { systemClock } from "./model/clock.ts";
import { clusterUidOf } from "./model/cluster-uid.ts";
import { connectionFields, type Cluster, type Connection } from "./model/cluster.ts";
import type { Coverage, CoverageAcross } from "./model/coverage.ts";
import { duration, milliseconds, SECOND } from "./model/duration.ts";
import { CannotStartError, InputError, parseInput } from "./model/errors.ts";
import type { Learning } from "./model/learning.ts";
import { restartFields, stagedRestartArgs } from "./model/policy.ts";
import type { Progress, Report } from "./model/report.ts";
import { namespaceName } from "./model/selection-schemas.ts";
import type { SuspensionReport } from "./model/suspension.ts";
import { VERIFY_TIMEOUT, type Verification } from "./model/verification.ts";
import type { ResumeOptions, SuspendOptions } from "./policies/suspension/entry.ts";
import type { LearnOptions } from "./policies/learn/entry.ts";
import type { TrialOptions } from "./policies/trial/entry.ts";
import type { TrialReport } from "./policies/trial/try-files.ts";
import type { Run } from "./restart/context.ts";
import type { Outlook } from "./restart/forecast.ts";

export type { Alert, Missed } from "./model/alert.ts";
export { ApiError, CannotStartError, InputError } from "./model/errors.ts";
export type {
  ClusterCoverage,
  Coverage,
  CoverageAcross,
  Level,
  NodeCoverage,
  Shortfall,
  WorkloadCoverage,
} from "./model/coverage.ts";
export type { Suspension, SuspensionReport } from "./model/suspension.ts";
export type { ResumeOptions, SuspendOptions };
export type { Learning, LearningGap, LearntWorkload } from "./model/learning.ts";
export type { LearnOptions };
export type { SpecConflict } from "./policies/specs/conflicts.ts";
export type { Hit } from "./policies/trial/findings.ts";
export type { TrialResult, Unheard } from "./policies/trial/result.ts";
export type { TrialOptions, TrialReport };
export type { Proof, ProofOutcome, Verification } from "./model/verification.ts";
export type { Finding, Fix, PatchOperation } from "./model/finding.ts";
export type { Method, Outcome, Progress, Report, WorkloadReport } from "./model/report.ts";
export {
  checkWebhooks,
  type CheckWebhooksOptions,
  repairWebhooks,
  type RepairWebhooksOptions,
} from "./rules/webhooks/index.ts";
export type { Outlook, WatchAlertsOptions };

const identityFields = {
  name: z
    .string()
    .regex(/^[^\p{Cc}]{1,300}$/u, "expected 1 to 300 printable characters")
    .default("default"),
  clusterUid: z.string().optional(),
};

const restartOptions = stagedRestartArgs.safeExtend({
  ...identityFields,
  signal: z.instanceof(AbortSignal).optional(),
  onProgress: z.custom<Run["onProgress"]>((value) => typeof value === "function", "expected a function").optional(),
});

const forgetOptions = z.strictObject({
  ...identityFields,
  ...connectionFields,
  recordNamespace: restartFields.recordNamespace,
});

const verifyOptions = z.strictObject({
  ...connectionFields,
  namespace: namespaceName.optional(),
  timeout: duration
    .refine((value) => milliseconds(value) >= SECOND, "must be a second or longer")
    .default(VERIFY_TIMEOUT),
  signal: z.instanceof(AbortSignal).optional(),
});

const acrossOptions = z
  .strictObject({ ...connectionFields, contexts: z.array(z.string().min(1)).min(1) })
  .omit({ context: true, cluster: true });

export interface CoverageAcrossOptions extends Omit<Connection, "context" | "cluster"> {
  /** Contexts of the kubeconfig. */
  contexts: string[];
}

export interface VerifyOptions extends Connection {
  /** Where the throwaway pods run. Without it, a namespace that is confined and admits them. */
  namespace?: string;
  /** How long a pod may take to start, and again how long its rules may take to arrive. @default "2m" */
  timeout?: string;
  /** Once aborted, the pods and policies are deleted, and the call rejects. */
  signal?: AbortSignal;
}

export interface RunIdentity {
  /** Names the run record. Calls with one name are one run. @default "default" */
  name?: string;
  /** Refuse any cluster whose kube-system namespace has another UID. */
  clusterUid?: string;
}

export interface RestartOptions extends z.input<typeof stagedRestartArgs>, RunIdentity {
  /** Once aborted, nothing new starts; what is in flight settles, and the run pauses. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface ForgetOptions extends Connection, RunIdentity {
  /** @default "kube-system" */
  recordNamespace?: string;
}

/** A recorded run. That of a Pulumi resource is named project/stack/resource. */
export type RunAddress = ForgetOptions;

export interface Inspection {
  clusterUid: string;
  /** Whether `runRestart` would act, leaving drift aside. */
  due: boolean;
  /** Absent before the first run. */
  state?: "running" | "complete" | "paused" | "halted";
  reason?: string;
  detail?: string;
}

/** What `runRestart` would do now. It changes nothing. */
export function planRestart(options: RestartOptions, outlook?: Outlook): Promise<Report> {
  return withRun(options, async (run) => {
    const { forecast } = await import("./restart/forecast.ts");
    return (await forecast({ ...run, ...outlook })).report;
  });
}

/** Restarts workloads in stages. It resolves with a halted report when they fail, and rejects only when it cannot start. */
export function runRestart(options: RestartOptions): Promise<Report> {
  return withRun(options, async (run, connection) => {
    const [{ executeRun }, { denialsIn }] = await Promise.all([
      import("./restart/run.ts"),
      import("./kubearmor/feeds/denials.ts"),
    ]);
    const denials = denialsIn(run.cluster, connection);
    return executeRun({ ...run, denials }).finally(() => denials.close());
  });
}

/** How the last run ended and whether another is due, from the run record alone. */
export function inspectRestart(options: RestartOptions): Promise<Inspection> {
  return withRun(options, async (run) => {
    const [{ readRestart, restartChange }, { decide, isDue }] = await Promise.all([
      import("./restart/change.ts"),
      import("./engine/record/decision.ts"),
    ]);
    const stored = await readRestart(run);
    const decision = decide(stored, restartChange(run.policy));
    const { state, reason, detail } = (typeof decision === "object" ? decision : stored?.record) ?? {};
    return { clusterUid: await clusterUidOf(run.cluster), due: isDue(stored, decision), state, reason, detail };
  });
}

/** Deletes a run's record, and with it any halt. It restarts nothing, and exemptions stay. */
export async function forgetRestart(options: ForgetOptions): Promise<void> {
  const { name, recordNamespace, ...target } = parseInput(forgetOptions, options, "The run to forget");
  const { forgetRun } = await import("./restart/forget.ts");
  await withCheckedCluster(target, (cluster) => forgetRun(cluster, name, recordNamespace));
}

/** What is blocked at present, who is protected, why not the others, and whether new pods would be. It changes nothing. */
export async function coverage(options: Connection = {}): Promise<Coverage> {
  const connection = parseInput(z.strictObject(connectionFields), options, "The connection");
  const { readCoverage } = await import("./kubearmor/coverage/coverage.ts");
  return withCheckedCluster(connection, readCoverage);
}

/** The coverage of each context, and their total. A cluster that cannot be read resolves, as an entry with its error. */
export async function coverageAcross(options: CoverageAcrossOptions): Promise<CoverageAcross> {
  const { contexts, ...connection } = parseInput(acrossOptions, options, "The clusters");
  const { readAcross } = await import("./kubearmor/coverage/clusters.ts");
  return readAcross(contexts, (context) => coverage({ ...connection, context }));
}

/** Proves on a throwaway pod, for each pool and enforcer, that a policy blocks. A failure resolves, as an outcome. */
export async function verify(options: VerifyOptions = {}): Promise<Verification> {
  const { namespace, timeout, signal, ...connection } = parseInput(verifyOptions, options, "The request to verify");
  const { verifyEnforcement } = await import("./kubearmor/install/verify/verify.ts");
  return withCheckedCluster(connection, (cluster) => verifyEnforcement(cluster, { namespace, timeout, signal }));
}

/** How a run stands. A caller who may read only the run's record gets what that tells, with a note. */
export function status(run: RunAddress): Promise<Report> {
  return withRecord(run, async (cluster, found) => {
    const [{ statusOfRun }, { injectorFor }] = await Promise.all([
      import("./kubearmor/upgrade/status.ts"),
      import("./kubearmor/injection/injector-for.ts"),
    ]);
    const { report, until } = await statusOfRun({ cluster, clock: systemClock, injectorFor }, found);
    const { readStatusNotes, withNotes } = await import("./policies/suspension/notes.ts");
    const counted = until?.confined
      ? await (await import("./kubearmor/coverage/status.ts")).recountIfAllowed(cluster, report)
      : report;
    return withNotes(counted, await readStatusNotes(cluster));
  });
}

/** Lets what is in flight settle, and starts nothing new until `resume`. It works on a live run. */
export function pause(run: RunAddress): Promise<void> {
  return withRecord(run, async (...found) => (await import("./engine/requests.ts")).requestPause(...found));
}

/** Lifts a pause or a halt. It restarts nothing: the next run goes on. */
export function resume(run: RunAddress): Promise<void> {
  return withRecord(run, async (...found) => (await import("./engine/requests.ts")).requestResume(...found));
}

/** Has the next run try again each failed or rolled-back workload that the glob names. Resolves with their keys. */
export function retry(run: RunAddress, workload: string): Promise<string[]> {
  return withRecord(run, async (...found) => (await import("./restart/retry.ts")).requestRetry(...found, workload));
}

/**
 * Has a policy, `NAMESPACE/NAME` or `NAME`, only audit until `resumePolicy`, whatever updates come between. It resolves
 * once the nodes have taken that, or with those that have not in `unconfirmed`.
 */
export async function suspendPolicy(policy: string, options: SuspendOptions = {}): Promise<SuspensionReport> {
  return (await import("./policies/suspension/entry.ts")).suspendPolicy(policy, options);
}

/** Ends a suspension. It puts the rules back, unless they might now block something that has not been tried. */
export async function resumePolicy(policy: string, options: ResumeOptions = {}): Promise<SuspensionReport> {
  return (await import("./policies/suspension/entry.ts")).resumePolicy(policy, options);
}

/** Tells what the policies in some files would block, by listening to the workloads. It enforces nothing. */
export async function trialPolicies(options: TrialOptions): Promise<TrialReport> {
  return (await import("./policies/trial/entry.ts")).trialPolicies(options);
}

async function withRecord<T>(run: RunAddress, use: (cluster: Cluster, found: FoundRun) => Promise<T>): Promise<T> {
  const { name, recordNamespace, ...target } = parseInput(forgetOptions, run, "The run");
  const { findRun, recordRef } = await import("./engine/record/store.ts");
  return withCheckedCluster(target, async (cluster) => {
    const found = await findRun(cluster, recordRef(name, recordNamespace));
    if (found) return use(cluster, found);
    throw new InputError(
      `Namespace ${recordNamespace} has no record of a run called ${name}. Check name and recordNamespace.`,
    );
  });
}

/** Streams the agents' alerts until `signal` is aborted. It rejects only when none can be heard at the start. */
export async function watchAlerts(options: WatchAlertsOptions): Promise<void> {
  const { streamAlerts } = await import("./kubearmor/feeds/watch.ts");
  return streamAlerts(options);
}

/** Listens to workloads, and writes the programs that each runs as a policy file. It changes nothing in the cluster. */
export async function learn(options: LearnOptions): Promise<Learning> {
  return (await import("./policies/learn/entry.ts")).learnPrograms(options);
}

async function withRun<T>(options: RestartOptions, use: (run: Run, connection: Connection) => Promise<T>): Promise<T> {
  const parsed = parseInput(restartOptions, options, "The restart");
  const { kubeconfig, context, cluster, requestsPerSecond, clusterUid, name, signal, onProgress, ...policy } = parsed;
  const [{ networkHttp }, { injectorFor }] = await Promise.all([
    import("./cluster/http.ts"),
    import("./kubearmor/injection/injector-for.ts"),
  ]);
  const connection = { kubeconfig, context, cluster, requestsPerSecond };
  return withCheckedCluster({ ...connection, clusterUid }, (cluster) =>
    use(
      { cluster, clock: systemClock, http: networkHttp(), name, policy, injectorFor, signal, onProgress },
      connection,
    ),
  );
}

async function withCheckedCluster<T>(
  { clusterUid, ...connection }: Connection & RunIdentity,
  use: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const { withCluster } = await import("./cluster/index.ts");
  return withCluster(connection, async (cluster) => {
    const found = clusterUid === undefined ? undefined : await clusterUidOf(cluster);
    if (found !== clusterUid) {
      throw new CannotStartError(
        `The kubeconfig now points at another cluster: its kube-system has the UID ${found}, not ${clusterUid}. ` +
          "Point kubeconfig and context back at the cluster of this run.",
      );
    }
    return use(cluster);
  });
}
