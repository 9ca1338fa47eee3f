/** What simulated containers run, and how a node's two feeds tell of it. It is laid over a `Simulation`. */
import type { Handlers, KernelAudit, OpenFeeds } from "../../sdk/kubearmor/feeds/listener.ts";
import { IMAGES_LABEL, imagesLabelOf } from "../../sdk/kubearmor/injection/images-label.ts";
import type { Origin } from "../../sdk/model/alert.ts";
import { type Clock, sleep } from "../../sdk/model/clock.ts";
import type { Simulation } from "./index.ts";
import { isLive, isRunning } from "./pods.ts";
import { profilesOf } from "./receipt.ts";
import { matchesLabels, selects } from "./selectors.ts";
import { isInjected } from "./webhook.ts";

/** The programs of an image. Each is a resolved path, perhaps with arguments. */
export interface Image {
  entry: string;
  start?: string[] | ((pod: any) => string[]);
  /** The children of its exec probe, each ten seconds, and of its preStop hook. */
  probe?: string[];
  stop?: string[];
}

interface Run {
  origin?: Origin;
  /** The process is gone before the sidecar can look at its ancestors. */
  isBrief?: boolean;
  /** The runtime starts it, which AppArmor neither checks nor logs. */
  isFirst?: boolean;
  /** The agent's feed loses it. */
  isLost?: boolean;
  session?: string;
  /** What the agent's feed calls it. */
  as?: string;
}

interface Client {
  clock: Clock;
  handlers: Handlers;
  kernels: Map<string, KernelAudit>;
  agents: Set<string>;
}

const APPARMOR = "container.apparmor.security.beta.kubernetes.io/";
/** The agent knows no container before the pod's status has it. */
const LOST_AT_START = 2;

export class Programs {
  readonly images: Record<string, Image>;
  #sim: Simulation;
  #clients = new Set<Client>();
  #cut = new Set<string>();
  #loaded = new Map<string, any[]>();
  #count = 1000;

  constructor(sim: Simulation, images: Record<string, Image>) {
    this.#sim = sim;
    this.images = images;
    const { webhook, agents, store } = sim;
    const [bind, blocks] = [webhook.bind.bind(webhook), agents.blocks.bind(agents)];
    webhook.bind = (pod, node) => labelled(bind(pod, node));
    agents.listen((node, policies) => this.#loaded.set(node, policies));
    agents.blocks = (pod, program) => blocks(pod, program) || this.#isUnlisted(pod, program);
    store.listen("Pod", (pod, before) => {
      const image = pod && images[pod.spec.containers[0].image];
      if (!image || !isRunning(pod)) return;
      if (!isRunning(before ?? {})) this.#start(pod, image);
      if (isLive(before) && !isLive(pod)) this.#handle(pod, pod.spec.containers[0].lifecycle?.preStop, image.stop);
    });
  }

  /** The nodes whose kernels audit for somebody. */
  get audited() {
    return [...this.#clients].flatMap(({ kernels }) => [...kernels.keys()]);
  }

  /** `clock` is that of the listening process. */
  opener(clock: Clock, killed?: Promise<unknown>): OpenFeeds {
    return async (handlers) => {
      const client: Client = { clock, handlers, kernels: new Map(), agents: new Set() };
      this.#clients.add(client);
      void killed?.then(() => this.#clients.delete(client));
      const beat = () => {
        if (!this.#clients.has(client)) return;
        for (const node of client.kernels.keys()) if (!this.#cut.has(node)) handlers.onHeard?.(`node ${node}`);
        clock.after(1000, beat);
      };
      beat();
      const listen = async (id: string, feeds: readonly string[], audit: KernelAudit = {}) => {
        await sleep(clock, 50);
        if (feeds.includes("kernel")) client.kernels.set(id.slice(5), audit);
        else client.agents.add(id.slice(5));
        return undefined;
      };
      const sources = (): any[] =>
        this.#sim.store.all("Node").map(({ metadata: { name, labels } }) => {
          const kernel = labels["kubearmor.io/enforcer"] === "apparmor" ? { port: 1, key: "" } : undefined;
          return { id: `node ${name}`, node: name, running: true, kernel };
        });
      return { sources, listen, drop: () => {}, close: () => void this.#clients.delete(client) };
    };
  }

  run(pod: any, line: string, how: Run = {}) {
    const { origin = "main", isBrief, isFirst, isLost, session } = how;
    const [path] = line.split(" ");
    const isDenied = !isFirst && this.#sim.agents.blocks(pod, path);
    if (isDenied) this.#sim.agents.attempt(pod, path);
    const pid = ++this.#count;
    const result = isDenied ? "Permission denied" : "Passed";
    const kernel = { pid, ...(!isBrief && { origin }) };
    if (!isFirst) this.#audit(pod, "process", { operation: "Process", target: path, result }, kernel);
    const terminal = origin === "terminal" ? "pts0" : undefined;
    if (!isLost) this.#log(pod, how.as ?? line, { pid, session, terminal, result });
  }

  write(pod: any, path: string) {
    const event = { operation: "File", target: path, data: "flags=O_WRONLY", result: "Passed" };
    this.#audit(pod, "write", event, { pid: ++this.#count, origin: "main" });
  }

  /** A call that never comes as far as AppArmor. */
  fail(pod: any, path: string) {
    this.#log(pod, path, { pid: ++this.#count, result: "No such file or directory" });
  }

  /** An exec by the runtime: of `first`, and then of its children. */
  exec(pod: any, [first, ...children]: string[], how: Run = {}) {
    const session = ++this.#count;
    this.run(pod, first, { origin: "exec", ...how, isFirst: true, session: String(2 ** 40 + session) });
    for (const child of children) this.run(pod, child, { origin: "exec", ...how, session: String(session) });
  }

  /** The kernel audited more than the sidecar read. */
  overflow(node: string) {
    this.#miss(node, "lost");
  }

  /** Nobody hears this node's kernel. Returns the cure. */
  cut(node: string) {
    this.#cut.add(node);
    this.#miss(node, "unreachable");
    return () => (this.#cut.delete(node), this.#miss(node, "reconnected"));
  }

  /** As on a real node, the agent loses the first programs, names links, and passes a look-up that failed. */
  #start(pod: any, { entry, start = [], probe }: Image) {
    this.run(pod, entry, { isFirst: true, isLost: true });
    (typeof start === "function" ? start(pod) : start).forEach((line, index) => {
      this.#log(pod, line.replace(/^.*?bin\//, "/usr/local/sbin/"), { pid: ++this.#count, result: "Passed" });
      this.run(pod, line, { isBrief: true, isLost: index < LOST_AT_START, as: line.replace("/usr/bin/", "/bin/") });
    });
    if (probe) this.#probe(pod, probe);
  }

  #probe({ metadata }: any, children: string[]) {
    this.#sim.clock.after(10_000, () => {
      const pod = this.#sim.store.get("Pod", metadata);
      if (pod?.metadata.uid !== metadata.uid || !isLive(pod)) return;
      if (this.#clients.size + this.#loaded.size > 0)
        this.#handle(pod, pod.spec.containers[0].readinessProbe, children);
      this.#probe(pod, children);
    });
  }

  #handle(pod: any, handler: any, children: string[] = []) {
    if (handler?.exec) this.exec(pod, [handler.exec.command.join(" "), ...children], { origin: "spec", isBrief: true });
    else for (const child of children) this.run(pod, child);
  }

  #isUnlisted(pod: any, program: string) {
    const { annotations } = this.#sim.get("Namespace", pod.metadata.namespace).metadata;
    const lists = (this.#loaded.get(pod.spec.nodeName) ?? []).filter(
      (it) => it.spec.action === "Allow" && selects(it, pod),
    );
    const allows = ({ spec: { process } }: any) =>
      process.matchPaths?.some(({ path }) => path === program) ||
      process.matchDirectories?.some(({ dir }) => program.startsWith(dir));
    return annotations?.["kubearmor-file-posture"] === "block" && lists.length > 0 && !lists.some(allows);
  }

