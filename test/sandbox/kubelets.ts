import { setTimeout as sleep } from "node:timers/promises";
import type { RunningProcess } from "../support/processes.ts";
import { pause } from "../support/wait.ts";
import { ignoring, podPath } from "./api.ts";
import type { Behaviour, ChooseBehaviour } from "./behaviour.ts";
import { runContainers, type ContainerHealth, type ContainerRunner } from "./containers.ts";
import type { ControlPlane } from "./control-plane.ts";
import { fitsAffinity, lacksAppArmor, NO_APPARMOR, NODE_AFFINITY, type Refusal } from "./kubelet-admission.ts";
import type { Mirrors } from "./mirror.ts";
import { PodVolumes } from "./mounts.ts";
import type { Nodes, SimulatedNode } from "./nodes.ts";
import { podStatus, timestamp, type ContainerState, type PodState } from "./pod-status.ts";
import { controllerOf, isFinished, kubeArmorProfiles } from "./pods.ts";
import { isVerifyPod } from "./verify-container.ts";

interface RunningPod {
  pod: any;
  node: SimulatedNode;
  behaviour: Behaviour;
  state: PodState;
  volumes: PodVolumes;
  life: AbortController;
  /** Status writes are made in order. */
  writes: Promise<unknown>;
  processes: Set<RunningProcess>;
  stopping?: boolean;
}

const BACK_OFF_MS = 500;
const RETRY_MS = 200;
/** A controller replaces a refused pod at once. This keeps that loop from taking the processor. */
const REFUSAL_MS = 500;
/** A real kubelet sets up a pod before it looks for a profile. Here that ends as soon as a real sidecar has loaded it. */
const SET_UP_MS = 3000;
const CHECK_MS = 25;
const PROFILE_NOT_FOUND = "failed to create containerd container: apparmor profile not found";

