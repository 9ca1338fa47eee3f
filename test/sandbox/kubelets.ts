import { setTimeout as sleep } from "node:timers/promises";
import type { RunningProcess } from "../support/processes.ts";
import { ignoring, podPath } from "./api.ts";
import { runContainers, type ContainerRunner } from "./containers.ts";
import type { ControlPlane } from "./control-plane.ts";
import type { Mirrors } from "./mirror.ts";
import type { Nodes, SimulatedNode } from "./nodes.ts";
import { podStatus, timestamp, type ContainerState, type PodState } from "./pod-status.ts";
import { controllerOf, isAgent, isFinished, isReady, kubeArmorProfiles } from "./pods.ts";

/** How a pod's containers behave. With nothing set, it is Ready at once and stops at once. `Infinity` means never. */
export interface Behaviour {
  /** How long its containers cannot be created: CreateContainerError, for a profile that is not loaded. */
  createErrorMs?: number;
  /** From then until it is Ready. */
  startMs?: number;
  /** Runs, but its readiness probe never passes. */
  neverReady?: boolean;
  /** Crashes this long after it turns Ready; with 0, it never turns Ready. */
  crashAfterMs?: number;
  /** How often it crashes before it stays up. @default Infinity: it stays in CrashLoopBackOff. */
  crashes?: number;
  /** Exits for good after running this long. @default 0 for a Job's pod, else never */
  exitAfterMs?: number;
  exitCode?: number;
  /** From its deletion until it is gone. */
  stopMs?: number;
}

export type ChooseBehaviour = (pod: any) => Behaviour | undefined | false;

interface RunningPod {
  pod: any;
  node: SimulatedNode;
  behaviour: Behaviour;
  state: PodState;
  life: AbortController;
  /** Status writes are made in order. */
  writes: Promise<unknown>;
  processes: Set<RunningProcess>;
  stopping?: boolean;
}

const BACK_OFF_MS = 500;
const RETRY_MS = 200;
const BUDGET_CHECK_MS = 25;
const PROFILE_NOT_FOUND = "failed to create containerd container: apparmor profile not found";

/** The simulated kubelets of all nodes. They write the status of pods, and finish their deletion. */
export class Kubelets {
  /** The first that takes a container runs it. */
  readonly runners: ContainerRunner[] = [];
  readonly #controlPlane: ControlPlane;
  readonly #mirrors: Mirrors;
  readonly #nodes: Nodes;
  readonly #running = new Map<string, RunningPod>();
  readonly #agents = new Set<RunningPod>();
  readonly #choosers = new Set<ChooseBehaviour>();
  #admitted = 0;
  #stopped = false;

