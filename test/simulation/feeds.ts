import type { Feeds as Listener, Handlers, KernelAudit } from "../../sdk/kubearmor/feeds/listener.ts";
import { type Clock, sleep } from "../../sdk/model/clock.ts";
import { SECOND } from "../../sdk/model/duration.ts";
import { isLive, isRunning } from "./pods.ts";
import { selects } from "./selectors.ts";
import type { Store } from "./store.ts";
import { isInjected } from "./webhook.ts";

const TRAVEL_MS = 5;
const PROBE_EVERY = 2 * SECOND;
const THROTTLING = { perSecond: 10, seconds: 30 };

/** A `script` is run by the interpreter `run`. */
export type Act = { run: string; script?: string } | { open: string } | { socket: string };

interface Client {
  clock: Clock;
  handlers: Handlers;
  /** By node: the agent's feeds that it takes, and what it has asked the kernel to audit. */
  nodes: Map<string, readonly string[]>;
  kernels: Map<string, KernelAudit>;
}

interface Nodes {
  isUp: (node: string) => boolean;
  policiesOn: (node: string) => any[];
}

function describe(act: Act) {
  if ("run" in act) {
    const resource = `${act.script ?? act.run} --token hunter2`;
    return { section: "process", operation: "Process", target: act.run, resource, data: "" };
  }
  if ("open" in act)
    return { section: "file", operation: "File", target: act.open, resource: act.open, data: "O_RDONLY" };
  const resource = `remoteip=10.0.0.9 protocol=${act.socket.toUpperCase()}`;
  return { section: "network", operation: "Network", target: act.socket, resource, data: "" };
}

/** The first of these policies that has a rule with this action on the target. Nothing is ever written to. */
function firstWith(wanted: string, policies: any[], section: string, target: string) {
  const covers = ({ path, execname, dir, protocol, readOnly }: any) =>
    !readOnly &&
    (dir ? target.startsWith(dir) : execname ? target.endsWith(`/${execname}`) : target === (path ?? protocol));
  return policies.find(({ spec: { action = "Block", [section]: rules = {} } }) =>
    Object.values<any>(rules)
      .filter(Array.isArray)
      .flat()
      .some((rule) => (rule.action ?? rules.action ?? action) === wanted && covers(rule)),
  )?.metadata.name;
}

/** The agents' feeds of alerts and logs, and the sidecars' of the kernel. Nobody hears what came before. */
export class Feeds {
  /** Whether the node's sidecar serves the kernel's feed. Set it before the first run. */
  hasKernel: (node: string) => boolean = () => false;
  /** Whether its agent is Ready and connected, and reports nothing. */
  isSilent: (node: string) => boolean = () => false;
  #store: Store;
  #nodes: Nodes;
  #clients = new Set<Client>();
  #cut = new Set<string>();
  /** By the pod's UID. */
  #rates = new Map<string, { since: number; count: number; mutedUntil: number }>();

  constructor(store: Store, nodes: Nodes) {
    this.#store = store;
    this.#nodes = nodes;
    store.listen("Pod", (pod, before) => {
      const isProbe = pod?.metadata.labels?.["pulumi-kubearmor/rollout"] !== undefined;
      if (isProbe && isRunning(pod) && !isRunning(before ?? {})) this.#probe(pod, store.clock.now());
    });
  }

