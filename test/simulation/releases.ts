import { forecastUpgrade } from "../../sdk/kubearmor/upgrade/forecast.ts";
import type { Prover } from "../../sdk/kubearmor/upgrade/proof.ts";
import type { UpgradeRequest } from "../../sdk/kubearmor/upgrade/request.ts";
import { admit, runUpgrade } from "../../sdk/kubearmor/upgrade/run.ts";
import { agentRollout, type AgentRolloutInput, withRelease } from "../../sdk/model/agent-rollout.ts";
import { sleep } from "../../sdk/model/clock.ts";
import { PREFLIGHT_LABEL } from "../../sdk/model/names.ts";
import type { Report } from "../../sdk/model/report.ts";
import { AGENT, isAgent } from "./agents.ts";
import type { Symptom } from "./ailments.ts";
import type { RunOptions, Simulation } from "./index.ts";
import type { Fate } from "./kubelet.ts";
import { ON_DELETE } from "./objects.ts";
import { mergePatch } from "./patch.ts";
import { isLive, isServing } from "./pods.ts";

/** What one version of the agent does, on the nodes that it is `on`; without that, on all. */
export interface Defect {
  on?: (node: string) => boolean;
  /** To the agent itself, or to the `applications` under it, this long after the agent is Ready. */
  symptom?: Symptom;
  afterMs?: number;
  applications?: (pod: any) => boolean;
  /** Its image cannot be pulled. */
  missing?: boolean;
  /** It is Ready, and applies no new policy. */
  deniesNothing?: boolean;
}

export interface Upgrade extends Partial<Pick<UpgradeRequest, "maxUnavailable" | "readyTimeout" | "verify">> {
  rollout?: AgentRolloutInput;
  /** Merged into the agent's container, and into its template. */
  container?: object;
  template?: object;
}

const imageOf = (version: string) => `agent:${version}`;
export const versionOf = (podOrTemplate: any): string => podOrTemplate.spec.containers[0].image.split(":")[1];

/** Versions of the agent, and the program that moves from one to the next. The pools begin with version 1. */
export class Releases {
  /** From an agent's binding until it enforces, once its image is there. */
  startMs = 2000;
  pullMs = 1000;
  proofMs = 8000;
  /** Each proof that was made, and under which version. */
  readonly proofs: { node: string; version: string; passed: boolean }[] = [];
  /** The nodes on which a version with a defect has run, or tried to. */
  readonly harmed = new Set<string>();
  #sim: Simulation;
  #defects = new Map<string, Defect[]>();
  #images = new Set<string>();
  /** By pool: its template without a version, and the one that Pulumi last wrote. */
  #pools = new Map<string, { base: any; written?: string }>();