/** The simulated kubelets of all nodes. They write the status of pods, and finish their deletion. */
export class Kubelets {
  /** Each is offered every container. */
  readonly runners: ContainerRunner[] = [];
  readonly initRunners: ContainerRunner[] = [];
  readonly #controlPlane: ControlPlane;
  readonly #mirrors: Mirrors;
  readonly #nodes: Nodes;
  readonly #running = new Map<string, RunningPod>();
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
    for (const { life, processes, volumes } of this.#running.values()) {
      life.abort();
      volumes.release();
      for (const running of processes) void running.kill();
    }
  }

  #sync(pod: any, deleted: boolean): void {
    const known = this.#running.get(pod.metadata.uid);
    if (deleted) return known && this.#forget(known);
    const node = this.#nodes.get(pod.spec.nodeName);
    if (!node || node.lost) return;
    if (!known) node.agent.podArrived(pod);
    else if (tagsOf(known.pod) !== tagsOf(pod)) node.agent.podUpdated(pod);
    const running = Object.assign(known ?? this.#add(pod, node), { pod });
    if (pod.metadata.deletionTimestamp && !running.stopping) {
      running.stopping = true;
      this.#begin(running, this.#terminate);
    } else if (!known && !isFinished(pod)) {
      this.#begin(running, this.#admit);
    }
  }

  #forget({ pod, node, life, volumes }: RunningPod): void {
    life.abort();
    volumes.release();
    node.kernel.stop(pod);
    node.agent.podLeft(pod);
    this.#running.delete(pod.metadata.uid);
  }

  #add(pod: any, node: SimulatedNode): RunningPod {
    const number = this.#admitted++ % 65_000;
    const choices = [...this.#choosers].reverse().values();
    const running: RunningPod = {
      pod,
      node,
      behaviour: choices.map((choose) => choose(pod)).find(Boolean) || {},
      state: {
        containers: { is: "waiting", reason: "ContainerCreating" },
        ailing: new Map(),
        restarts: 0,
        // Endpoints may not be loopback addresses. These are reserved for benchmarks, and never dialled.
        address: `198.18.${number >> 8}.${number & 255}`,
        nodeAddress: node.address,
        startTime: timestamp(),
      },
      volumes: new PodVolumes(this.#controlPlane, pod, node),
      life: new AbortController(),
      writes: Promise.resolve(),
      processes: new Set(),
    };
    this.#running.set(pod.metadata.uid, running);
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

  async #admit(running: RunningPod, signal: AbortSignal): Promise<void> {
    const refusal = await this.#refusalOf(running);
    if (!refusal) return this.#live(running, signal);
    await pause(REFUSAL_MS, signal);
    await this.#writeStatus(running, { phase: "Failed", ...refusal, startTime: running.state.startTime });
  }

  async #refusalOf({ pod, node }: RunningPod): Promise<Refusal | undefined> {
    if (lacksAppArmor(pod, node)) return NO_APPARMOR;
    if (!pod.spec.nodeSelector && !pod.spec.affinity) return undefined;
    const seen = this.#mirrors.nodes.all().find(({ metadata }) => metadata.name === node.name);
    if (seen && fitsAffinity(pod, seen)) return undefined;
    // Our watch of the nodes may be behind the scheduler's.
    const fresh = await this.#controlPlane.api.get(`/api/v1/nodes/${node.name}`).catch(() => undefined);
    return fresh && !fitsAffinity(pod, fresh) ? NODE_AFFINITY : undefined;
  }

  async #live(running: RunningPod, signal: AbortSignal): Promise<void> {
    const { pod, node, behaviour } = running;
    const { crashAfterMs = Infinity, crashes = Infinity, exitCode = 0, needs = [] } = behaviour;
    const { exitAfterMs = controllerOf(pod)?.kind === "Job" && !isVerifyPod(pod) ? 0 : Infinity } = behaviour;
    await this.#create(running, signal);
    for (let crashed = 0; ; crashed++) {
      const isDenied = !needs.every((act) => node.kernel.attempt(pod, act));
      const lifetime = isDenied ? 0 : crashed < crashes ? crashAfterMs : Infinity;
      const attempt = new AbortController();
      signal.addEventListener("abort", () => attempt.abort());
      signal.throwIfAborted();
      if (lifetime > 0) await this.#start(running, attempt.signal);
      await pause(Math.min(lifetime, exitAfterMs), signal);
      attempt.abort();
      if (exitAfterMs < lifetime) return this.#report(running, { is: "exited", code: exitCode });
      running.state.restarts++;
      await this.#report(running, { is: "crashed" });
      await pause(crashes === Infinity && !isDenied ? Infinity : BACK_OFF_MS, signal);
    }
  }

  async #create(running: RunningPod, signal: AbortSignal): Promise<void> {
    const { pod, node, behaviour } = running;
    const wait = (reason: string, message?: string) => this.#report(running, { is: "waiting", reason, message });
    const waitOut = async (blocked: () => unknown, reason: string, message?: string) => {
      if (blocked()) await wait(reason, message);
      while (blocked()) await pause(RETRY_MS, signal);
    };
    const waitFor = async (ms: number, reason: string, message: string) => {
      if (ms > 0) await wait(reason, message);
      await pause(ms, signal);
    };
    const profileError = `${PROFILE_NOT_FOUND} ${kubeArmorProfiles(pod)[0] ?? ""}`.trim();
    const pullError = `Back-off pulling image "${pod.spec.containers[0].image}": ErrImagePull: not found`;
    await waitOut(() => this.#volumeIsElsewhere(running), "ContainerCreating");
    await waitFor(behaviour.imagePullMs ?? 0, "ImagePullBackOff", pullError);
    const lacksProfile = () => !kubeArmorProfiles(pod).every(node.kernel.hasProfile);
    const setUpAt = Date.now() + (node.sidecar ? SET_UP_MS : 0);
    while (lacksProfile() && Date.now() < setUpAt) await pause(CHECK_MS, signal);
    await waitOut(lacksProfile, "CreateContainerError", profileError);
    await waitFor(behaviour.createErrorMs ?? 0, "CreateContainerError", profileError);
  }

  async #start(running: RunningPod, signal: AbortSignal): Promise<void> {
    const { pod, node, behaviour, state } = running;
    const { startMs = 0, neverReady = false } = behaviour;
    const crash = (message: string) => {
      if (signal.aborted) return;
      this.#begin(running, async (_, backingOff) => {
        state.restarts++;
        await this.#report(running, { is: "crashed", message });
        await pause(BACK_OFF_MS * 2 ** Math.min(state.restarts, 5), backingOff);
        await this.#live(running, backingOff);
      });
    };
    const exit = (code: number, message?: string) => {
      if (!signal.aborted) this.#begin(running, () => this.#report(running, { is: "exited", code, message }));
    };
    const report = (container: string, health: ContainerHealth) => {
      if (signal.aborted || (state.ailing.get(container) ?? "ready") === health) return;
      if (health === "ready") state.ailing.delete(container);
      else state.ailing.set(container, health);
      if (state.containers.is === "running") void this.#report(running, state.containers);
    };
    state.ailing.clear();
    node.kernel.start(pod, state.restarts);
    for (const act of behaviour.tries ?? []) node.kernel.attempt(pod, act);
    node.agent.containersStarted(pod, behaviour);
    const real = runContainers(this, this.#controlPlane, { ...running, signal, crash, exit, report });
    if ((startMs > 0 || real) && !signal.aborted) void this.#report(running, { is: "running", ready: false });
    await Promise.all([pause(startMs, signal), real?.catch((error) => crash(String(error)))]);
    signal.throwIfAborted();
    await this.#report(running, { is: "running", ready: !neverReady });
  }

  async #terminate(running: RunningPod, signal: AbortSignal): Promise<void> {
    await pause(running.behaviour.stopMs ?? 0, signal);
    while (running.node.kernel.refusesSignals(running.pod)) await pause(RETRY_MS, signal);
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
    while (await this.#controlPlane.api.list(path).then(isCharged, () => true)) await pause(CHECK_MS, signal);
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
    if (containers.is !== "running") running.node.kernel.stop(running.pod);
    await this.#writeStatus(running, podStatus(running.pod, running.state));
  }

  async #writeStatus(running: RunningPod, status: object): Promise<void> {
    const patch = { metadata: { uid: running.pod.metadata.uid }, status };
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

const tagsOf = ({ metadata }: any): string => JSON.stringify([metadata.labels, metadata.annotations]);
