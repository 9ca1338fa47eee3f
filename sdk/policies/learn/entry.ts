/** `learn`: listens to workloads for a time, and writes the programs that each runs. */
import { z } from "zod";
import { withCluster } from "../../cluster/index.ts";
import { readAgentConfig } from "../../kubearmor/agent-config.ts";
import { feedsOf, type KernelAudit } from "../../kubearmor/feeds/listener.ts";
import { sleep, systemClock } from "../../model/clock.ts";
import { connectionFields } from "../../model/cluster.ts";
import { duration, milliseconds, SECOND } from "../../model/duration.ts";
import { CannotStartError, InputError, parseInput } from "../../model/errors.ts";
import { matchesGlob, matchesWorkload } from "../../model/glob.ts";
import type { Learning } from "../../model/learning.ts";
import { KUBEARMOR_APP_LABEL, SYSTEM_NAMESPACES } from "../../model/names.ts";
import { namespaceGlob, workloadGlob } from "../../model/selection-schemas.ts";
import { Learner } from "./learner.ts";
import type { ListenerSetting } from "./listener.ts";
import { readSubjects, type Subject } from "./subjects.ts";

const SAVE_EVERY = 15 * SECOND;

const callback = <Argument>(): z.ZodType<(argument: Argument) => void, (argument: Argument) => void> =>
  z.custom((value) => typeof value === "function", "expected a function");

const learnOptions = z.strictObject({
  ...connectionFields,
  /** Globs. */
  namespaces: z.array(namespaceGlob).min(1),
  /** Only these of their workloads: "namespace/name" or "namespace/kind/name", as globs. */
  workloads: z.array(workloadGlob).min(1).optional(),
  /** How long to listen. */
  for: duration,
  /** The folder of the files. Those that are there are continued. */
  out: z.string().min(1),
  /** Ends it early, with the files written. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Called once it listens, and whenever the files have been brought up to date. */
  onProgress: callback<Learning>().optional(),
  /** Tells of each time that a node could not be heard. */
  onWarning: callback<string>().optional(),
});

export type LearnOptions = z.input<typeof learnOptions>;
type Request = Omit<z.output<typeof learnOptions>, keyof typeof connectionFields>;

export async function learnPrograms(input: LearnOptions): Promise<Learning> {
  const {
    kubeconfig,
    context,
    cluster: name,
    requestsPerSecond,
    ...request
  } = parseInput(learnOptions, input, "Learning");
  const connection = { kubeconfig, context, cluster: name, requestsPerSecond };
  return withCluster(connection, (cluster) =>
    runLearning({ cluster, clock: systemClock, openFeeds: feedsOf(cluster, connection) }, request),
  );
}

function isWanted({ namespaces, workloads }: Request, subject: Subject): boolean {
  const { namespace, template } = subject;
  const isExempt = SYSTEM_NAMESPACES.includes(namespace) || KUBEARMOR_APP_LABEL in (template.metadata?.labels ?? {});
  const isNamed =
    namespaces.some((glob) => matchesGlob(glob, namespace)) && matchesWorkload(workloads ?? ["*/*"], subject);
  return isNamed && !isExempt;
}

function auditOf(subjects: Subject[], { workloads }: Request): KernelAudit {
  const scopes = workloads
    ? subjects.map(({ namespace, selector }) => ({ namespace, labels: selector }))
    : [...new Set(subjects.map(({ namespace }) => namespace))].map((namespace) => ({ namespace }));
  return { policies: [], everything: scopes.map((scope) => ({ ...scope, kinds: ["process"] })) };
}

/** The same on any cluster and clock. It writes nothing to the cluster, and so leaves nothing there when it is killed. */
export async function runLearning(
  world: Pick<ListenerSetting, "cluster" | "clock" | "openFeeds">,
  request: Request,
): Promise<Learning> {
  const { cluster, clock } = world;
  const { namespaces, out, signal, onProgress, onWarning = () => undefined } = request;
  if (!(await readAgentConfig(cluster))) {
    throw new CannotStartError("No KubeArmor agent runs in this cluster; check the kubeconfig and its context.");
  }
  const only = namespaces.length === 1 && !namespaces[0]?.includes("*") ? namespaces[0] : undefined;
  const subjects = (await readSubjects(cluster, only)).filter((subject) => isWanted(request, subject));
  if (subjects.length === 0) {
    throw new InputError(
      "No Deployment, StatefulSet, DaemonSet or CronJob has such a name. Check namespaces and workloads.",
    );
  }
  const learner = new Learner({ ...world, subjects, audit: auditOf(subjects, request) }, out, onWarning);
  try {
    await learner.start();
    const end = clock.now() + milliseconds(request.for);
    const save = async (): Promise<Learning> => ({
      workloads: await learner.save(),
      secondsLeft: Math.max(0, Math.round((end - clock.now()) / SECOND)),
    });
    let saveAt = 0;
    while (clock.now() < end && !signal?.aborted) {
      await sleep(clock, SECOND);
      await learner.listener.step();
      if (clock.now() < saveAt) continue;
      const learning = await save();
      saveAt = clock.now() + SAVE_EVERY;
      onProgress?.(learning);
    }
    return await save();
  } finally {
    learner.listener.close();
  }
}
