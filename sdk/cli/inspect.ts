/** `plan` and `status`, which change nothing in the cluster. */

import { setFlagsFromString } from "node:v8";
import { networkHttp } from "../cluster/http.ts";
import { COMMON_FORMAT, type StoredRun } from "../engine/record/record.ts";
import type { FoundRun } from "../engine/record/store.ts";
import { stepsStatus } from "../engine/status.ts";
import { readLevels, recount } from "../kubearmor/coverage/status.ts";
import { injectorFor } from "../kubearmor/injection/injector-for.ts";
import { readInstalled } from "../kubearmor/install/installed.ts";
import { UPGRADE_KIND } from "../kubearmor/upgrade/request.ts";
import { upgradeStatus } from "../kubearmor/upgrade/status.ts";
import { systemClock as clock } from "../model/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import { isApiError } from "../model/errors.ts";
import { type Policy, restartPolicy } from "../model/policy.ts";
import type { RunView } from "../model/report.ts";
import { ownCommand } from "../model/wording.ts";
import { readStatusNotes, withNotes } from "../policies/suspension/notes.ts";
import { formatPage, type PageSubject } from "../report/html/page.ts";
import { formatPlan } from "../report/plan-text.ts";
import { formatStatus } from "../report/status-text.ts";
import type { Subject } from "../report/summary.ts";
import { openRestart } from "../restart/change.ts";
import { forecast } from "../restart/forecast.ts";
import type { StoredRestart } from "../restart/record.ts";
import { recordedStatus, runStatus } from "../restart/status.ts";
import { chooseRun, MEANT } from "./choose-run.ts";
import { EXIT, print, printJson, withCluster } from "./conventions.ts";
import { writePage } from "./page-file.ts";
import { CONFINE, readPolicyFile, type PolicyFile } from "./policy-file.ts";
import type { PlanOptions, StatusOptions } from "./restart-commands.ts";

interface Status {
  view: RunView;
  subject: Subject;
}

export async function plan(options: PlanOptions): Promise<void> {
  // Nearly all that a list brings is dropped at once, yet V8 would grow its young generation to 128 MiB for it.
  setFlagsFromString("--semi-space-growth-factor=1");
  const file = options.policy === undefined ? undefined : await readPolicyFile(options.policy);
  const { kubeconfig = file?.connection.kubeconfig, context = file?.connection.context } = options;
  await withCluster({ ...file?.connection, kubeconfig, context }, async (cluster) => {
    const { stored, policy } = await subjectOf(cluster, options, file);
    const view = withWayOut(await forecastOf(cluster, policy, stored), stored);
    if (file?.notes.length) view.report.notes = [...file.notes, ...(view.report.notes ?? [])];
    await writeRunPage(options.html, view, { kind: "plan", run: stored?.record.name, until: policy.until });
    if (options.json) printJson(view.report);
    else print(formatPlan(view.report, { full: true }));
    process.exitCode = view.report.state === "halted" ? EXIT.blocked : EXIT.fine;
  });
}

async function subjectOf(
  cluster: Cluster,
  options: PlanOptions,
  file: PolicyFile | undefined,
): Promise<{ stored?: StoredRestart; policy: Policy }> {
  // A policy from a file stands by itself, unless --run says whose next policy it is.
  const run = file && options.run === undefined ? undefined : await chooseRun(cluster, options, MEANT.plan);
  const stored = run && openRestart(run);
  return { stored, policy: file?.policy ?? stored?.record.policy ?? restartPolicy.parse(CONFINE) };
}

