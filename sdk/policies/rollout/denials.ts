/** What the pods of the begun stages are denied, and were not before the change. A pod can stay Ready through that. */
import type { StepFailure } from "../../engine/steps.ts";
import { Groups } from "../../fleet/groups.ts";
import { workloadUidOf } from "../../fleet/workload.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { type Alert, isDenial, type Missed } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import { isEnforcing } from "../../model/enforcer.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import { alertOf } from "../in-force/kernel-denial.ts";
import { lineFor } from "../learn/list.ts";
import { isAccepted, recurringKey } from "../trial/findings.ts";
import { isWrite, resourceOf } from "../trial/matching.ts";
import { acceptEntry } from "../trial/messages.ts";
import { editToUndo, type Restriction } from "../trial/restriction.ts";
import { AlertFeeds } from "./alert-feeds.ts";
import { workloadKeyOf } from "./change.ts";
import type { StageSetting } from "./setting.ts";

/** How many denials are kept for pods that the watch has yet to list. */
const MOST_EARLY = 1000;

/** A revert lifts the rule, and cannot take the step that an entry point went on without. */
const NOT_REDONE = "If a pod was denied that as it started and still came up, restart it: it has skipped a step.";

interface Known {
  pod: Pod;
  workload: string;
}

const podName = (namespace?: string, name?: string): string => `${namespace}/${name}`;

function describe(alert: Alert): string {
  const resource = excerpt(resourceOf(alert) ?? "", 200);
  if (alert.operation === "Process") return `running ${resource}`;
  if (alert.operation === "File") return `${isWrite(alert) ? "writing" : "opening"} ${resource}`;
  return alert.operation === "Network" ? `a socket of the kind ${resource}` : `the capability ${resource}`;
}

function lineToAdd({ confined, blocking }: Restriction, { operation, target }: Alert): string {
  const isUnlisted = confined.includes("process") && !blocking.some(({ section }) => section === "process");
  return operation === "Process" && isUnlisted
    ? `The line for process.matchPaths is \`${excerpt(lineFor(target))}\`. `
    : "";
}

export class NewDenials {
  readonly feeds: AlertFeeds;
  readonly #setting: StageSetting;
  readonly #followed: ((pod: Pod) => boolean)[] = [];
  /** By "namespace/name", and by node. A denial can outlive its pod, so none is forgotten. */
  readonly #pods = new Map<string, Known>();
  readonly #byNode = new Groups<Known>();
  /** The nodes whose receipts or pods have changed since their denials were read. */
  readonly #changed = new Set<string>();
  /** Keys by UID, since to find a workload is to gather all its pods. */
  readonly #workloads = new Map<string, string>();
  #early: Alert[] = [];
  readonly #throttled = new Set<string>();
  /** By workload: the first that was not accepted, and the last that was. */
  readonly #harmful = new Map<string, StepFailure & { pod: Pod }>();
  readonly #accepted = new Map<string, string>();

