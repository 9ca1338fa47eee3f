import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { forgetRestart, inspectRestart, runRestart, type Inspection } from "../../../sdk/index.ts";
import { connectionFields } from "../../../sdk/model/cluster.ts";
import { InputError, messageOf, parseInput } from "../../../sdk/model/errors.ts";
import { type PolicyInput, restartPolicy } from "../../../sdk/model/policy.ts";
import { countOutcomes, isWarning, type Report } from "../../../sdk/model/report.ts";
import { command } from "../../../sdk/model/wording.ts";
import {
  type Context,
  hasUnknowns,
  type Lifecycle,
  type Log,
  PartialFailure,
  RENDER_ONLY,
  type Target,
} from "../host/lifecycle.ts";
import { argumentNamesOf } from "./argument-names.ts";
import { driftMessage, haltMessage, otherClusterMessage, outcomeMessage, waitingMessage } from "./messages.ts";
import { forecast, previewRestart } from "./preview.ts";
import { showProgress } from "./progress.ts";
import { capReport, rewriteReport } from "./report.ts";

export interface RestartInputs {
  /** The name of the run, and so of its record. */
  name: string;
  /** As the user wrote it. Defaults are not stored, so a release that adds one changes no resource. */
  policy: PolicyInput;
  connection: Target;
}

export interface RestartOutputs {
  report: Report;
  /** The UID of kube-system. A path or a context can come to mean another cluster without Pulumi noticing. */
  clusterUid?: string;
  /** How many workloads the last refresh found with pods that are not current, although the run had finished. */
  drifted: number;
  /** When a refresh last found drift. Pulumi calls `diff` only after a refresh that alters the state, as this does. */
  driftSeenAt?: string;
}

type State = RestartInputs & RestartOutputs;

/** By a run's name, the URN of its resource. Two resources that shared a record would undo each other's work. */
const owners = new Map<string, string>();

/** The resources in which this process has just seen drift. A refresh asks `diff` next whether it counts as a change. */
const justDrifted = new Set<string>();

export const restart: Lifecycle<RestartInputs, RestartOutputs> = {
  argumentNames: argumentNamesOf,

  check(inputs, previous, { urn }) {
    validate(inputs);
    // Renaming a stack or a resource must not lose the record, which would start a new run.
    const name = previous?.name ?? inputs.name;
    if ((owners.get(name) ?? urn) !== urn) {
      throw new InputError(`The run "${name}" already belongs to ${owners.get(name)}. Rename one of the two.`);
    }
    owners.set(name, urn);
    return { ...inputs, name };
  },

  preview: previewRestart,

  async diff(state, inputs, { urn, log }) {
    const { name, policy, connection } = inputs;
    if (recordNamespace(state) !== recordNamespace(inputs)) return "replace";
    if (justDrifted.delete(urn)) return "update";
    const changed = !isDeepStrictEqual([state.policy, state.connection], [policy, connection]);
    if (connection === RENDER_ONLY) return changed ? "update" : "none";

    const last = await inspectRestart({ ...policy, ...connection, name }).catch(() => undefined);
    // The record could not be read. An update reads it again, and reports the cause if that fails too.
    if (!last) return "update";
    if (isElsewhere(state, last)) throw new Error(otherClusterMessage(urn));
    if (last.state === "halted" && !last.due) log.warn(haltMessage(name, state.report, "holds", policy));
    if (changed || needsUpdate(state, policy, last)) return "update";
    if (last.reason === "after") log.warn(waitingMessage(last));
    return "none";
  },

  async create(inputs, context) {
    const outputs = await run(inputs, undefined, context);
    const { name, policy } = inputs;
    if (outputs.report.state === "halted") context.log.warn(haltMessage(name, outputs.report, "holds", policy));
    return outputs;
  },

  update: (state, inputs, context) => run(inputs, state, context),

  rewrite: (outputs, hide) => ({ ...outputs, report: rewriteReport(outputs.report, hide) }),

  async read(state, { urn, log }) {
    const { name, policy, connection } = state;
    if (connection === RENDER_ONLY) return {};
    const last = await inspectRestart({ ...policy, ...connection, name });
    if (isElsewhere(state, last)) throw new Error(otherClusterMessage(urn));
    if (last.state !== "complete" || last.due) return { drifted: 0 };
    const plan = await forecast({ name, policy, connection });
    if (plan.counts.planned === 0) return { drifted: 0 };
    log.warn(driftMessage(plan));
    justDrifted.add(urn);
    return { drifted: plan.counts.planned, driftSeenAt: new Date().toISOString() };
  },

  async delete(state, { urn, log }) {
    const { name, policy, connection, clusterUid } = state;
    if (connection === RENDER_ONLY) return;
    try {
      if (isElsewhere(state, await inspectRestart({ ...policy, ...connection, name }))) {
        log.warn(`The kubeconfig now leads to another cluster, so the record of the run "${name}" was left behind.`);
        return;
      }
      await forgetRestart({ ...connection, name, recordNamespace: recordNamespace(state), clusterUid });
    } catch (error) {
      const wayOut = `If the cluster is gone for good, run ${command("pulumi", "state", "delete", urn)}.`;
      throw new Error(`The run's record could not be removed: ${messageOf(error)}\n${wayOut}`, { cause: error });
    }
  },
};