export async function status(options: StatusOptions): Promise<void> {
  await withCluster({ kubeconfig: options.kubeconfig, context: options.context }, async (cluster) => {
    const suspensions = await readStatusNotes(cluster);
    const run = await chooseRun(cluster, options, MEANT.status).catch((error: unknown) => {
      // They are the cluster's, whichever run was meant.
      for (const note of suspensions) console.error(note);
      throw error;
    });
    const { view, subject } = await statusOf(cluster, run, options);
    view.report = withNotes(view.report, suspensions);
    await writeRunPage(options.html, view, { kind: "status", ...subject });
    if (options.json) printJson(view.report);
    else print(formatStatus(view, subject));

    const { state, counts } = view.report;
    const isUnfinished =
      counts.planned + counts.failed > 0 ||
      (run !== undefined && state !== "complete") ||
      subject.newPodsUnconfined !== undefined;
    process.exitCode = state === "halted" ? EXIT.blocked : options.check && isUnfinished ? EXIT.unfinished : EXIT.fine;
  });
}

async function statusOf(cluster: Cluster, run: FoundRun | undefined, options: StatusOptions): Promise<Status> {
  if (run?.kind !== undefined) {
    const stored = run.open(COMMON_FORMAT);
    const change = run.kind === UPGRADE_KIND ? "upgrade" : "rollout";
    const view = await (change === "upgrade" ? upgradeStatus : stepsStatus)(cluster, stored);
    return { view: withWayOut(view, stored), subject: { run: run.name, change } };
  }
  const stored = run && openRestart(run);
  return restartStatus(cluster, stored, options).catch((error: unknown) => {
    // A check must not pass on the record alone.
    if (!stored || options.check || !isApiError(error, 403)) throw error;
    return { view: withWayOut(recordedStatus(stored), stored), subject: { run: stored.record.name } };
  });
}

async function restartStatus(
  cluster: Cluster,
  stored: StoredRestart | undefined,
  { json, html }: StatusOptions,
): Promise<Status> {
  const policy = stored?.record.policy ?? restartPolicy.parse(CONFINE);
  const subject = { run: stored?.record.name, until: policy.until };
  const installed = policy.until?.confined ? await readInstalled(cluster) : undefined;
  // With no run to give a scope, it is the webhook's.
  const namespaceSelector = installed?.namespaceSelector as Policy["namespaceSelector"];
  const view = stored
    ? withWayOut(await runStatus({ cluster, clock, injectorFor }, stored), stored)
    : await forecastOf(cluster, { ...policy, namespaceSelector });
  if (!installed) return { view, subject };
  const { report, newPodsUnconfined } = await recount(cluster, view.report, installed);
  // They take another list of the pods, and the JSON is the report alone.
  const levels = json && html === undefined ? undefined : await readLevels(cluster, report);
  return { view: { ...view, report }, subject: { ...subject, newPodsUnconfined, levels } };
}

function forecastOf(cluster: Cluster, policy: Policy, stored?: StoredRestart): Promise<RunView> {
  const recordNamespace = stored?.ref.namespace ?? policy.recordNamespace;
  return forecast({
    cluster,
    clock,
    injectorFor,
    http: networkHttp(),
    name: stored?.record.name ?? "default",
    policy: { ...policy, recordNamespace },
  });
}

/** Adds to a halt's cause what to do about it, which depends on whether `resume` has been asked for since. */
function withWayOut(view: RunView, stored: StoredRun | undefined): RunView {
  const { state, reason, detail } = view.report;
  if (state !== "halted" || !stored) return view;
  const { name } = stored.record;
  const retry =
    reason === "workload-failed" && stored.record.kind === undefined
      ? ` To try a failed workload again, first run ${ownCommand(name, "retry", "NAMESPACE/NAME")}.`
      : "";
  const wayOut = stored.requests.resume
    ? "It has been resumed, so the next run goes on."
    : `To go on, run ${ownCommand(name, "resume")}.${retry}`;
  return { ...view, report: { ...view.report, detail: [detail, wayOut].filter(Boolean).join(" ") } };
}

function writeRunPage(file: string | undefined, view: RunView, subject: Omit<PageSubject, "writtenAt">): Promise<void> {
  return writePage(file, () => formatPage(view, { ...subject, writtenAt: new Date() }));
}
