import { NEVER_BLOCKED } from "../../sdk/model/names.ts";
import { HOUR, MINUTE } from "../../sdk/model/duration.ts";
import type { Http } from "../../sdk/model/http.ts";
import { type PolicyInput, restartPolicy } from "../../sdk/model/policy.ts";
import { RECEIPT_ANNOTATION } from "../../sdk/model/receipt.ts";
import type { Progress, Report } from "../../sdk/model/report.ts";
import { forecast } from "../../sdk/restart/forecast.ts";
import { injectorFor } from "../../sdk/kubearmor/injection/injector-for.ts";
import { buildReport } from "../../sdk/engine/report.ts";
import { findRuns, type FoundRun } from "../../sdk/engine/record/store.ts";
import { statusOrRecord } from "../../sdk/restart/status.ts";
import { COMMON_FORMAT, type StoredRun } from "../../sdk/engine/record/record.ts";
import { RESTART_FORMAT } from "../../sdk/restart/record.ts";
import { executeRun } from "../../sdk/restart/run.ts";
import { type RolloutInput, rolloutSettings } from "../../sdk/model/security-policy/rollout.ts";
import { runRollout } from "../../sdk/policies/rollout/entry.ts";
import { type Change, judge } from "../sandbox/verdict.ts";
import { service } from "../support/workloads.ts";
import { AGENT, Agents, isAgent } from "./agents.ts";
import { Ailments, type Symptom } from "./ailments.ts";
import { Client, type Request } from "./client.ts";
import { VirtualClock } from "./clock.ts";
import { runDaemonSets } from "./controllers/daemon-set.ts";
import { runDeployments } from "./controllers/deployment.ts";
import { Disruption } from "./controllers/disruption.ts";
import { runJobs } from "./controllers/job.ts";
import { runReplicaSets } from "./controllers/replica-set.ts";
import { runStatefulSets } from "./controllers/stateful-set.ts";
import { type Fate, Kubelet } from "./kubelet.ts";
import {
  budgetObject,
  type BudgetSpec,
  nodeObject,
  withDefaults,
  workloadObject,
  type WorkloadSpec,
} from "./objects.ts";
import { mergePatch } from "./patch.ts";
import { isLive, isRunning, isServing, UNREACHABLE, workloadOf } from "./pods.ts";
import { Scheduler } from "./scheduler.ts";
import { keyOf, ownerOf, Store } from "./store.ts";
import { isInjected, OPT_OUT, SIDECAR, Webhook, WEBHOOK } from "./webhook.ts";
import { Witness } from "./witness.ts";

export { ON_DELETE, policyObject, RECREATE, type BudgetSpec, type WorkloadSpec } from "./objects.ts";
export { isServing } from "./pods.ts";
export { isInjected } from "./webhook.ts";

/** A Monday, at noon UTC. The fleet comes up in the hours before. */
export const START = Date.parse("2026-06-01T12:00:00Z");
const WARM_UP = 6 * HOUR;
/** How long Kubernetes leaves a pod on a node that it cannot reach. */
const TOLERATION = 5 * MINUTE;

export interface Settings {
  nodes?: number;
  /** Whole CPUs on each node; without it, room is endless. */
  cpu?: number;
  injector?: "kubearmor" | "sidecar";
  /** The webhook is on from the beginning, so that the fleet comes up injected. */
  confined?: boolean;
  /** Whether the agents write receipts, as ours do on AppArmor. By default they do if the fleet is `confined`. */
  receipts?: boolean;
  /** A request's round trip. */
  latencyMs?: number;
  /** How late one event of a watch is. */
  watchLagMs?: (kind: string) => number;
}

export interface RunOptions {
  name?: string;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** The process to run in, for a test that kills it. */
  client?: Client;
}

/**
 * A cluster in memory and in virtual time, on which the real engine runs. Describe a fleet with `add` and `addBudget`,
 * then `run` or `plan`: the first of these lets the fleet come up bare, and then turns the webhook on.
 */
export class Simulation {
  readonly clock = new VirtualClock(START - WARM_UP);
  readonly store = new Store(this.clock);
  readonly webhook: Webhook;
  readonly disruption: Disruption;
  readonly witness: Witness;
  readonly agents: Agents;
  readonly ailments: Ailments;
  readonly latencyMs: number;
  readonly watchLagMs: (kind: string) => number;
  /** Sees each request before it is served, and may throw the server's answer. */
  intercept: (request: Request) => void = () => {};
  /** How long a patch of this kind waits to be sent, as it does while the API server is busy or away. */
  patchHeldUpMs: (kind: string) => number = () => 0;
  /** The answer to an access review. */
  allows: (attributes: { verb: string; resource: string; subresource?: string }) => boolean = () => true;
  /** What http and prometheus gates read. */
  http: Http = { get: () => Promise.reject(new Error("Nothing listens.")) };
  /** The lines of a pod's log. */
  logOf: (pod: any) => string[] = () => [];
  /** A mutating webhook on updates of workloads. */
  onUpdate: (object: any) => any = (object) => object;
  /** What becomes of a pod, over what its workload says. */
  behave: (pod: any) => Fate | undefined | false = () => undefined;
  #workloads = new Map<string, WorkloadSpec>();
  #nodes: number;
  #unschedulable = new Set<string>();
  #installed = false;

