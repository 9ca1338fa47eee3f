/** Proves, before the first pod is touched, that the cluster can replace it with an injected one. */
import { argument } from "../../model/argument-names.ts";
import { proveInjection } from "../../kubearmor/injection/proof.ts";
import { readRegistration, type Registration } from "../injectors/registration.ts";
import { sleep } from "../../model/clock.ts";
import { milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { CannotStartError } from "../../model/errors.ts";
import { backOff } from "../../model/retry.ts";
import { listSome } from "../../model/wording.ts";
import type { Admission } from "../plan/candidate.ts";
import { stepsOf } from "../plan/plan.ts";
import { isReady } from "../../fleet/pod.ts";
import type { Step } from "../plan/stages.ts";
import { dryRun } from "../observe/admission.ts";
import type { LiveRun } from "../../engine/live/context.ts";
import { missingPermissions } from "./permissions.ts";
import { preflightSettings, preflightTemplate, runPreflightJob, type Trial } from "./job.ts";
import { checkPlan, type CheckedPlan } from "../observe/checked-plan.ts";

/** An injector that was installed a moment ago gets this long to start working. */
const LONGEST_PATIENCE = MINUTE;
const RETRIES = { first: SECOND / 4, longest: 4 * SECOND };
const MOST_NAMESPACES_TRIED = 10;

function refuse(cause: string): never {
  throw new CannotStartError(`Preflight failed, so nothing was restarted: ${cause.replace(/\.?$/, ".")}`);
}

/** Tries until `attempt` finds nothing wrong, or the run is stopped; refuses when patience runs out. */
async function retryUntilFine(
  run: LiveRun,
  attempt: () => Promise<string | undefined> | string | undefined,
): Promise<void> {
  const deadline = run.clock.now() + Math.min(milliseconds(run.policy.podTimeout), LONGEST_PATIENCE);
  for (let retry = 0; ; retry++) {
    const cause = await attempt();
    if (cause === undefined || run.stops.current) return;
    if (run.clock.now() >= deadline) refuse(cause);
    run.progress.waitFor(`the injector: ${cause}`);
    await sleep(run.clock, Math.min(backOff(RETRIES, retry), deadline - run.clock.now()));
  }
}

export function awaitInjector(run: LiveRun): Promise<void> {
  return retryUntilFine(run, () => run.injector.trouble());
}

/** Resolves with the plan as the dry runs have corrected it. */
export async function preflight(run: LiveRun, steps: Step[]): Promise<CheckedPlan> {
  const missing = await missingPermissions(run, steps);
  if (missing.length > 0) refuse(`the caller may not ${missing.join("; ")}. Grant that, or narrow the scope`);
  await run.cluster.checkReady();
  checkNodes(run);

  const trial = await awaitTrial(run, steps);
  // The Job runs beside the dry runs, unless its pod could make a quota look full to them.
  if (trial?.injected && run.fleet.within("ResourceQuota", trial.namespace).length === 0) {
    const both = [awaitInjectedPlan(run, trial), runJob(run, trial)] as const;
    await Promise.allSettled(both);
    return (await Promise.all(both))[0];
  }
  const result = await awaitInjectedPlan(run, trial);
  if (stepsOf(result.plan).length === 0 || run.stops.current) return result;
  if (trial) await runJob(run, trial);
  if (!trial?.injected) result.notes.push(trial ? jobNotInjected() : noJob());
  return result;
}

/** KubeArmor's webhook takes any pod, and so must take the Job's. */
async function awaitTrial(run: LiveRun, steps: Step[]): Promise<Trial | undefined> {
  let trial: Trial | undefined;
  await retryUntilFine(run, async () => {
    const registration = await registrationOf(run);
    trial = await findTrial(run, steps);
    if (!run.policy.until?.confined) return undefined;
    const namespaces = trial ? [trial.namespace] : [...new Set(steps.map(({ workload }) => workload.namespace))];
    return (await disproof(run, namespaces, registration)) ?? (trial?.injected === false ? NOT_INJECTING : undefined);
  });
  return trial;
}

async function disproof(run: LiveRun, namespaces: string[], registration?: Registration): Promise<string | undefined> {
  const nodes = run.injector.probeNodes().flatMap((name) => run.fleet.node(name) ?? []);
  const { image } = preflightSettings(run.policy);
  const { verdict, detail } = await proveInjection(run.cluster, { namespaces, nodes, registration, image });
  if (verdict === "silent" || verdict === "bare") return detail;
  return verdict === "injects" || verdict === "answers" || verdict === "untested" ? undefined : refuse(detail);
}

async function awaitInjectedPlan(run: LiveRun, trial: Trial | undefined): Promise<CheckedPlan> {
  let result = await checkPlan(run, run.record.view, { proven: trial?.injected });
  await retryUntilFine(run, async () => {
    if (result.injectsNothing) result = await checkPlan(run, run.record.view);
    return result.injectsNothing ? NOT_INJECTING : undefined;
  });
  return result;
}

async function runJob(run: LiveRun, trial: Trial): Promise<void> {
  run.progress.waitFor(`the preflight Job in ${trial.namespace}`);
  const failure = await runPreflightJob(run, trial);
  if (failure !== undefined) refuse(failure);
}

const noJob = (): string =>
  `No preflight Job ran, as no namespace admits its pod; name one that does in ${argument("preflight.namespace")}.`;
const jobNotInjected = (): string =>
  `The preflight Job's pod was not injected; give it the injector's opt-in with ${argument("preflight.labels")}.`;
const NOT_INJECTING =
  "a dry run shows that new pods lack what until asks for. Check that the injector's webhook is registered, that it " +
  "selects these namespaces, and that the API server can reach it";

/** A few lost nodes are normal in a large cluster, and the workloads on them are skipped as unhealthy. */
function checkNodes({ fleet }: LiveRun): void {
  const nodes = [...fleet.all("Node")];
  const down = nodes.filter((node) => !isReady(node)).map(({ metadata }) => metadata.name);
  if (down.length > nodes.length / 4) {
    refuse(`${down.length} of ${nodes.length} nodes are not Ready (${listSome(down)}). Repair or remove them`);
  }
}

async function registrationOf({ cluster, injector: { exemption } }: LiveRun): Promise<Registration | undefined> {
  if (exemption?.by !== "webhook") return undefined;
  return (
    (await readRegistration(cluster, exemption.webhook)) ??
    refuse(`injector names the webhook ${exemption.webhook}, but there is no such MutatingWebhookConfiguration`)
  );
}

function tryOn(run: LiveRun, { namespace, template }: Omit<Trial, "injected">, node?: string): Promise<Admission> {
  return dryRun(run, template, { namespace, generateName: "restart-preflight-" }, node);
}

/** Finds a namespace that admits the Job's pod, and if possible injects it. The pod goes where the first workload can. */
async function findTrial(run: LiveRun, steps: Step[]): Promise<Trial | undefined> {
  const chosen = preflightSettings(run.policy).namespace;
  const firsts = [...Map.groupBy(steps, ({ workload }) => chosen ?? workload.namespace)].slice(
    0,
    MOST_NAMESPACES_TRIED,
  );
  const [node] = run.injector.probeNodes();
  let admitted: Trial | undefined;
  for (const [namespace, [first]] of firsts) {
    const plain = preflightTemplate(run, namespace);
    const { nodeSelector, tolerations } = first?.workload.template?.spec ?? {};
    const spec = { ...plain.spec, tolerations, nodeSelector: { ...nodeSelector, ...plain.spec.nodeSelector } };
    const trial = { namespace, template: { ...plain, spec } };
    const admission = await tryOn(run, trial, node);
    if (admission.verdict === "injected") return { ...trial, injected: true };
    if (admission.verdict === "bare") admitted ??= { ...trial, injected: false };
    if (chosen && "message" in admission)
      refuse(`${argument("preflight.namespace")} does not admit the Job's pod (${admission.message})`);
  }
  return admitted;
}