  constructor(controlPlane: ControlPlane, mirrors: Mirrors, nodes: Nodes) {
    this.#controlPlane = controlPlane;
    this.#mirrors = mirrors;
    this.#nodes = nodes;
    mirrors.pods.subscribe((pod, deleted) => this.#sync(pod, deleted));
  }

  /** Chooses for pods that start from now on; the latest chooser that answers wins. Returns its undoing. */
  behave(choose: ChooseBehaviour): () => void {
    this.#choosers.add(choose);
    return () => void this.#choosers.delete(choose);
  }

  /** Gives a running pod another behaviour, from its start. One that only sets `stopMs` disturbs nothing. */
  change(pod: any, behaviour: Behaviour): void {
    const running = this.#running.get(pod.metadata.uid);
    if (!running) throw new Error(`No kubelet is running ${pod.metadata.name}`);
    running.behaviour = behaviour;
    if (running.stopping) this.#begin(running, this.#terminate);
    else if (Object.keys(behaviour).join() !== "stopMs") this.#begin(running, this.#live);
  }

  stop(): void {
    this.#stopped = true;
    for (const { life, processes } of this.#running.values()) {
      life.abort();
      for (const running of processes) void running.kill();
    }
  }

  #sync(pod: any, deleted: boolean): void {
    const known = this.#running.get(pod.metadata.uid);
    if (deleted) {
      known?.life.abort();
      this.#running.delete(pod.metadata.uid);
      return void this.#agents.delete(known!);
    }
    const node = this.#nodes.get(pod.spec.nodeName);
    if (!node || node.lost) return;
    const running = Object.assign(known ?? this.#admit(pod, node), { pod });
    if (pod.metadata.deletionTimestamp && !running.stopping) {
      running.stopping = true;
      this.#begin(running, this.#terminate);
    } else if (!known && !isFinished(pod)) {
      this.#begin(running, this.#live);
    }
  }

  #admit(pod: any, node: SimulatedNode): RunningPod {
    const number = this.#admitted++ % 65_000;
    const choices = [...this.#choosers].reverse().values();
    const running: RunningPod = {
      pod,
      node,
      behaviour: choices.map((choose) => choose(pod)).find(Boolean) || {},
      state: {
        containers: { is: "waiting", reason: "ContainerCreating" },
        restarts: 0,
        // Endpoints may not be loopback addresses. These are reserved for benchmarks, and never dialled.
        address: `198.18.${number >> 8}.${number & 255}`,
        nodeAddress: node.address,
        startTime: timestamp(),
      },
      life: new AbortController(),
      writes: Promise.resolve(),
      processes: new Set(),
    };
    this.#running.set(pod.metadata.uid, running);
    if (isAgent(pod)) this.#agents.add(running);
    return running;
  }

  /** Ends what the pod was doing, and starts `phase`. */
  #begin(running: RunningPod, phase: (running: RunningPod, signal: AbortSignal) => Promise<void>): void {
    running.life.abort();
    const { signal } = (running.life = new AbortController());
    phase.call(this, running, signal).catch((error) => {
      if (!signal.aborted) throw error;
    });
  }