async function run(inputs: RestartInputs, state: State | undefined, context: Context): Promise<RestartOutputs> {
  const { name, policy, connection } = inputs;
  const { urn, log, signal } = context;
  if (connection === RENDER_ONLY) {
    const notes = ["The Kubernetes provider only renders YAML, so there is no cluster to restart."];
    return { report: { state: "planned", counts: countOutcomes([]), notes, workloads: [] }, drifted: 0 };
  }

  const options = { ...policy, ...connection, name };
  const { clusterUid } = await inspectRestart(options);
  if (state && isElsewhere(state, { clusterUid })) throw new Error(otherClusterMessage(urn));
  const onDrift = state && restartsDrift(state, policy) ? "restart" : "warn";
  const { onProgress, stop } = showProgress(log);
  const { idle, ...report } = await runRestart({ ...options, onDrift, clusterUid, signal, onProgress }).finally(stop);

  const outputs = { report: capReport(report), clusterUid, drifted: 0 };
  if (idle && state?.report.state === report.state && report.reason !== "after") {
    // This call started nothing, so the output keeps the report of the last run that did.
    Object.assign(outputs, { report: state.report, drifted: onDrift === "restart" ? 0 : state.drifted });
  }
  announce(inputs, idle ? { ...outputs.report, idle } : report, outputs, log);
  return outputs;
}

function needsUpdate(state: State, policy: PolicyInput, last: Inspection): boolean {
  const fails = last.state === "halted" && policy.whileHalted === "fail";
  return fails || last.due || last.state !== state.report.state || restartsDrift(state, policy);
}

/** Says how a run ended, and fails the update if it halted. */
function announce({ name, policy }: RestartInputs, report: Report, outputs: RestartOutputs, log: Log): void {
  const { idle, state, reason, counts, notes = [] } = report;
  if (state === "halted" && (!idle || policy.whileHalted === "fail")) {
    throw new PartialFailure(haltMessage(name, report, idle ? "holds" : "new", policy), outputs);
  }
  if (reason === "after") return log.warn(waitingMessage(report));
  const leftOver = state !== "complete" || counts.skipped + counts.failed > 0 || notes.some(isWarning);
  if (!idle) log[leftOver ? "warn" : "info"](outcomeMessage(report));
}

/** In a preview, each field that is known is checked. The checks across fields run only once every field is known. */
function validate({ policy, connection }: RestartInputs): void {
  const subject = "The restart";
  if (connection !== RENDER_ONLY && !hasUnknowns(connection)) {
    parseInput(z.strictObject(connectionFields), connection, subject);
  }
  if (!hasUnknowns(policy)) parseInput(restartPolicy, policy, subject);
  else if (typeof policy === "object") {
    const known = Object.entries(policy).map(([key, value]) => [key, hasUnknowns(value) ? undefined : value]);
    parseInput(z.strictObject(restartPolicy.shape), Object.fromEntries(known), subject);
  }
}

function recordNamespace({ policy }: RestartInputs): string {
  return restartPolicy.shape.recordNamespace.parse(policy.recordNamespace);
}

function isElsewhere(state: State, found: { clusterUid: string }): boolean {
  return state.clusterUid !== undefined && state.clusterUid !== found.clusterUid;
}

/** Drift is acted on only once a refresh has seen it, so that a plain `up` never restarts by surprise. */
function restartsDrift(state: State, policy: PolicyInput): boolean {
  return state.drifted > 0 && policy.onDrift === "restart";
}
