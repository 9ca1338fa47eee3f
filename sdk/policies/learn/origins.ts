/**
 * Whether the workload ran a program itself. The sidecar tells that by a process's ancestors, unless the process has
 * gone too soon. The agent marks all that comes of one exec by the runtime, but loses events. So both are asked.
 */
import { posix } from "node:path";
import type { Alert, Origin } from "../../model/alert.ts";
import { HOUR, SECOND } from "../../model/duration.ts";
import type { Container } from "../../model/kubernetes.ts";
import { handlersOf } from "../specs/programs.ts";

/** How long after an event the other feed may still tell of it. The agent holds an event back for up to ten seconds. */
export const SETTLING = 12 * SECOND;
/** The agent cuts a long command line short. */
const COMPARED_WORDS = 10;
const COMPARED_LENGTH = 100;

/** Where the two differ. Each takes for `main`, or for `exec`, what it could not follow to its source. */
const PRECEDENCE = ["terminal", "spec", "exec", "main"] as const;

export type Verdict = Origin | "unclear";

interface Expiring {
  expires: number;
}

interface Session extends Expiring {
  /** Of the earliest of its events, which is the runtime's own exec. The feed is not in order. */
  time: string;
  origin: Exclude<Origin, "main">;
}

/** The field of the probe or hook whose command line this is. The line is compared, and never kept. */
function handlerOf(container: Container, line: string): string | undefined {
  const [program = "", ...words] = line.split(" ");
  const heard = words.join(" ");
  return handlersOf(container).find(([, { exec }]) => {
    const [name, ...args] = exec?.command ?? [];
    if (name === undefined || posix.basename(name) !== posix.basename(program)) return false;
    // The kubelet fills in a variable.
    const [known = ""] = args.slice(0, COMPARED_WORDS).join(" ").slice(0, COMPARED_LENGTH).split("$(");
    return known === args.join(" ") ? heard === known : heard.startsWith(known);
  })?.[0];
}

function begunBy({ time, terminal, resource }: Alert, container: Container, now: number): Session {
  const field = terminal ? undefined : handlerOf(container, resource);
  const origin = terminal ? "terminal" : field ? "spec" : "exec";
  return { time, origin, expires: now + (field?.endsWith("Probe") ? 3 * SETTLING : HOUR) };
}

/** The agent copies only the lower half of a session's number to a child. */
const sessionKey = ({ node, session = "0" }: Alert): string => `${node} ${BigInt.asUintN(32, BigInt(session))}`;

export class Origins {
  readonly #sessions = new Map<string, Session>();
  readonly #processes = new Map<string, Expiring & { session?: string }>();
  /** The visitors who were lately at work. A probe is taken for one until its first event has come. */
  readonly #visits = new Map<Pick<Session, "origin">, Expiring & { pod: string }>();

  /** An exec that the agent tells of. Only one of a program that `isNew` is ever asked about. */
  hear(alert: Alert, container: Container, isNew: boolean, now: number): void {
    const key = alert.session === undefined ? undefined : sessionKey(alert);
    if (isNew) this.#processes.set(`${alert.node} ${alert.pid}`, { session: key, expires: now + 2 * SETTLING });
    if (key === undefined) return;
    const known = this.#sessions.get(key);
    const session =
      !known || alert.time < known.time ? Object.assign(known ?? {}, begunBy(alert, container, now)) : known;
    this.#sessions.set(key, session);
    if (session.origin === "spec") this.#visits.delete(session);
    else this.#visits.set(session, { pod: `${alert.namespace}/${alert.pod}`, expires: now + 2 * SETTLING });
  }

  /** An exec that the kernel tells of. */
  hearKernel({ namespace, kernel }: Alert, container: Container, now: number): void {
    const { origin, pods = [] } = kernel ?? {};
    if (origin !== "terminal" && (origin !== "exec" || runsHandlers(container))) return;
    for (const pod of pods) this.#visits.set({ origin }, { pod: `${namespace}/${pod}`, expires: now + 2 * SETTLING });
  }

  /** Asked once the event has settled. `pods` can have done it. */
  judge({ node, kernel, pid = kernel?.pid }: Alert, container: Container, pods: string[]): Verdict | undefined {
    const said = [kernel?.origin, this.#byAgent(`${node} ${pid}`)];
    // To the sidecar, a probe's script that ends in `exec` looks like a visitor.
    if (said[0] === "exec" && said[1] === undefined && runsHandlers(container)) return "unclear";
    const verdict = PRECEDENCE.find((origin) => said.includes(origin));
    return verdict ?? (this.#visits.values().some(({ pod }) => pods.includes(pod)) ? "unclear" : undefined);
  }

  #byAgent(process: string): Origin | undefined {
    const known = this.#processes.get(process);
    return known && (known.session ? this.#sessions.get(known.session)?.origin : "main");
  }

  sweep(now: number): void {
    const maps: Map<unknown, Expiring>[] = [this.#sessions, this.#processes, this.#visits];
    for (const map of maps) {
      for (const [key, { expires }] of map) if (expires < now) map.delete(key);
    }
  }
}

const runsHandlers = (container: Container): boolean => handlersOf(container).some(([, { exec }]) => exec);
