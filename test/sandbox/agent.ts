// KubeArmor's agent, as far as a kubelet, a kernel and the sidecar can tell, with the faults that a real node showed.
import { isKubeArmors, type ContainerProcess } from "./kernel.ts";
import type { Behaviour } from "./kubelets.ts";
import type { SimulatedNode } from "./nodes.ts";
import { APPARMOR, kubeArmorProfiles, localhostProfile, workloadOf } from "./pods.ts";

/** A real agent took up to 20 s. A check that looks only once, at the start, must not see the loss. */
const UNLOAD_MS = 300;

/** What the agent's container is like. */
export interface AgentProcess {
  /** It runs the real `aa-disable` after each update of a profile. */
  unloadsProfiles: boolean;
}

export class SimulatedAgent {
  readonly #node: SimulatedNode;
  readonly #followers = new Set<() => void>();
  /** The pods whose containers it has overlooked, by UID. */
  readonly #missed = new Set<string>();
  #process?: AgentProcess;
  #broken = false;

  constructor(node: SimulatedNode) {
    this.#node = node;
  }

  get isUp(): boolean {
    return this.#process !== undefined && !this.#broken;
  }

  /** It crashes, and so does each successor, until `start`. */
  stop(): void {
    this.#broken = true;
    this.#changed();
  }

  start(): void {
    this.#broken = false;
    this.#changed();
  }

  /** Its container runs until the signal. */
  run(process: AgentProcess, signal: AbortSignal): void {
    signal.throwIfAborted();
    this.#process = process;
    signal.addEventListener("abort", () => {
      if (this.#process === process) this.#process = undefined;
      this.#changed();
    });
    this.#changed();
  }

  /** Calls back now, and whenever it may have come up or gone down. */
  follow(signal: AbortSignal, follower: () => void): void {
    if (signal.aborted) return;
    this.#followers.add(follower);
    signal.addEventListener("abort", () => this.#followers.delete(follower));
    follower();
  }

  /** Loads what it can of the pod's profiles, and gives the name of one that the kernel still lacks. */
  missingProfile(pod: any): string | undefined {
    const { kernel, enforcer } = this.#node;
    if (this.isUp && enforcer === "apparmor" && kernel.options.tunables) {
      for (const container of pod.spec.containers) {
        const profile = localhostProfile(pod, container);
        if (profile && profile === profileKnownFor(pod, container.name)) kernel.load(profile);
      }
    }
    return kubeArmorProfiles(pod).find((profile) => !kernel.hasProfile(profile));
  }

  containersStarted(pod: any, { missedByAgent, losesProfile }: Behaviour): void {
    if (missedByAgent) this.#missed.add(pod.metadata.uid);
    else this.#applyRules(this.#node.kernel.processes(pod));
    if (losesProfile) this.#unload(this.#node.kernel.processes(pod));
  }

  /** The pod's labels or annotations have changed. */
  podUpdated(pod: any): void {
    if (this.#missed.delete(pod.metadata.uid)) this.#applyRules(this.#node.kernel.processes(pod));
  }

  #changed(): void {
    const processes = this.#node.kernel.processes();
    // A clean stop resets the rules, and a start goes through every pod of the node.
    for (const process of processes) process.hasRules = false;
    this.#missed.clear();
    this.#applyRules(processes);
    for (const follower of this.#followers) follower();
  }

  #applyRules(processes: ContainerProcess[]): void {
    if (!this.isUp) return;
    const { enforcer, kernel } = this.#node;
    const enforced = { bpf: processes, apparmor: processes.filter(isKubeArmors), none: [] }[enforcer];
    for (const process of enforced) kernel.giveRules(process);
    if (enforcer === "apparmor" && this.#process!.unloadsProfiles) this.#unload(processes);
  }

  #unload(processes: ContainerProcess[]): void {
    for (const process of processes.filter(isKubeArmors)) {
      setTimeout(() => {
        process.hasRules = false;
        this.#node.kernel.unconfine(process);
      }, UNLOAD_MS).unref();
    }
  }
}

/** The agent reads annotations and never fields. Without one it loads a profile named by its own formula. */
function profileKnownFor(pod: any, container: string): string | undefined {
  const annotation = pod.metadata.annotations?.[APPARMOR + container];
  if (annotation) return annotation.split("/")[1];
  const { kind, name } = workloadOf(pod);
  return kind === "Pod" ? undefined : `kubearmor-${pod.metadata.namespace}-${name}-${container}`;
}