  #about({ metadata: { namespace, name }, spec }: any) {
    const time = `${new Date(this.#sim.clock.now()).toISOString().slice(0, -1)}${String(this.#count).padStart(9, "0")}Z`;
    return { time, node: spec.nodeName, namespace, pod: name, container: spec.containers[0].name, data: "" };
  }

  #audit(pod: any, kind: string, event: any, facts: object) {
    const [[profile], { nodeName }] = [profilesOf(pod), pod.spec];
    if (!profile || this.#cut.has(nodeName)) return;
    const kernel = { profile, pods: [pod.metadata.name], count: 1, ...facts };
    const alert = { ...this.#about(pod), program: "entrypoint.sh", resource: event.target, ...event, kernel };
    for (const { clock, handlers, kernels } of this.#clients) {
      const isAsked = kernels.get(nodeName)?.everything?.some(({ namespace, labels, kinds }) => {
        const isOf =
          namespace === pod.metadata.namespace && matchesLabels({ matchLabels: labels }, pod.metadata.labels);
        return isOf && kinds.some((each) => each === kind);
      });
      if (isAsked) clock.after(500, () => handlers.onAlert(alert));
    }
  }

  /** The agent's feed is not in order. */
  #log(pod: any, line: string, facts: any) {
    const act = { operation: "Process", program: "/bin/sh", target: line.split(" ")[0], resource: line };
    const alert = { ...this.#about(pod), ...act, ...facts };
    for (const { clock, handlers, agents } of this.#clients) {
      if (agents.has(pod.spec.nodeName)) clock.after(2000 - (this.#count % 7) * 300, () => handlers.onAlert(alert));
    }
  }

  #miss(node: string, reason: "lost" | "unreachable" | "reconnected") {
    for (const { handlers, kernels } of this.#clients) {
      if (kernels.has(node))
        handlers.onMissed({ source: `node ${node}`, feed: "kernel", reason, detail: `${node}: ${reason}` });
    }
  }
}

/** As the package's own controller does, it labels a confined pod, and gives each set of images its own profiles. */
function labelled(pod: any) {
  if (!isInjected(pod) || pod.metadata.labels?.[IMAGES_LABEL]) return pod;
  const images = imagesLabelOf(pod.spec);
  const annotations = Object.entries(pod.metadata.annotations).map(([key, value]) =>
    key.startsWith(APPARMOR) ? [key, `${value}-${images}`] : [key, value],
  );
  const labels = { ...pod.metadata.labels, [IMAGES_LABEL]: images };
  return { ...pod, metadata: { ...pod.metadata, labels, annotations: Object.fromEntries(annotations) } };
}
