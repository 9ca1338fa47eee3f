// KubeArmor's agent, as far as a kubelet, a kernel and the sidecar can tell, with the faults that a real node showed.
import { AgentProfiles, type AgentFiles } from "./agent-profiles.ts";
import type { Api } from "./api.ts";
import { isKubeArmors, type ContainerProcess } from "./kernel.ts";
import type { Behaviour } from "./behaviour.ts";
import type { SimulatedNode } from "./nodes.ts";
import { profilesKnownFor } from "./pods.ts";

/** A real agent took up to 20 s. A check that looks only once, at the start, must not see the loss. */
const UNLOAD_MS = 300;

/** What the agent's container is like. */
export interface AgentProcess {
  /** It runs the real `aa-disable` after each update of a profile. */
  unloadsProfiles: boolean;
  /** An agent without /etc/apparmor.d writes no text, and each policy holds as soon as it is stored. */
  files?: AgentFiles;
  api: Api;
}

export class SimulatedAgent {
  /** Lines that it adds to each profile with rules, as another version of it might. */
  moreTemplate: string[] = [];
  readonly #node: SimulatedNode;
  /** Those of its node, by UID. */
  readonly #pods = new Map<string, any>();
  readonly #followers = new Set<() => void>();
  /** The pods whose containers it has overlooked, by UID. */
  readonly #missed = new Set<string>();
  #process?: AgentProcess;
  #profiles?: AgentProfiles;
  #ended: Promise<unknown> = Promise.resolve();
  #broken = false;

  constructor(node: SimulatedNode) {
    this.#node = node;
  }

  get isUp(): boolean {
    return this.#process !== undefined && !this.#broken;
  }

  /** Resolves when it has written every profile that it was going to. */
  get idle(): Promise<unknown> {
    return this.#profiles?.idle ?? this.#ended;
  }

  /** What it last wrote for a profile. */
  textOf = (name: string) => this.#profiles?.textOf(name);

  pods = (): any[] => [...this.#pods.values()];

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

  podArrived(pod: any): void {
    this.#pods.set(pod.metadata.uid, pod);
    this.#register(pod);
  }

  podLeft(pod: any): void {
    this.#pods.delete(pod.metadata.uid);
  }

  containersStarted(pod: any, { missedByAgent, losesProfile }: Behaviour): void {
    if (missedByAgent) this.#missed.add(pod.metadata.uid);
    else this.#serve(pod);
    if (losesProfile) this.#unload(this.#node.kernel.processes(pod));
  }

  /** The pod's labels or annotations have changed. */
  podUpdated(pod: any): void {
    this.#pods.set(pod.metadata.uid, pod);
    if (this.#missed.delete(pod.metadata.uid)) this.#serve(pod);
    else this.#profiles?.update(pod);
  }

  #changed(): void {
    this.#profiles?.end({ cleanly: !this.#broken });
    this.#ended = this.idle;
    const { files, api } = this.#process ?? {};
    const writes = this.#loadsProfiles() && files;
    this.#profiles = writes ? new AgentProfiles(this.#node, api!, files, this.#ended) : undefined;
    // A stop resets the rules, and a start goes through every pod of the node.
    for (const process of this.#node.kernel.processes()) process.hasRules = false;
    this.#missed.clear();
    for (const pod of this.pods()) this.#register(pod);
    for (const pod of this.pods()) this.#serve(pod);
    for (const follower of this.#followers) follower();
  }

  #loadsProfiles(): boolean {
    return this.isUp && this.#node.enforcer === "apparmor" && this.#node.kernel.options.tunables;
  }

  #register(pod: any): void {
    if (this.#profiles) this.#profiles.register(pod);
    else if (this.#loadsProfiles()) for (const name of profilesKnownFor(pod)) this.#node.kernel.load(name);
  }

  #serve(pod: any): void {
    if (!this.isUp) return;
    this.#profiles?.update(pod);
    const { enforcer, kernel } = this.#node;
    const processes = kernel.processes(pod);
    const enforced = { bpf: processes, apparmor: processes.filter(isKubeArmors), none: [] }[enforcer];
    for (const process of enforced) process.hasRules = true;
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