  constructor(setting: StageSetting, openFeeds: OpenFeeds) {
    const { session, evidence } = setting;
    this.#setting = setting;
    this.feeds = new AlertFeeds(session, openFeeds, {
      onAlert: (alert) => this.#hear(alert),
      onThrottled: (missed) => this.#tellOfThrottling(missed),
    });
    session.fleet.subscribe((kind, object) => kind === "Pod" && this.#remember(object as Pod));
    evidence.nodes.onChange((kind, object) => {
      const node = kind === "Pod" ? (object as Pod).spec.nodeName : kind === "Node" && object.metadata.name;
      if (node && this.#followed.length > 0) this.#changed.add(node);
    });
  }

  /** Adds a stage's pods. Every node is listened to, as a new pod may be denied before its node is known here. */
  async follow(watches: (pod: Pod) => boolean): Promise<void> {
    const { fleet } = this.#setting.session;
    this.#followed.push(watches);
    for (const pod of fleet.all("Pod")) this.#remember(pod);
    const nodes = [...fleet.all("Node")].map(({ metadata }) => metadata.name);
    await Promise.all(nodes.filter((node) => this.goesByFeed(node)).map((node) => this.feeds.listen(node)));
  }

  /** Whether the node enforces something of whose denials no receipt tells. */
  goesByFeed(node: string): boolean {
    const { nodes, receipts } = this.#setting.evidence;
    if (!nodes.agentOn(node) || !isEnforcing(nodes.enforcerOf(node))) return false;
    if (!receipts.writesReceipts(node)) return true;
    const receipt = receipts.of(node);
    return receipt !== undefined && (!receipt.denials || receipt.passedThrough.length > 0);
  }

  /** The first that `accept` does not cover, among these pods. */
  failureOf(watches: (pod: Pod) => boolean): StepFailure | undefined {
    this.#readChanged();
    return this.#harmful.values().find(({ pod }) => watches(pod));
  }

  /** What may explain another failure of this pod. */
  quote({ metadata }: Pod): string | undefined {
    this.#readChanged();
    const { workload = "" } = this.#pods.get(podName(metadata.namespace, metadata.name)) ?? {};
    return this.#harmful.get(workload)?.detail ?? this.#accepted.get(workload);
  }

  #remember(pod: Pod): void {
    const { uid, namespace, name } = pod.metadata;
    const { nodeName } = pod.spec;
    if (nodeName === undefined || !this.#followed.some((watches) => watches(pod))) return;
    const before = this.#pods.get(podName(namespace, name));
    const known = { pod, workload: this.#workloadOf(pod, before) };
    this.#pods.set(podName(namespace, name), known);
    this.#byNode.set(nodeName, uid, known);
    if (before?.pod.metadata.uid === uid) return;
    this.#changed.add(nodeName);
    for (const alert of this.#early) if (alert.pod === name && alert.namespace === namespace) this.#judge(known, alert);
  }

  /** Each kind has a watch of its own, so a new pod may be listed before its ReplicaSet. */
  #workloadOf(pod: Pod, before?: Known): string {
    const { fleet } = this.#setting.session;
    if (before && !fleet.get("Pod", pod.metadata.uid)) return before.workload;
    return cached(this.#workloads, workloadUidOf(fleet, pod), () => workloadKeyOf(fleet, pod));
  }

  #readChanged(): void {
    const { receipts } = this.#setting.evidence;
    for (const node of this.#changed) {
      if (this.goesByFeed(node)) void this.feeds.listen(node);
      if (receipts.of(node)?.denials?.length) for (const known of this.#byNode.of(node)) this.#readReceipt(known, node);
    }
    this.#changed.clear();
  }

  #readReceipt(known: Known, node: string): void {
    for (const container of known.pod.spec.containers) {
      for (const denial of this.#setting.evidence.receipts.denialsOf(known.pod, container) ?? []) {
        this.#judge(known, { ...alertOf(denial, node), container: container.name }, denial.command);
      }
    }
  }

  #hear(heard: Alert): void {
    if (!isDenial(heard)) return;
    // BPF-LSM does not say how a file was opened. It holds a read-only rule against the write, never against this.
    const alert = heard.data.includes("lsm=FILE_OPEN") ? { ...heard, data: "O_RDONLY" } : heard;
    const known = this.#pods.get(podName(alert.namespace, alert.pod));
    if (known) this.#judge(known, alert);
    else if (this.#early.push(alert) > 2 * MOST_EARLY) this.#early = this.#early.slice(-MOST_EARLY);
  }

  /** Replicas on a node share a profile, so the kernel's log tells the workload, and not the pod. */
  #judge({ pod, workload }: Known, alert: Alert, command?: string): void {
    const { session, restrictions, accept } = this.#setting;
    const restriction = restrictions.of(pod, alert.container ?? "");
    const edit = restriction && editToUndo(restriction, alert);
    if (!restriction || edit === undefined || this.#harmful.has(workload)) return;
    const { program } = alert;
    const resource = resourceOf(alert);
    const by = excerpt(program || (command ?? ""), 200);
    const denied = `${workload} was denied ${describe(alert)}${by && ` (by ${by})`} on node ${pod.spec.nodeName}.`;
    if (isAccepted(accept, { workload, resource, ...(program ? { program } : { command }) })) {
      this.#accepted.set(workload, denied);
      return;
    }
    const entry = acceptEntry({ workload: recurringKey(workload), resource: resource?.slice(0, 500) });
    const detail = `${denied} To go on, ${edit}; or add ${entry} to rollout.accept. ${lineToAdd(restriction, alert)}${NOT_REDONE}`;
    this.#harmful.set(workload, { reason: "denied", detail, pod });
    session.waiters.wake();
  }

  #tellOfThrottling({ namespace, pod, detail }: Missed): void {
    const { workload } = this.#pods.get(podName(namespace, pod)) ?? {};
    if (workload === undefined || this.#throttled.has(workload)) return;
    this.#throttled.add(workload);
    this.#setting.session.progress.say(`${detail} A new denial of ${workload} may go unheard.`);
  }
}
