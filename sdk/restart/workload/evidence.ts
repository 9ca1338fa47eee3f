/** A failed pod's message, Events and log, read before a rollback removes it. No read may fail or delay the rollback. */
import { containerStatuses } from "../../fleet/pod.ts";
import type { Clock } from "../../model/clock.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import type { ContainerStatus, KubeObject, Pod } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import type { ObservedRun } from "../context.ts";

const READ_TIMEOUT = 5 * SECOND;
const MOST_EVENTS = 3;
const LONGEST_QUOTE = 200;

export interface Evidence {
  /** Sentences for the report and the record. */
  kept: string;
  /** Text that may hold secrets. It is printed, and stored nowhere. */
  shown: string[];
}

export interface Event extends KubeObject {
  reason?: string;
  message?: string;
  lastTimestamp?: string;
}

export async function gatherEvidence(run: ObservedRun, watched: Pod): Promise<Evidence> {
  const [message, events, log] = await Promise.all([
    withTimeout(run.clock, terminationMessage(run, watched)).catch(() => undefined),
    withTimeout(run.clock, warnings(run, watched)).catch(() => undefined),
    run.policy.logTail > 0 ? logTail(run, watched) : undefined,
  ]);
  const shown = [log, run.denials?.quote(watched.metadata.uid)].filter((text) => text !== undefined);
  return { kept: [message, events].filter(Boolean).join(" "), shown };
}

function withTimeout<T>(clock: Clock, read: Promise<T>): Promise<T> {
  const { promise, reject } = Promise.withResolvers<T>();
  const cancel = clock.after(READ_TIMEOUT, () => reject(new Error("no answer in time")));
  return Promise.race([read, promise]).finally(cancel);
}

const terminationOf = ({ state, lastState }: ContainerStatus): { message?: string } | undefined =>
  state?.terminated ?? lastState?.terminated;

function failingContainer(pod: Pod): ContainerStatus | undefined {
  const statuses = containerStatuses(pod);
  const hasFailed = ({ state, lastState }: ContainerStatus): boolean =>
    Boolean(lastState?.terminated ?? state?.terminated?.exitCode);
  return statuses.find(hasFailed) ?? pod.status?.containerStatuses?.[0];
}

/** The watched copy does not say whether a termination message is the end of a log, so the pod is read whole. */
async function terminationMessage({ cluster }: ObservedRun, watched: Pod): Promise<string | undefined> {
  const status = failingContainer(watched);
  const message = status && terminationOf(status)?.message;
  if (!message) return undefined;
  const { containers = [], initContainers = [] } =
    (await cluster.get<Pod>(RESOURCES.Pod, watched.metadata))?.spec ?? {};
  const container = [...containers, ...initContainers].find(({ name }) => name === status.name);
  if (!container || container.terminationMessagePolicy === "FallbackToLogsOnError") return undefined;
  return `Its termination message: ${excerpt(message, LONGEST_QUOTE)}.`;
}

async function warnings({ cluster }: ObservedRun, { metadata: { namespace, uid } }: Pod): Promise<string | undefined> {
  const fieldSelector = `involvedObject.uid=${uid},type=Warning`;
  const events = await cluster.list<Event>(RESOURCES.Event, { namespace, fieldSelector });
  events.sort((a, b) => (a.lastTimestamp ?? "").localeCompare(b.lastTimestamp ?? ""));
  const lines = new Set(events.map(({ reason, message }) => excerpt(`${reason}: ${message}`, LONGEST_QUOTE)));
  return lines.size > 0 ? `Its warnings: ${[...lines].slice(-MOST_EVENTS).join("; ")}.` : undefined;
}

async function logTail({ cluster, clock, policy }: ObservedRun, pod: Pod): Promise<string | undefined> {
  const status = failingContainer(pod);
  if (!status) return undefined;
  const { namespace, name } = pod.metadata;
  const subject = `The log of ${namespace}/${name}, container ${status.name},`;
  // Once a container has been restarted, its crash is in the previous container's log.
  const previous = !status.state?.terminated && status.lastState?.terminated !== undefined;
  try {
    const read = cluster.readLog({ namespace, name }, { container: status.name, lines: policy.logTail, previous });
    // A log is the workload's own text, and must not steer the terminal.
    return `${subject} ends:\n${(await withTimeout(clock, read)).replace(/[^\P{Cc}\n\t]/gu, "").trimEnd()}`;
  } catch (error) {
    return `${subject} could not be read: ${excerpt(messageOf(error))}.`;
  }
}
