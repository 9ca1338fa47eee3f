/** In place of a trial, a learnt list stands as a dry run, until a further start and stop bring nothing new. */
import type { Session } from "../../engine/live/context.ts";
import { isLive } from "../../fleet/pod.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { IMAGES_LABEL, imagesLabelOf } from "../../kubearmor/injection/images-label.ts";
import { sleep } from "../../model/clock.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import type { Report } from "../../model/report.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome, ownCommand } from "../../model/wording.ts";
import type { PolicyChange } from "../rollout/change.ts";
import type { TrialOutcome } from "../trial/try-out.ts";
import { listsAmong } from "./enforced.ts";
import { restartFor, restartNameOf } from "./further-life.ts";
import { fromPolicy, imagesOf, isListed, keyOf, type ProgramList } from "./list.ts";
import { Listener } from "./listener.ts";
import { News } from "./news.ts";
import { hasLabels, readSubjects, type Subject, subjectFinder } from "./subjects.ts";

export interface DryRunSubject {
  /** Those of one workload. */
  policies: PolicyObject[];
  rollout: Rollout;
  openFeeds: OpenFeeds;
}

/** False for what was not learnt, and for a list in force that only gains programs. */
function needsDryRun({ policy, before }: PolicyChange): boolean {
  const list = fromPolicy(policy);
  if (!list || policy.spec.action !== "Allow") return false;
  const earlier = before?.action === "Allow" ? fromPolicy({ ...policy, spec: before }) : undefined;
  if (!earlier || !hasLabels(earlier.labels, list.labels)) return true;
  return !earlier.programs.keys().every((path) => isListed(list, path));
}

/** The lists that these changes would put through a dry run. */
export const listsToRun = (changes: PolicyChange[]): ProgramList[] =>
  listsAmong(changes.filter(needsDryRun).map(({ policy }) => policy));

const failed = (message: string): TrialOutcome => ({ state: "failed", message });

function paused({ stops }: Session, detail: string): TrialOutcome {
  const stop: Stop = stops.current ?? { state: "paused", reason: "dry-run", detail };
  stops.add(stop);
  return { state: "paused", stop };
}

/** The other workloads and pods that the list's selector would take, and that it was not learnt on. */
function strangersOf({ fleet }: Session, { namespace, labels }: ProgramList, own: Subject, all: Subject[]): string[] {
  const find = subjectFinder(all);
  const templates = all.filter(({ key, template: { metadata, spec } }) => {
    return key !== own.key && hasLabels(labels, { ...metadata?.labels, [IMAGES_LABEL]: imagesLabelOf(spec) });
  });
  const pods = fleet.within("Pod", namespace).filter((pod) => isLive(pod) && hasLabels(labels, pod.metadata.labels));
  const owners = pods.map((pod) => find(pod)?.key ?? `${namespace}/Pod/${pod.metadata.name}`);
  return [...new Set([...templates.map(({ key }) => key), ...owners])].filter((key) => key !== own.key);
}

/** Whatever the outcome, nothing was denied. */
export async function dryRun(session: Session, { policies, rollout, openFeeds }: DryRunSubject): Promise<TrialOutcome> {
  const { cluster, clock, progress } = session;
  const lists = listsAmong(policies);
  const [list] = lists;
  if (!list || lists.some((each) => keyOf(each) !== keyOf(list))) throw new Error("A dry run is of one workload.");
  const workload = keyOf(list);
  const news = new News(session, lists, rollout.accept);
  const earlier = news.message();
  if (earlier !== undefined) return failed(earlier);

  const all = await readSubjects(cluster, list.namespace);
  const subject = all.find(({ key }) => key === workload);
  if (!subject) return paused(session, `The cluster has no ${workload}, so its list cannot have its dry run.`);
  const strangers = strangersOf(session, list, subject, all);
  if (strangers.length > 0) {
    return failed(
      `The list of ${workload} would also select ${listSome(strangers)}. Give it a label of its own, and learn again.`,
    );
  }

  const unheard = new Set(["start", "stop"]);
  const everything = [
    { namespace: list.namespace, labels: list.labels, kinds: ["process" as const, "write" as const] },
  ];
  const listener = new Listener(
    { cluster, clock, openFeeds, subjects: [subject], audit: { policies: [], everything } },
    {
      asks: news.asks,
      onHeard: news.onHeard,
      onLived: ({ revision, isLabelled }, part) =>
        void (isLabelled && revision.images === imagesOf(list) && unheard.delete(part)),
      onMissed: ({ detail }) => progress.say(detail),
    },
  );
  try {
    progress.say(`Dry run of the list of ${workload}: listening to a further start and stop.`);
    await listener.start();
    const obstacle = await hearLife(session, { listener, list, subject, rollout, isHeard: () => unheard.size === 0 });
    await session.record.save();
    const message = news.message() ?? obstacle?.failure;
    if (message !== undefined) return failed(message);
    if (obstacle?.wait !== undefined)
      return paused(session, `The dry run of the list of ${workload} is unfinished. ${obstacle.wait}`);
    progress.say(`The dry run of the list of ${workload} brought nothing new.`);
    return { state: "passed" };
  } finally {
    listener.close();
  }
}