  /** The nodes that somebody listens to. */
  get heard() {
    return [...this.#clients].flatMap(({ nodes }) => [...nodes.keys()]);
  }

  /** `clock` is that of the listening process, and stops when it is killed. */
  opener(clock: Clock) {
    return async (handlers: Handlers): Promise<Listener> => {
      const client: Client = { clock, handlers, nodes: new Map(), kernels: new Map() };
      this.#clients.add(client);
      const listen: Listener["listen"] = async (source, feeds, audit = {}) => {
        const node = source.replace("node ", "");
        await sleep(clock, TRAVEL_MS);
        if (feeds.includes("kernel")) this.#beat(client.kernels.set(node, { ...audit }).get(node)!, client, node);
        if (feeds.includes("alerts")) client.nodes.set(node, feeds);
        return this.#cut.has(node) ? "no route" : undefined;
      };
      const drop = (source: string) =>
        [client.nodes, client.kernels].forEach((each) => each.delete(source.replace("node ", "")));
      return { sources: () => [], listen, drop, close: () => void this.#clients.delete(client) };
    };
  }

  deny(pod: any, target: string) {
    this.#send("alerts", pod, { ...this.#alertOf(pod, { run: target }), result: "Permission denied" });
  }

  /** The pod has done this, and was let. */
  report(pod: any, act: Act) {
    if (this.#clients.size === 0) return;
    const policies = this.#nodes.policiesOn(pod.spec.nodeName).filter((policy) => selects(policy, pod));
    const { section, target } = describe(act);
    if (section !== "network" && isInjected(pod)) this.#reportKernel(pod, act, policies);
    const { annotations = {} } = this.#store.get("Namespace", { name: pod.metadata.namespace }).metadata;
    const isVisible = (annotations["kubearmor-visibility"] ?? "process,network").includes(section);
    if (!isVisible || /^\/(proc|sys)\//.test(target)) return;
    const policy = firstWith("Audit", policies, section, target);
    const alert = this.#alertOf(pod, act);
    if (policy && !this.#throttles(pod)) this.#send("alerts", pod, { ...alert, policy, action: "Audit" });
    if (!policy && !firstWith("Allow", policies, section, target)) this.#send("logs", pod, alert);
  }

  /** An alert about the node itself. */
  alertOn(node: string, alert: any) {
    this.#tell("alerts", node, (handlers) => handlers.onAlert(alert));
  }

  /** Nobody can hear this node, although its agent is Ready. Returns the cure. */
  cut(node: string) {
    this.#cut.add(node);
    this.#tellOfLink(node, "unreachable", `Cannot hear node ${node}: no route.`);
    return () => {
      this.#cut.delete(node);
      this.#tellOfLink(node, "reconnected", "");
    };
  }

  #alertOf({ metadata: { namespace, name }, spec: { nodeName: node, containers } }: any, act: Act) {
    const { section, ...event } = describe(act);
    const subject = { time: new Date(this.#store.clock.now()).toISOString(), node, namespace, pod: name };
    return { ...subject, container: containers[0].name, program: "/entrypoint.sh", ...event, result: "Passed" };
  }

  /** A trial's probe pod does these until its deadline. */
  #probe({ metadata, spec }: any, since: number) {
    const { clock } = this.#store;
    const pod = this.#store.get("Pod", metadata);
    if (!isLive(pod)) return;
    if (clock.now() >= since + spec.activeDeadlineSeconds * SECOND) {
      return void this.#store.setStatus(pod, { phase: "Failed", reason: "DeadlineExceeded" });
    }
    for (const act of [{ open: "/etc/passwd" }, { socket: "udp" }, { run: "/bin/sleep" }]) this.report(pod, act);
    clock.after(PROBE_EVERY, () => this.#probe(pod, since));
  }

  #beat(audit: KernelAudit, client: Client, node: string) {
    client.clock.after(SECOND, () => {
      if (!this.#clients.has(client) || client.kernels.get(node) !== audit) return;
      if (!this.#cut.has(node)) client.handlers.onHeard?.(`node ${node}`);
      this.#beat(audit, client, node);
    });
  }

  /** The kernel goes on while the agent is down, is not throttled, and knows a script by its own path. */
  #reportKernel(pod: any, act: Act, policies: any[]) {
    const { namespace, name, labels } = pod.metadata;
    const { nodeName } = pod.spec;
    const own = "run" in act ? { run: act.script ?? act.run } : act;
    const { section, target } = describe(own);
    const kernel = { profile: "simulated", pods: [name], count: 1 };
    const alert = { ...this.#alertOf(pod, own), program: "entrypoint.sh", resource: target, kernel };
    for (const { clock, handlers, kernels } of this.#cut.has(nodeName) ? [] : this.#clients) {
      const { policies: globs = ["*"], everything = [] } = kernels.get(nodeName) ?? { policies: [] };
      const isNamed = ({ metadata }: any) =>
        globs.some((glob) => new RegExp(`^${glob.replaceAll("*", ".*")}$`).test(metadata.name));
      const takes = (each: (typeof everything)[number]) =>
        each.namespace === namespace &&
        each.kinds.some((kind) => kind === section) &&
        Object.entries(each.labels ?? {}).every(([key, value]) => labels[key] === value);
      if (everything.some(takes) || firstWith("Audit", policies.filter(isNamed), section, target)) {
        clock.after(TRAVEL_MS, () => handlers.onAlert(alert));
      }
    }
  }

  #throttles(pod: any) {
    const { uid, namespace, name } = pod.metadata;
    const now = this.#store.clock.now();
    const last = this.#rates.get(uid);
    if (last && now < last.mutedUntil) return true;
    const rate = last && now < last.since + SECOND ? last : { since: now, count: 0, mutedUntil: 0 };
    this.#rates.set(uid, rate);
    if (++rate.count <= THROTTLING.perSecond) return false;
    const { seconds } = THROTTLING;
    rate.mutedUntil = now + seconds * SECOND;
    const missed = { source: `node ${pod.spec.nodeName}`, reason: "throttled", namespace, pod: name, seconds } as const;
    const detail = `Pod ${namespace}/${name} raised too many alerts, so its agent drops them for ${seconds}s.`;
    this.#tell("alerts", pod.spec.nodeName, (handlers) => handlers.onMissed({ ...missed, detail }));
    return true;
  }

  #send(feed: string, { spec: { nodeName } }: any, alert: any) {
    this.#tell(feed, nodeName, (handlers) => handlers.onAlert(alert));
  }

  #tell(feed: string, node: string, tell: (handlers: Handlers) => void) {
    if (this.#cut.has(node) || !this.#nodes.isUp(node) || this.isSilent(node)) return;
    for (const { clock, handlers, nodes } of this.#clients) {
      if (nodes.get(node)?.includes(feed)) clock.after(TRAVEL_MS, () => tell(handlers));
    }
  }

  #tellOfLink(node: string, reason: "unreachable" | "reconnected", detail: string) {
    const missed = { source: `node ${node}`, reason, detail };
    for (const { clock, handlers, nodes, kernels } of this.#clients) {
      if (nodes.has(node)) clock.after(TRAVEL_MS, () => handlers.onMissed(missed));
      if (kernels.has(node)) clock.after(TRAVEL_MS, () => handlers.onMissed({ ...missed, feed: "kernel" }));
    }
  }
}
