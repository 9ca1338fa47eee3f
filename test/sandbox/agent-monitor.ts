// What an agent makes of something that a pod does. It follows the agent's source, and shares no code with the product.
import { pause } from "../support/wait.ts";
import type { AgentFeeds } from "./agent-feeds.ts";
import type { Sandbox } from "./index.ts";
import { policySelects, workloadOf } from "./pods.ts";
import type { Act } from "./profile-text.ts";

export type { Act };

const POLICIES = "/apis/security.kubearmor.com/v1";

function describe(act: Act) {
  if ("run" in act) {
    const event = { ProcessName: act.run, Resource: [act.run, act.args].join(" ").trim(), Data: "syscall=SYS_EXECVE" };
    return {
      section: "process",
      target: act.run,
      event: { Operation: "Process", ParentProcessName: "/main", ...event },
    };
  }
  if ("socket" in act) {
    const event = { Operation: "Network", ProcessName: "/main", Resource: `domain=AF_INET protocol=${act.socket}` };
    return { section: "network", target: act.socket.toLowerCase(), event };
  }
  const [target, flags] = "read" in act ? [act.read, "O_RDONLY"] : [act.write, "O_WRONLY"];
  return { section: "file", target, event: { Operation: "File", ProcessName: "/main", Resource: target, Data: flags } };
}

function covers({ path, execname, dir, recursive, protocol, readOnly }: any, target: string, act: Act): boolean {
  if (readOnly && "read" in act) return false;
  if (dir) return target.startsWith(dir) && (recursive || !target.slice(dir.length).includes("/"));
  return execname ? target.endsWith(`/${execname}`) : target === (path ?? protocol);
}

export class AgentMonitor {
  /** Nodes whose agent serves its feed, and reports nothing on it. */
  readonly silent = new Set<string>();
  readonly #sandbox: Sandbox;
  readonly #feeds: AgentFeeds;

  constructor(sandbox: Sandbox, feeds: AgentFeeds) {
    this.#sandbox = sandbox;
    this.#feeds = feeds;
    sandbox.kubelets.runners.push(({ pod, container, signal }) => {
      if (!pod.metadata.name.startsWith("kubearmor-probe-")) return undefined;
      const file = /<(\/etc\/\w+)/.exec(container.command.at(-1))![1]!;
      const loop = async () => {
        for (; ; await pause(300, signal))
          await this.act(pod, { run: "/bin/sleep" }, { read: file }, { socket: "UDP" });
      };
      loop().catch(() => undefined);
      return undefined;
    });
  }

  /** Has the pod do these things. Resolves with whether all were permitted. */
  async act(pod: any, ...acts: Act[]): Promise<boolean> {
    const { api } = this.#sandbox;
    const [namespace, ...lists] = await Promise.all([
      api.get(`/api/v1/namespaces/${pod.metadata.namespace}`),
      api.list(`${POLICIES}/kubearmorpolicies`),
      api.list(`${POLICIES}/kubearmorclusterpolicies`),
    ]);
    const policies = lists.flat().filter((policy) => policySelects(policy, pod));
    return acts.map((act) => this.#judge(pod, act, policies, namespace.metadata.annotations ?? {})).every(Boolean);
  }

  /** The base profile's denial of a mount. It matches no policy, and so is only logged. */
  denyMount(pod: any): void {
    const event = { Operation: "File", ProcessName: "/bin/mount", Resource: "/mnt", Data: "syscall=SYS_MOUNT" };
    this.#send("Log", pod, { ...event, Result: "Permission denied" });
  }

  /** The event with which an agent says that it drops the pod's alerts. */
  throttle(pod: any): void {
    this.#send("Alert", pod, { Operation: "AlertThreshold", Type: "SystemEvent", DroppingAlertsInterval: 30 });
  }

  #judge(pod: any, act: Act, policies: any[], settings: Record<string, string>): boolean {
    const { section, target, event } = describe(act);
    const rules = policies.flatMap(({ metadata, spec }) =>
      Object.values<any>(spec[section] ?? {})
        .filter(Array.isArray)
        .flat()
        .map((rule) => ({ ...rule, name: metadata.name, action: rule.action ?? spec.action ?? "Block" })),
    );
    const first = (action: string) => rules.find((rule) => rule.action === action && covers(rule, target, act))?.name;
    const isLeftOut = rules.some(({ action }) => action === "Allow") && !first("Allow");
    const posture = settings[`kubearmor-${section === "network" ? "network" : "file"}-posture`];
    const blocker = first("Block") ?? (isLeftOut && posture === "block" && "DefaultPosture");
    if (this.#denies(pod, act, Boolean(blocker))) {
      const PolicyName = blocker || "DefaultPosture";
      this.#send("Alert", pod, { ...event, PolicyName, Action: "Block", Result: "Permission denied" });
      return false;
    }
    if (!(settings["kubearmor-visibility"] ?? "process,network").includes(section)) return true;
    const auditor = first("Audit") ?? (isLeftOut && "DefaultPosture");
    if (auditor) this.#send("Alert", pod, { ...event, PolicyName: auditor, Action: "Audit", Result: "Passed" });
    else if (!first("Allow")) this.#send("Log", pod, { ...event, Result: "Passed" });
    return true;
  }

  #denies(pod: any, act: Act, isBlocked: boolean): boolean {
    const isAudited = pod.metadata.annotations?.["kubearmor-policy"] === "audited";
    return !this.#sandbox.nodes.get(pod.spec.nodeName)!.kernel.attempt(pod, act, isBlocked && !isAudited);
  }

  #send(feed: "Alert" | "Log", pod: any, event: object): void {
    const { metadata, spec } = pod;
    if (this.silent.has(spec.nodeName)) return;
    const { kind: Ref, name: Name } = workloadOf(pod);
    const subject = {
      NamespaceName: metadata.namespace,
      PodName: metadata.name,
      ContainerName: spec.containers[0].name,
    };
    this.#feeds.send(feed, { HostName: spec.nodeName, ...subject, Owner: { Ref, Name }, ...event });
  }
}
