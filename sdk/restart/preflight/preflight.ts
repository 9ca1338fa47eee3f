/** Proves, before the first pod is touched, that the cluster can replace it with an injected one. */
import { isReady } from "../../fleet/pod.ts";
import { argument } from "../../model/argument-names.ts";
import { sleep } from "../../model/clock.ts";
import { milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { CannotStartError } from "../../model/errors.ts";
import { backOff } from "../../model/retry.ts";
import { listSome } from "../../model/wording.ts";
import type { LiveRun } from "../context.ts";
import { readRegistration, type Registration } from "../injectors/registration.ts";
import { dryRun } from "../observe/admission.ts";
import { checkPlan, type CheckedPlan } from "../observe/checked-plan.ts";
import { stepsOf } from "../plan/plan.ts";
import type { PlannedWorkload } from "../plan/stages.ts";
import { preflightSettings, preflightTemplate, runPreflightJob, type PreflightJob } from "./job.ts";
import { missingPermissions } from "./permissions.ts";

/** An injector that was installed a moment ago gets this long to start working. */
const INJECTOR_TIMEOUT = MINUTE;
const RETRIES = { first: SECOND / 4, longest: 4 * SECOND };
const MOST_NAMESPACES_TRIED = 10;

function refuse(cause: string): never {
  throw new CannotStartError(`Preflight failed, so nothing was restarted: ${cause.replace(/\.?$/, ".")}`);
}

/** Tries until `attempt` finds nothing wrong, or the run is stopped; refuses to start when the time is up. */
async function retryUntilFine(
  run: LiveRun,
  attempt: () => Promise<string | undefined> | string | undefined,
): Promise<void> {
  const deadline = run.clock.now() + Math.min(milliseconds(run.policy.podTimeout), INJECTOR_TIMEOUT);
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
export async function preflight(run: LiveRun, steps: PlannedWorkload[]): Promise<CheckedPlan> {
  const missing = await missingPermissions(run, steps);
  if (missing.length > 0) refuse(`the caller may not ${missing.join("; ")}. Grant that, or narrow the scope`);
  await run.cluster.checkReady();
  checkNodes(run);

  const job = await awaitJobPlace(run, steps);
  // The Job runs beside the dry runs, unless its pod could make a quota look full to them.
  if (job?.injected && run.fleet.within("ResourceQuota", job.namespace).length === 0) {
    const both = [awaitInjectedPlan(run, job), runJob(run, job)] as const;
    await Promise.allSettled(both);
    return (await Promise.all(both))[0];
  }
  const result = await awaitInjectedPlan(run, job);
  if (stepsOf(result.plan).length === 0 || run.stops.current) return result;
  if (job) await runJob(run, job);
  if (!job?.injected) result.notes.push(job ? jobNotInjected() : noJob());
  return result;
}

/** Waits for a namespace for the Job. KubeArmor's webhook injects any pod, so with it the Job's must be injected. */
async function awaitJobPlace(run: LiveRun, steps: PlannedWorkload[]): Promise<PreflightJob | undefined> {
  let job: PreflightJob | undefined;
  await retryUntilFine(run, async () => {
    const registration = await registrationOf(run);
    job = await placeJob(run, steps);
    if (!run.policy.until?.confined) return undefined;
    const namespaces = job ? [job.namespace] : [...new Set(steps.map(({ workload }) => workload.namespace))];
    return (await disproof(run, namespaces, registration)) ?? (job?.injected === false ? NOT_INJECTING : undefined);
  });
  return job;
}

async function disproof(run: LiveRun, namespaces: string[], registration?: Registration): Promise<string | undefined> {
  const nodes = run.injector.probeNodes().flatMap((name) => run.fleet.node(name) ?? []);
  const { image } = preflightSettings(run.policy);
  const proof = await run.injector.prove?.(run.cluster, { namespaces, nodes, registration, image });
  if (!proof) return undefined;
  const { verdict, detail } = proof;
  if (verdict === "silent" || verdict === "bare") return detail;
  return verdict === "injects" || verdict === "answers" || verdict === "untested" ? undefined : refuse(detail);
}

async function awaitInjectedPlan(run: LiveRun, job: PreflightJob | undefined): Promise<CheckedPlan> {
  let result = await checkPlan(run, run.record.view, { proven: job?.injected });
  await retryUntilFine(run, async () => {
    if (result.injectsNothing) result = await checkPlan(run, run.record.view);
    return result.injectsNothing ? NOT_INJECTING : undefined;
  });
  return result;
}

async function runJob(run: LiveRun, job: PreflightJob): Promise<void> {
  run.progress.waitFor(`the preflight Job in ${job.namespace}`);
  const failure = await runPreflightJob(run, job);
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

/** Finds a namespace that admits the Job's pod, and if possible injects it. The pod goes where the first workload can. */
async function placeJob(run: LiveRun, steps: PlannedWorkload[]): Promise<PreflightJob | undefined> {
  const chosen = preflightSettings(run.policy).namespace;
  const firsts = [...Map.groupBy(steps, ({ workload }) => chosen ?? workload.namespace)].slice(
    0,
    MOST_NAMESPACES_TRIED,
  );
  const [node] = run.injector.probeNodes();
  let admitted: PreflightJob | undefined;
  for (const [namespace, [first]] of firsts) {
    const job = { namespace, template: preflightTemplate(run, namespace, first?.workload.template?.spec) };
    const admission = await dryRun(run, job.template, { namespace, generateName: "restart-preflight-" }, node);
    if (admission.verdict === "injected") return { ...job, injected: true };
    if (admission.verdict === "bare") admitted ??= { ...job, injected: false };
    if (chosen && "message" in admission)
      refuse(`${argument("preflight.namespace")} does not admit the Job's pod (${admission.message})`);
  }
  return admitted;
}