  async #live(running: RunningPod, signal: AbortSignal): Promise<void> {
    const { pod, behaviour } = running;
    const { crashAfterMs = Infinity, crashes = Infinity, exitCode = 0 } = behaviour;
    const { exitAfterMs = controllerOf(pod)?.kind === "Job" ? 0 : Infinity } = behaviour;
    await this.#create(running, signal);
    for (let crashed = 0; ; crashed++) {
      const lifetime = crashed < crashes ? crashAfterMs : Infinity;
      if (lifetime > 0) await this.#start(running, signal);
      await pause(Math.min(lifetime, exitAfterMs), signal);
      if (exitAfterMs < lifetime) return this.#report(running, { is: "exited", code: exitCode });
      running.state.restarts++;
      await this.#report(running, { is: "crashed" });
      await pause(crashes === Infinity ? Infinity : BACK_OFF_MS, signal);
    }
  }

  async #create(running: RunningPod, signal: AbortSignal): Promise<void> {
    const wait = (reason: string, message?: string) => this.#report(running, { is: "waiting", reason, message });
    const waitOut = async (blocked: () => boolean, reason: string, message?: string) => {
      if (blocked()) await wait(reason, message);
      while (blocked()) await pause(RETRY_MS, signal);
    };
    const profileError = `${PROFILE_NOT_FOUND} ${kubeArmorProfiles(running.pod)[0] ?? ""}`.trim();
    await waitOut(() => this.#volumeIsElsewhere(running), "ContainerCreating");
    await waitOut(() => !this.#loadProfiles(running), "CreateContainerError", profileError);
    if (running.behaviour.createErrorMs) await wait("CreateContainerError", profileError);
    await pause(running.behaviour.createErrorMs ?? 0, signal);
  }

  async #start(running: RunningPod, signal: AbortSignal): Promise<void> {
    const { startMs = 0, neverReady = false } = running.behaviour;
    const crash = (message: string) => {
      if (signal.aborted) return;
      this.#begin(running, async (_, backingOff) => {
        running.state.restarts++;
        await this.#report(running, { is: "crashed", message });
        await pause(BACK_OFF_MS * 2 ** Math.min(running.state.restarts, 5), backingOff);
        await this.#live(running, backingOff);
      });
    };
    const real = runContainers(this.runners, this.#controlPlane, { ...running, signal, crash });
    if (startMs > 0 || real) void this.#report(running, { is: "running", ready: false });
    await Promise.all([pause(startMs, signal), real?.catch((error) => crash(String(error)))]);
    signal.throwIfAborted();
    await this.#report(running, { is: "running", ready: !neverReady });
  }

  async #terminate(running: RunningPod, signal: AbortSignal): Promise<void> {
    await pause(running.behaviour.stopMs ?? 0, signal);
    await Promise.all(running.processes.values().map(({ exited }) => exited));
    if (controllerOf(running.pod)?.kind === "StatefulSet") await this.#letBudgetsNotice(running.pod, signal);
    const options = { gracePeriodSeconds: 0, preconditions: { uid: running.pod.metadata.uid } };
    await this.#persist(running, () => this.#controlPlane.api.delete(podPath(running.pod), options));
  }

  /**
   * A budget lists an evicted pod by name. If a successor takes the name before the disruption controller has seen the
   * old pod terminate, the budget stays charged for two minutes. Real pods stop too slowly to lose that race.
   */
  async #letBudgetsNotice({ metadata: { namespace, name } }: any, signal: AbortSignal): Promise<void> {
    if (this.#mirrors.budgets.all(namespace).length === 0) return;
    const path = `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets`;
    const isCharged = (budgets: any[]) => budgets.some(({ status }) => status.disruptedPods?.[name]);
    while (await this.#controlPlane.api.list(path).then(isCharged, () => true)) await pause(BUDGET_CHECK_MS, signal);
  }

  /** Where there is an agent, a profile is loaded only if that agent is up and enforces with AppArmor. */
  #loadProfiles({ pod, node }: RunningPod): boolean {
    const missing = kubeArmorProfiles(pod).filter((profile) => !node.profiles.has(profile));
    if (missing.length === 0) return true;
    const agents = [...this.#agents].filter((agent) => agent.node === node);
    if (agents.length === 0) return true;
    if (node.enforcer !== "apparmor" || !agents.some((agent) => isReady(agent.pod))) return false;
    for (const profile of missing) node.profiles.add(profile);
    return true;
  }

  /** A ReadWriteOnce volume is attached to one node at a time. */
  #volumeIsElsewhere({ pod, node }: RunningPod): boolean {
    const isExclusive = (name: string) =>
      this.#mirrors.claims
        .all(pod.metadata.namespace)
        .some(({ metadata, spec }) => metadata.name === name && spec.accessModes.join() === "ReadWriteOnce");
    const claims = claimsOf(pod).filter(isExclusive);
    const holds = (other: RunningPod) =>
      other.node !== node &&
      other.state.containers.is !== "waiting" &&
      other.state.containers.is !== "exited" &&
      other.pod.metadata.namespace === pod.metadata.namespace &&
      claimsOf(other.pod).some((claim) => claims.includes(claim));
    return claims.length > 0 && this.#running.values().some(holds);
  }

  async #report(running: RunningPod, containers: ContainerState): Promise<void> {
    running.state.containers = containers;
    const patch = { metadata: { uid: running.pod.metadata.uid }, status: podStatus(running.pod, running.state) };
    const write = () => this.#controlPlane.api.patch(`${podPath(running.pod)}/status`, patch, "strategic");
    await (running.writes = running.writes.then(() => this.#persist(running, write)));
  }

  /** Repeats a write until it lands, for as long as the pod exists and its node is up. */
  async #persist({ pod, node }: RunningPod, write: () => Promise<unknown>): Promise<void> {
    while (!this.#stopped && !node.lost && this.#mirrors.pods.byUid(pod.metadata.uid)) {
      try {
        return void (await write().catch(ignoring(404)));
      } catch {
        await sleep(RETRY_MS);
      }
    }
  }
}

const claimsOf = (pod: any): string[] =>
  (pod.spec.volumes ?? []).flatMap((volume: any) => volume.persistentVolumeClaim?.claimName ?? []);

async function pause(ms: number, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  if (ms === Infinity) await new Promise(() => {});
  if (ms > 0) await sleep(ms, undefined, { signal });
}
