/** Listens to some workloads, and tells what each runs, and which starts and stops it has heard from end to end. */
import type { Feeds, KernelAudit, OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { nodeSource } from "../../kubearmor/feeds/sources.ts";
import { type Alert, isDenial, type Missed } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import { type Clock, sleep } from "../../model/clock.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { MINUTE, SECOND } from "../../model/duration.ts";
import type { Container, Pod } from "../../model/kubernetes.ts";
import { type Life, Lives, type Phase, phaseOf, type Revision, WATCH_LAG } from "./lives.ts";
import { HeardNodes } from "./nodes.ts";
import { Origins, SETTLING, type Verdict } from "./origins.ts";
import { lastingPath } from "./places.ts";
import { type Subject, subjectFinder } from "./subjects.ts";

/** How many processes that ran one new program are asked about. One that the workload started is enough. */
const SAMPLES = 8;

export interface Heard {
  revision: Revision;
  container: Container;
  path: string;
  act: "ran" | "wrote" | "denied" | "failed";
  origin: Verdict;
  phase: Phase;
  /** The name of the process that did it. */
  by?: string;
}

export interface Observer {
  /** Whether this is still worth telling of. */
  asks(revision: Revision, container: string, path: string, operation: string): boolean;
  onHeard(heard: Heard): void;
  onLived(life: Life, part: "start" | "stop"): void | Promise<void>;
  onMissed(missed: Missed): void;
}

export interface ListenerSetting {
  cluster: Cluster;
  clock: Clock;
  openFeeds: OpenFeeds;
  subjects: Subject[];
  audit: KernelAudit;
}

interface Located {
  lives: Life[];
  revision: Revision;
  container: Container;
}

function actOf(alert: Alert): Heard["act"] {
  if (alert.operation === "File") return "wrote";
  if (alert.result !== "Passed") return isDenial(alert) ? "denied" : "failed";
  return "ran";
}

export class Listener {
  readonly lives = new Lives();
  readonly nodes = new HeardNodes();
  readonly #setting: ListenerSetting;
  readonly #observer: Observer;
  readonly #origins = new Origins();
  /** Oldest first. */
  readonly #settling = new Map<string, { at: number; alerts: Alert[] }>();
  readonly #told = { start: new WeakSet<Life>(), stop: new WeakSet<Life>() };
  readonly #agents = new Set<string>();
  #feeds?: Feeds;
  #stopWatching?: () => void;
  #failure?: Error;

  constructor(setting: ListenerSetting, observer: Observer) {
    this.#setting = setting;
    this.#observer = observer;
  }

  /** Once it resolves, a start or stop on any node that can be heard will count. `close` must follow. */
  async start(): Promise<void> {
    const { cluster, clock, openFeeds, subjects, audit } = this.#setting;
    // Both of the server's times are rounded down, and a pod must never seem younger than it is.
    const offset = clock.now() - (await cluster.serverTime()) - SECOND;
    const find = subjectFinder(subjects);
    const namespaces = [...new Set(subjects.map(({ namespace }) => namespace))];
    const feeds = (this.#feeds = await openFeeds({
      onAlert: (alert) => this.#hear(alert),
      onMissed: (missed) => this.#miss(missed),
      onHeard: (source) => this.nodes.heard(source, clock.now()),
    }));
    this.#stopWatching = await cluster.watch<Pod>(RESOURCES.Pod, namespaces[1] ? {} : { namespace: namespaces[0] }, {
      set: (pod) => {
        const subject = find(pod);
        const createdAt = Date.parse(pod.metadata.creationTimestamp ?? "") + offset;
        if (subject) this.#follow(this.lives.see(subject, pod, clock.now(), createdAt));
      },
      delete: (uid) => this.lives.end(uid, clock.now()),
      fail: (error) => (this.#failure = error),
    });
    await this.nodes.listen(feeds, audit);
    await sleep(clock, WATCH_LAG + 2 * SECOND);
  }

  /** To be called about once a second. It throws if the pods can no longer be watched. */
  async step(): Promise<void> {
    if (this.#failure) throw this.#failure;
    const now = this.#setting.clock.now();
    if (this.#feeds) void this.nodes.listen(this.#feeds, this.#setting.audit);
    for (const [key, { at, alerts }] of this.#settling) {
      if (at + SETTLING > now) break;
      this.#settling.delete(key);
      for (const alert of alerts) this.#judge(alert, at);
    }
    this.#origins.sweep(now);
    for (const life of this.lives.all()) {
      for (const part of ["start", "stop"] as const) {
        if (!this.#isNewlyHeard(life, part)) continue;
        this.#told[part].add(life);
        await this.#observer.onLived(life, part);
      }
      if (now > (life.endedAt ?? Infinity) + MINUTE) this.lives.forget(life);
    }
  }

  close(): void {
    this.#feeds?.close();
    this.#stopWatching?.();
  }

  #isNewlyHeard(life: Life, part: "start" | "stop"): boolean {
    const span = life[part];
    if (span?.until === undefined || life.isDeaf || life.profiles.size === 0 || this.#told[part].has(life))
      return false;
    const isCutShort = part === "start" && (life.stop?.until ?? life.endedAt ?? Infinity) < span.until;
    return !isCutShort && this.nodes.covers(life.node, span);
  }

  /** An agent's logs are many, so only those of the nodes that have such a pod are read. */
  #follow({ node }: Life): void {
    if (node === undefined || this.#agents.has(node)) return;
    this.#agents.add(node);
    void this.#feeds?.listen(nodeSource(node), ["logs", "alerts"]);
  }

  #miss(missed: Missed): void {
    this.nodes.missed(missed);
    const life = missed.reason === "unaudited" ? this.lives.named(missed.namespace, missed.pod) : undefined;
    if (life) life.isDeaf = true;
    else if (missed.reason === "unaudited") this.#deafen(missed);
    if (life ?? missed.pod === undefined) this.#observer.onMissed(missed);
  }

  /** The node may tell of a pod before the watch does. */
  #deafen({ namespace, pod }: Missed): void {
    this.#setting.clock.after(SETTLING, () => Object.assign(this.lives.named(namespace, pod) ?? {}, { isDeaf: true }));
  }

  #locate({ kernel, namespace, pod, container: name }: Alert): Located | undefined {
    const lives = kernel ? this.lives.withProfile(kernel.profile) : [this.lives.named(namespace, pod) ?? []].flat();
    const [life] = lives;
    const wanted = kernel ? life?.profiles.get(kernel.profile) : name;
    const container = life?.revision.spec.containers.find((each) => each.name === wanted);
    return life && container && { lives, revision: life.revision, container };
  }

  #hear(alert: Alert): void {
    const { kernel, operation, target } = alert;
    if (operation !== "Process" && !(kernel && operation === "File" && !isDenial(alert))) return;
    const located = this.#locate(alert);
    const isAsked = !located || this.#observer.asks(located.revision, located.container.name, target, operation);
    if (kernel) {
      if (located) this.#origins.hearKernel(alert, located.container, this.#setting.clock.now());
      if (isAsked) this.#hold(`${kernel.profile} ${kernel.origin}`, alert);
    } else if (located) this.#hearAgent(alert, located.container, isAsked);
  }

  /** Where the kernel is heard, the agent adds only the calls that never came as far as AppArmor. */
  #hearAgent(alert: Alert, container: Container, isAsked: boolean): void {
    this.#origins.hear(alert, container, isAsked, this.#setting.clock.now());
    if (!isAsked || (this.nodes.hasKernel(alert.node) && actOf(alert) !== "failed")) return;
    this.#hold(`${alert.namespace}/${alert.pod}/${alert.container}`, { ...alert, resource: "" });
  }

  #hold(where: string, alert: Alert): void {
    const key = `${where} ${alert.operation} ${alert.result} ${alert.target}`;
    const { alerts } = cached(this.#settling, key, () => ({ at: this.#setting.clock.now(), alerts: [] }));
    if (alerts.length < SAMPLES) alerts.push(alert);
  }

  #judge(alert: Alert, at: number): void {
    const located = this.#locate(alert);
    if (!located || !alert.target.startsWith("/")) return;
    const { revision, container } = located;
    const lives = located.lives.filter(({ name }) => alert.kernel?.pods.includes(name) ?? true);
    const phases = lives.map((life) => phaseOf(life, at));
    const phase = phases.find((each) => each !== "run") ?? "run";
    const pods = lives.map(({ name }) => `${revision.subject.namespace}/${name}`);
    const [act, origin] = [actOf(alert), this.#origins.judge(alert, container, pods)];
    this.#observer.onHeard({
      revision,
      container,
      path: lastingPath(alert.target),
      act,
      origin: origin ?? "main",
      phase,
      // A process may put its arguments into its name.
      by: alert.program.split(" ")[0],
    });
  }
}