interface Hearing {
  listener: Listener;
  list: ProgramList;
  subject: Subject;
  rollout: Rollout;
  isHeard: () => boolean;
}

/** A `failure` fails the update. With a `wait`, the next one goes on. */
interface Obstacle {
  failure?: string;
  wait?: string;
}

/** Nothing is restarted that could not be heard. */
function whyNotRestarted({ listener, list }: Hearing): string | undefined {
  const bound = [...listener.lives.all()].filter(
    ({ revision, isLabelled, endedAt }) => isLabelled && revision.images === imagesOf(list) && endedAt === undefined,
  );
  if (bound.length === 0) return "No pod runs the images that it was learnt on. Deploy those, or run learn again.";
  if (bound.some(({ node, isDeaf }) => !isDeaf && listener.nodes.isHeard(node))) return undefined;
  return "The kernel's audit log cannot be heard for any of its pods, and nothing else tells all that a start runs.";
}

function obstacleIn({ state, reason, detail, workloads }: Report, { name }: Session): Obstacle | undefined {
  const [skipped, harmed] = ["skipped", "failed"].map((wanted) => workloads.find(({ outcome }) => outcome === wanted));
  if (state === "halted") {
    const wayOut = `To try again, run ${ownCommand(restartNameOf(name), "resume")}.`;
    return {
      failure: `The restart of a dry run has halted (${reason}), with no list in force. ${harmed?.detail ?? detail} ${wayOut}`,
    };
  }
  if (skipped) return { wait: `It may not be restarted: ${skipped.detail} Consents go under rollout.lists.` };
  return state === "paused" ? { wait: `Its restart is paused. ${detail}` } : undefined;
}

async function hearLife(session: Session, hearing: Hearing): Promise<Obstacle | undefined> {
  const { clock, stops } = session;
  const { listener, list, subject, rollout, isHeard } = hearing;
  const stop = new AbortController();
  const listenUntil = async (isDone: () => boolean): Promise<void> => {
    while (!isDone()) {
      await sleep(clock, SECOND);
      await listener.step();
      if (stops.current) stop.abort();
    }
  };
  if (subject.kind !== "CronJob") {
    const wait = stops.current?.detail ?? whyNotRestarted(hearing);
    if (wait !== undefined) return { wait };
    let isOver = false;
    const restart = restartFor(session, list, rollout, stop.signal).finally(() => (isOver = true));
    const listening = listenUntil(() => isOver).finally(() => stop.abort());
    // If listening fails, the restart settles before the error is passed on.
    await Promise.allSettled([restart, listening]);
    await listening;
    const obstacle = obstacleIn(await restart, session);
    if (obstacle) return obstacle;
  }
  const deadline = clock.now() + milliseconds(rollout.podTimeout);
  await listenUntil(() => isHeard() || stops.isUrgent || clock.now() > deadline);
  if (isHeard()) return undefined;
  const wayOn =
    subject.kind === "CronJob"
      ? "No successful run was heard. Start one during the update, with `kubectl create job --from`."
      : "No start and stop were heard from end to end. The next update restarts it again.";
  return { wait: wayOn };
}