  constructor({
    nodes = 3,
    cpu,
    injector = "kubearmor",
    confined = false,
    receipts = confined,
    latencyMs = 4,
    watchLagMs = () => 2,
  }: Settings = {}) {
    const { store } = this;
    this.#nodes = nodes;
    this.latencyMs = latencyMs;
    this.watchLagMs = watchLagMs;
    this.webhook = new Webhook(store, injector);
    this.webhook.up = confined;
    this.disruption = new Disruption(store, (workload) => this.#replicasOf(workload) ?? 0);
    this.witness = new Witness(
      store,
      this.disruption,
      (workload) => this.#replicasOf(workload),
      (pod) => this.#listenMsOf(pod),
    );
    const context = { store, admit: (pod: any) => this.webhook.admit(pod) };
    for (const start of [runDeployments, runReplicaSets, runStatefulSets, runDaemonSets, runJobs]) start(context);
    const scheduler = new Scheduler(store, (pod) => this.preempt(pod));
    const kubelet = new Kubelet(store, this.webhook, scheduler, (pod) => this.#fateOf(pod));
    this.ailments = new Ailments(store, kubelet, this.witness);
    this.agents = new Agents(store);
    this.agents.listen((node, policies) => {
      this.witness.loaded(node, policies);
      this.ailments.review();
    });

    for (let index = 1; index <= nodes; index++) store.create(nodeObject(`node-${index}`, "apparmor", cpu));
    this.namespace("kube-system");
    if (injector === "kubearmor") this.#addKubeArmor(receipts);
  }

  add(...workloads: WorkloadSpec[]) {
    for (const workload of workloads) {
      const object = workloadObject(workload);
      this.#workloads.set(keyOf(object.metadata), workload);
      this.addObject(object);
      if (workload.needs) this.#addNeed(keyOf(object.metadata), workload.needs);
      if (workload.tries) this.#addAttempts(keyOf(object.metadata), workload.tries);
      if (workload.runs) this.#addHabit(keyOf(object.metadata), workload.runs);
    }
    return this;
  }

  /** Adds what the sandbox's builders make. */
  deploy(namespace: string, objects: any[]) {
    for (const object of objects.map((each) => withDefaults(each, namespace))) {
      const { kind, metadata, spec } = object;
      if (spec.template) this.#workloads.set(keyOf(metadata), { kind, name: metadata.name });
      this.addObject(object);
    }
    return this;
  }

  /** A Service over the pods of each of these workloads: "namespace/name", or a name in "apps". */
  expose(...workloads: string[]) {
    for (const [name, namespace] of workloads.map((key) => key.split("/").reverse())) {
      this.addObject(withDefaults(service(name), namespace));
    }
    return this;
  }

  addBudget(...budgets: BudgetSpec[]) {
    for (const budget of budgets) this.addObject(budgetObject(budget));
    return this;
  }

  addObject(object: any) {
    if (object.metadata.namespace) this.namespace(object.metadata.namespace);
    return this.store.create(object);
  }

  /** Makes the namespace if it is missing, and merges `metadata` into it. */
  namespace(name: string, metadata: object = {}) {
    const labels = { "kubernetes.io/metadata.name": name };
    if (!this.store.get("Namespace", { name })) {
      this.store.create({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
    }
    this.edit("Namespace", name, { metadata });
    return this;
  }

  /** Somebody else's merge patch. `key` is "namespace/name", or a name. */
  edit(kind: string, key: string, patch: object) {
    return this.store.update(mergePatch(this.get(kind, key), patch));
  }

  get(kind: string, key: string) {
    const [name, namespace] = key.split("/").reverse();
    return this.store.get(kind, { namespace, name });
  }

  /** The pods of "namespace/name" that are not terminating. */
  pods(workload: string) {
    return this.store.all("Pod").filter((pod) => isLive(pod) && workloadOf(pod) === workload);
  }

  /** Its readiness probe starts, or stops, failing. */
  setReady({ metadata }: any, ready: boolean) {
    const pod = this.store.get("Pod", metadata);
    if (!isLive(pod) || isServing(pod) === ready) return;
    const condition = { type: "Ready", status: ready ? "True" : "False", lastTransitionTime: this.store.timestamp() };
    this.store.setStatus(pod, { ...pod.status, conditions: [condition] });
  }

  /** The first `count` of a workload's present pods fall sick, by no doing of the product's. Returns the cure. */
  sicken(workload: string, symptom: Symptom = "loses readiness", count = Infinity) {
    const uids = this.pods(workload)
      .slice(0, count)
      .map(({ metadata }) => metadata.uid);
    return this.ailments.add({ cause: "accident", symptom, affects: ({ metadata }) => uids.includes(metadata.uid) });
  }

  /** The first `count` of a workload's pods are gone at once, and none takes their place. Returns the way to let them. */
  vanish(workload: string, successors: "refused" | "unschedulable" = "refused", count = Infinity) {
    const held = successors === "refused" ? this.webhook.barred : this.#unschedulable;
    held.add(workload);
    for (const pod of this.pods(workload).slice(0, count))
      this.witness.blaming("accident", () => this.store.erase(pod));
    return () => void held.delete(workload);
  }

  /**
   * A removed node takes its pods with it. On an unreachable one they stop being Ready and, but for a DaemonSet's, are
   * deleted five minutes later, which no kubelet confirms.
   */
  loseNode(name: string, how: "removed" | "unreachable" = "removed") {
    const { store, witness } = this;
    const forEachPod = (act: (pod: any) => void) =>
      witness.blaming("accident", () =>
        store
          .all("Pod")
          .filter(({ spec }) => spec.nodeName === name)
          .forEach(act),
      );
    if (how === "removed") {
      this.#nodes -= 1;
      store.erase(this.get("Node", name));
      return forEachPod((pod) => store.erase(pod));
    }
    const conditions = [{ type: "Ready", status: "Unknown", lastTransitionTime: store.timestamp() }];
    this.edit("Node", name, { spec: { taints: [UNREACHABLE] }, status: { conditions } });
    forEachPod((pod) => this.setReady(pod, false));
    this.clock.after(TOLERATION, () => forEachPod((pod) => ownerOf(pod)?.kind !== "DaemonSet" && store.delete(pod)));
  }

  /** The agents of these nodes, or of all, stop being Ready and load no policy. Returns the way to bring them back. */
  silenceAgents(...nodes: string[]) {
    const affects = (pod: any) => isAgent(pod) && (nodes.length === 0 || nodes.includes(pod.spec.nodeName));
    return this.ailments.add({ cause: "accident", symptom: "loses readiness", affects });
  }

  preempt(pod: any) {
    const condition = { type: "DisruptionTarget", status: "True", reason: "PreemptionByScheduler" };
    this.store.setStatus(pod, { ...pod.status, conditions: [...(pod.status.conditions ?? []), condition] });
    this.witness.blaming("preemption", () => this.store.delete(pod));
  }

  /** The sandbox's watcher, on this cluster. */
  watch() {
    const { store, clock } = this.install();
    const kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "PodDisruptionBudget", "Pod"];
    const [initial, started] = [kinds.flatMap((kind) => store.all(kind)), clock.now()];
    const changes: Change[] = [];
    for (const kind of kinds) {
      store.listen(kind, (object, before) =>
        changes.push({ object: object ?? before, deleted: !object, at: clock.now() }),
      );
    }
    return { verdict: () => judge(initial, changes, started) };
  }

  /** Lets the fleet come up, turns the webhook on and starts the witness's record. */
  install() {
    if (this.#installed) return this;
    this.#installed = true;
    this.clock.advance(START - this.clock.now());
    this.webhook.up = true;
    this.witness.begin();
    return this;
  }

  connect() {
    return new Client(this.install());
  }

  /** `policy` over the goal and the injector that fit this simulation's webhook. */
  policy(policy: Partial<PolicyInput> = {}) {
    const goal =
      this.webhook.injector === "kubearmor"
        ? { until: { confined: true }, injector: { kubearmor: { webhook: WEBHOOK } }, excludeNamespaces: ["kubearmor"] }
        : { until: { container: SIDECAR.name }, injector: { optOut: OPT_OUT } };
    return restartPolicy.parse({ ...goal, ...policy });
  }

  /** Starts the real engine; time passes only in `clock.until`. A killed run resolves with nothing. */
  start(policy?: Partial<PolicyInput>, { name = "default", client = this.connect(), ...rest }: RunOptions = {}) {
    const run = executeRun({
      cluster: client,
      clock: client.clock,
      http: this.http,
      name,
      policy: this.policy(policy),
      injectorFor,
      ...rest,
    });
    return Promise.race([run, client.killed]) as Promise<Report>;
  }

  run(policy?: Partial<PolicyInput>, options?: RunOptions) {
    return this.clock.until(this.start(policy, options));
  }

  /** Rolls a security policy out. It has no trial, unless `settings` gives one. */
  rollOut(
    policy: any,
    settings: RolloutInput = {},
    { name = "policy", client = this.connect(), ...rest }: RunOptions = {},
  ) {
    const rollout = rolloutSettings.parse({ trial: "0s", ...settings });
    const openFeeds = this.agents.feeds.opener(client.clock);
    const run = { cluster: client, clock: client.clock, http: this.http, name, ...rest };
    const atOnce = buildReport({ state: "complete" }, [], new Map(), {});
    const report = runRollout(run, { policies: [policy], rollout, openFeeds }).then((ran) => ran ?? atOnce);
    return this.clock.until(Promise.race([report, client.killed])) as Promise<Report>;
  }

  plan(policy?: Partial<PolicyInput>, name = "default") {
    const cluster = this.connect();
    return this.clock.until(
      forecast({ cluster, clock: cluster.clock, http: this.http, name, policy: this.policy(policy), injectorFor }),
    );
  }

  /** What the command line does: acts on the one recorded run, from a process of its own. */
  async operate<T>(act: (cluster: Client, run: FoundRun & StoredRun<any>) => Promise<T>) {
    const cluster = this.connect();
    const [found] = await findRuns(cluster);
    return act(cluster, found && { ...found, ...found.open<any>(found.kind ? COMMON_FORMAT : RESTART_FORMAT) });
  }

  /** What `status` shows of the one recorded run. */
  status() {
    return this.operate((cluster, run) => statusOrRecord({ cluster, clock: cluster.clock, injectorFor }, run));
  }

  #addKubeArmor(receipts: boolean) {
    const podMetadata = {
      annotations: { ...NEVER_BLOCKED, ...(receipts && { [RECEIPT_ANNOTATION]: "" }) },
    };
    this.addObject(workloadObject({ ...AGENT, kind: "DaemonSet", podMetadata }));
    this.addObject({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "MutatingWebhookConfiguration",
      metadata: { name: WEBHOOK },
      webhooks: [
        { name: "annotation.kubearmor.com", failurePolicy: "Ignore", rules: [{ resources: ["pods", "pods/binding"] }] },
      ],
    });
  }

  #addNeed(workload: string, { program, only = () => true, ...effect }: NonNullable<WorkloadSpec["needs"]>) {
    const affects = (pod: any) => workloadOf(pod) === workload && this.agents.blocks(pod, program) && only(pod);
    this.ailments.add({ ...effect, cause: "change", affects });
  }

  #addAttempts(workload: string, { program, afterMs, only = () => true }: NonNullable<WorkloadSpec["tries"]>) {
    const attempt = (pod: any) => workloadOf(pod) === workload && only(pod) && this.agents.attempt(pod, program);
    this.store.listen(
      "Pod",
      (pod, before) => isLive(pod) && isRunning(pod) && !isRunning(before ?? {}) && attempt(pod),
    );
    if (afterMs === undefined) return;
    const blocked = new Set<string>();
    this.agents.listen(() => {
      for (const pod of this.pods(workload).filter((each) => this.agents.blocks(each, program))) {
        if (blocked.has(pod.metadata.uid)) continue;
        blocked.add(pod.metadata.uid);
        this.clock.after(afterMs, () => isLive(this.store.get("Pod", pod.metadata)) && attempt(pod));
      }
    });
  }

  #addHabit(workload: string, { program, everyMs }: NonNullable<WorkloadSpec["runs"]>) {
    const run = () => {
      for (const pod of this.pods(workload).filter(isRunning)) this.agents.attempt(pod, program);
      this.clock.after(everyMs, run);
    };
    this.clock.after(START + everyMs - this.clock.now(), run);
  }

  #replicasOf(key: string): number | undefined {
    const workload = this.#workloads.get(key);
    if (!workload) return undefined;
    const { kind = "Deployment" } = workload;
    return kind === "DaemonSet" ? this.#nodes : (this.get(kind, key)?.spec.replicas ?? 0);
  }

  #listenMsOf(pod: any): number {
    const { fate } = this.#workloads.get(workloadOf(pod)) ?? {};
    return (typeof fate === "object" && fate.listenMs) || 0;
  }

  #fateOf(pod: any): Fate {
    const { fate, injected } = this.#workloads.get(workloadOf(pod)) ?? {};
    const of = (rule: WorkloadSpec["fate"]) => (typeof rule === "function" ? rule(pod) : rule);
    const held = this.#unschedulable.has(workloadOf(pod)) && { unschedulable: true };
    return { ...of(fate), ...(isInjected(pod) && of(injected)), ...this.behave(pod), ...held };
  }
}