  /** `pools` has each one's node selector. Without it there is one pool of all nodes. */
  constructor(sim: Simulation, first: Upgrade & { pools?: Record<string, Record<string, string>> } = {}) {
    this.#sim = sim;
    const { store } = sim;
    const original = mergePatch(store.get("DaemonSet", AGENT), { spec: ON_DELETE });
    store.erase(original);
    for (const [name, nodeSelector] of Object.entries(first.pools ?? { [AGENT.name]: undefined })) {
      this.#pools.set(name, { base: mergePatch(original.spec.template, { spec: { nodeSelector } }) });
      const template = this.#templateOf(name, "1", first);
      store.create({ ...original, metadata: { ...original.metadata, name }, spec: { ...original.spec, template } });
    }
    const { behave } = sim;
    sim.behave = (pod) => this.#fateOf(pod) ?? behave(pod);
    store.listen("Pod", (pod, before) => {
      if (!isAgent(pod ?? before)) return;
      if (pod?.spec.nodeName && this.#defectsOn(pod.spec.nodeName, versionOf(pod)).length > 0)
        this.harmed.add(pod.spec.nodeName);
      const isOfApplications = this.#defects.get(versionOf(pod ?? before))?.some(({ applications }) => applications);
      if (isOfApplications && isServing(pod) !== isServing(before)) sim.clock.after(0, () => sim.ailments.review());
    });
  }

  /** Gives a version a defect. */
  spoil(version: string, defect: Defect) {
    this.#defects.set(version, [...(this.#defects.get(version) ?? []), defect]);
    const { symptom, afterMs, applications } = defect;
    const isUnder = (agent: any) => agent && this.#defectsOn(agent.spec.nodeName, versionOf(agent)).includes(defect);
    const affects = (pod: any) => {
      if (!applications) return isAgent(pod) && isUnder(pod);
      const agent = this.agentOn(pod.spec.nodeName);
      return (
        !isAgent(pod) &&
        !pod.metadata.labels?.[PREFLIGHT_LABEL] &&
        isServing(agent) &&
        isUnder(agent) &&
        applications(pod)
      );
    };
    if (symptom) this.#sim.ailments.add({ cause: "change", symptom, afterMs, affects });
    return this;
  }

  mend(version: string) {
    this.#defects.delete(version);
    this.#sim.ailments.review();
  }

  agentOn(node: string) {
    return this.#sim.store.podsOn(node).find((pod) => isAgent(pod) && isLive(pod));
  }

  /** The nodes whose agent has this version. */
  nodesWith(version: string): string[] {
    const agents = this.#sim.store.all("Pod").filter((pod) => isAgent(pod) && isLive(pod) && pod.spec.nodeName);
    return agents
      .filter((pod) => versionOf(pod) === version)
      .map(({ spec }) => spec.nodeName)
      .sort();
  }

  /** The version that a new node of each pool would get. */
  templates(): string[] {
    return [...this.#pools.keys()].map((name) =>
      versionOf(this.#sim.store.get("DaemonSet", { ...AGENT, name }).spec.template),
    );
  }

  request(version: string, upgrade: Upgrade = {}): UpgradeRequest {
    const { rollout = {}, container, template, ...rest } = upgrade;
    const pools = [...this.#pools.keys()].map((name) => ({ name, template: this.#templateOf(name, version, upgrade) }));
    const { namespace } = AGENT;
    return { name: "agents", namespace, pools, rollout: agentRollout.parse(rollout), readyTimeout: "5m", ...rest };
  }

  preview(version: string, upgrade?: Upgrade) {
    const cluster = this.#sim.connect();
    return this.#sim.clock.until(forecastUpgrade(cluster, this.request(version, upgrade)));
  }

  /** As `pulumi up` does it: without `refresh`, a template is written only if the program's has changed. */
  up(version: string, upgrade?: Upgrade, options: RunOptions & { refresh?: boolean } = {}) {
    const sim = this.#sim;
    const { client = sim.connect(), refresh, ...rest } = options;
    const request = this.request(version, upgrade);
    const run = { cluster: client, clock: client.clock, http: sim.http, name: request.name, ...rest };
    const update = async () => {
      await admit(run, request);
      for (const { name, template } of request.pools) {
        const pool = this.#pools.get(name)!;
        if (refresh || pool.written !== JSON.stringify(template)) this.#write(name, { template });
        pool.written = JSON.stringify(template);
      }
      return runUpgrade(run, request, this.#prover);
    };
    return sim.clock.until(Promise.race([update(), client.killed])) as Promise<Report>;
  }

  /** Leaves the change to the DaemonSet's own rolling update. */
  roll(version: string, maxUnavailable: number | string) {
    this.#sim.install();
    const updateStrategy = { type: "RollingUpdate", rollingUpdate: { maxSurge: 0, maxUnavailable } };
    for (const { name, template } of this.request(version).pools) this.#write(name, { template, updateStrategy });
  }

  #write(name: string, spec: object) {
    const pool = this.#sim.store.get("DaemonSet", { ...AGENT, name });
    this.#sim.store.update({ ...pool, spec: { ...pool.spec, ...spec } });
  }

  #templateOf(pool: string, version: string, { container, template = {} }: Upgrade) {
    const containers = [{ name: "kubearmor", image: imageOf(version), ...container }];
    return withRelease(mergePatch(mergePatch(this.#pools.get(pool)!.base, { spec: { containers } }), template));
  }

  #defectsOn(node: string, version: string) {
    return (this.#defects.get(version) ?? []).filter(({ on = () => true }) => on(node));
  }

  #fateOf(pod: any): Fate | undefined {
    const isPull = pod.metadata.labels?.[PREFLIGHT_LABEL] === "pull";
    if (!isPull && !isAgent(pod)) return undefined;
    const [{ nodeName }, version] = [pod.spec, versionOf(pod)];
    if (this.#defectsOn(nodeName, version).some(({ missing }) => missing)) return { error: "ImagePullBackOff" };
    const pullMs = this.#images.has(`${nodeName} ${version}`) ? 0 : this.pullMs;
    this.#images.add(`${nodeName} ${version}`);
    return { startMs: pullMs + (isPull ? 0 : this.startMs) };
  }

  /** The simulation runs no programs, so a proof only takes its time and asks the node's agent. */
  #prover: Prover =
    ({ clock }) =>
    async (node) => {
      await sleep(clock, this.proofMs);
      const agent = this.agentOn(node);
      const version = agent && versionOf(agent);
      const isDeaf =
        this.#sim.agents.isStalled(node) || this.#defectsOn(node, version).some(({ deniesNothing }) => deniesNothing);
      const passed = isServing(agent) && !isDeaf;
      this.proofs.push({ node, version, passed });
      return passed
        ? { outcome: "passed", detail: "It was denied." }
        : { outcome: "failed", detail: "It was not denied." };
    };
}
