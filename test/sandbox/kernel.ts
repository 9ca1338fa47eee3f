// What a node's kernel knows of its containers, and the host's files that show it. It follows what a real node did.
import { createHash } from "node:crypto";
import { globSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { temporaryDirectory } from "../support/processes.ts";
import { KernelAudit } from "./kernel-audit.ts";
import { appArmorProfile, longRunning } from "./pods.ts";
import { decide, isAudited, ParserError, type Act, type Profile } from "./profile-text.ts";

const RUNTIME_DEFAULT = "cri-containerd.apparmor.d";
/** A heading of the file that the agent loads before it has met a container, and as it stops. */
const PLACEHOLDER = "== POLICY START ==";
export const BASE_RULES = "etc/apparmor.d/abstractions/base.d";

export interface KernelOptions {
  appArmor: boolean;
  /** Whether the host has /etc/apparmor.d/tunables, without which no profile loads. */
  tunables: boolean;
}

/** A container's main process. */
export interface ContainerProcess {
  pid: number;
  pod: any;
  container: string;
  containerId: string;
  /** Undefined when it is unconfined. */
  profile: string | undefined;
  /** Whether the agent has given it the rules of its policies. That decides only where no text of a profile does. */
  hasRules: boolean;
  /** Whether its profile was loaded with a rule that lets the runtime signal it. */
  takesSignals: boolean;
}

export const containerId = (pod: any, container: string, restarts: number): string =>
  createHash("sha256").update(`${pod.metadata.uid}/${container}/${restarts}`).digest("hex");

export class Kernel {
  readonly options: KernelOptions;
  readonly audit = new KernelAudit();
  /** One that a plain agent has loaded has no text. */
  readonly #profiles = new Map<string, Profile | undefined>();
  readonly #followers = new Set<() => void>();
  /** By the pod's UID. */
  readonly #processes = new Map<string, ContainerProcess[]>();
  #lastPid = 1000;
  #root?: string;
  /** /proc is written only where something mounts it, which spares the benchmarks. */
  #hasProc = false;

  constructor(options: KernelOptions) {
    this.options = options;
  }

  /** The folder that stands for the host's `/`. */
  get root(): string {
    if (this.#root) return this.#root;
    this.#root = temporaryDirectory("node");
    const { appArmor, tunables } = this.options;
    this.#write("sys/kernel/security/lsm", `lockdown,capability,yama${appArmor ? ",apparmor" : ""}`);
    if (appArmor && tunables) {
      this.#write("etc/apparmor.d/tunables/global", "");
      this.#write("etc/apparmor.d/abstractions/base", "  include if exists <abstractions/base.d>\n");
      this.#write("etc/apparmor.d/runc", "profile runc /usr/sbin/runc flags=(unconfined) {}\n");
    }
    this.#showProfiles();
    return this.#root;
  }

  /** Where a hostPath volume is on this machine. */
  hostPath({ path: onHost, type }: { path: string; type?: string }): string {
    if (onHost === "/proc" && !this.#hasProc) {
      this.#hasProc = true;
      const shim = { stat: "2 (shim) S 1 2 2 0 -1", cgroup: "0::/system.slice/containerd.service" };
      for (const [name, line] of Object.entries({ ...shim, "attr/current": "unconfined" })) {
        this.#write(`proc/2/${name}`, `${line}\n`);
      }
      for (const process of this.processes()) this.#show(process);
    }
    const file = path.join(this.root, onHost);
    if (!/File|Socket/.test(type ?? "")) mkdirSync(file, { recursive: true });
    return file;
  }

  hasProfile = (name: string) => this.#profiles.has(name);

  /** The file from which a profile was loaded. */
  textOf = (name: string) => this.#profiles.get(name)?.text;

  load(name: string): void {
    if (!this.#profiles.has(name)) this.#profiles.set(name, undefined);
    this.#showProfiles();
  }

  replace(profiles: Profile[]): void {
    for (const profile of profiles) this.#profiles.set(profile.name, profile);
    for (const { name } of profiles) this.audit.loaded(name);
    this.#showProfiles();
    this.#changed();
  }

  remove(names: string[]): void {
    const absent = names.find((name) => !this.#profiles.has(name));
    for (const name of names) this.#profiles.delete(name);
    for (const process of this.processes()) if (names.includes(process.profile!)) this.unconfine(process);
    this.#showProfiles();
    if (absent) throw new ParserError(`Unable to remove "${absent}". Profile doesn't exist`);
  }

  /** Calls back whenever a profile or a process's own has changed, so that no gap is too short. Returns its undoing. */
  follow(follower: () => void): () => void {
    this.#followers.add(follower);
    return () => void this.#followers.delete(follower);
  }

  /** What unloading its profile does to a process. It never gets the profile back. */
  unconfine(process: ContainerProcess): void {
    process.profile = undefined;
    if (this.processes(process.pod).includes(process)) this.#show(process);
    this.#changed();
  }

  start(pod: any, restarts: number): ContainerProcess[] {
    const takesSignals = this.#letsRuncSignal();
    // A container that a test has given another behaviour is still the same process.
    const pids = new Map(this.processes(pod).map(({ container, pid }) => [container, pid]));
    const processes = longRunning(pod).map((container) => ({
      pid: pids.get(container.name) ?? ++this.#lastPid,
      pod,
      container: container.name,
      containerId: containerId(pod, container.name, restarts),
      profile: this.#profileOf(pod, container),
      hasRules: false,
      takesSignals,
    }));
    this.#processes.set(pod.metadata.uid, processes);
    for (const process of processes) this.#show(process);
    this.#changed();
    return processes;
  }

  stop(pod: any): void {
    for (const { pid } of this.#hasProc ? this.processes(pod) : []) {
      rmSync(path.join(this.root, `proc/${pid}`), { recursive: true, force: true });
    }
    this.#processes.delete(pod.metadata.uid);
  }

  /** Of one pod, or of all. */
  processes(pod?: any): ContainerProcess[] {
    return pod ? (this.#processes.get(pod.metadata.uid) ?? []) : [...this.#processes.values()].flat();
  }

  /** What the container's main process has in /proc/PID/attr/current. By default, the first container's. */
  label(pod: any, container: string = pod.spec.containers[0].name): string | undefined {
    const process = this.processes(pod).find((it) => it.container === container);
    return process && labelOf(process);
  }

  /** Whether a Block policy that selects the pod would deny its main process. */
  enforces(pod: any, container: string = pod.spec.containers[0].name): boolean {
    const process = this.processes(pod).find((it) => it.container === container);
    const text = process?.profile && this.textOf(process.profile);
    return text ? !text.includes(PLACEHOLDER) : (process?.hasRules ?? false);
  }

  /**
   * Whether the main process of the pod's first container may do this, or could if it ran. The text of its profile
   * decides. Where there is none, as on BPF-LSM, the caller says whether a policy blocks it.
   */
  permits(pod: any, act: Act, isBlocked = false): boolean {
    const profile = this.#loadedFor(pod);
    return profile ? decide(profile, act) === "permitted" : !(isBlocked && this.enforces(pod));
  }

  /** The same, and a denial, or what a rule audits, goes to the audit log. */
  attempt(pod: any, act: Act, isBlocked = false): boolean {
    const profile = this.#loadedFor(pod);
    const [verdict, pid] = [profile && decide(profile, act), this.processes(pod)[0]?.pid ?? ++this.#lastPid];
    if (verdict === "denied") this.audit.log("DENIED", act, profile!.name, pid);
    if (verdict === "permitted" && isAudited(profile!, act)) this.audit.log("AUDIT", act, profile!.name, pid);
    return this.permits(pod, act, isBlocked);
  }

  /** Under AppArmor 4 runc has a profile of its own, from which KubeArmor's take no signal unless a rule says so. */
  refusesSignals(pod: any): boolean {
    return this.processes(pod).some((it) => isKubeArmors(it) && !it.takesSignals) && !this.#letsRuncSignal();
  }

  #letsRuncSignal(): boolean {
    if (!this.#root) return false;
    return globSync(path.join(this.#root, BASE_RULES, "*")).some((file) =>
      /^\s*signal\b.*\breceive\b.*\bpeer="?(runc|\{[^}]*\brunc\b[^}]*\})"?,/m.test(readFileSync(file, "utf8")),
    );
  }

  #profileOf(pod: any, container: any): string | undefined {
    const { type = "RuntimeDefault", localhostProfile } = appArmorProfile(pod, container) ?? {};
    if (!this.options.appArmor || type === "Unconfined") return undefined;
    return localhostProfile ?? (container.securityContext?.privileged ? undefined : RUNTIME_DEFAULT);
  }

  #show(process: ContainerProcess): void {
    if (!this.#hasProc) return;
    const { pid, pod, containerId } = process;
    const files = {
      "attr/current": labelOf(process),
      ...(this.options.appArmor && { "attr/apparmor/current": labelOf(process) }),
      comm: "main",
      cmdline: "/main\0",
      // The parent is the runtime's shim, and the last figure is the start time.
      stat: `${pid} (main) S 2 ${pid} ${pid} 0 -1 4194560 0 0 0 0 0 0 0 0 20 0 1 0 ${pid}`,
      status: `Name:\tmain\nState:\tS (sleeping)\nPid:\t${pid}\nPPid:\t2\nNSpid:\t${pid}\t1`,
      cgroup: `0::/kubepods/besteffort/pod${pod.metadata.uid}/${containerId}`,
    };
    for (const [name, line] of Object.entries(files)) this.#write(`proc/${pid}/${name}`, `${line}\n`);
  }

  #loadedFor(pod: any): Profile | undefined {
    const [container] = pod.spec.containers;
    const process = this.processes(pod).find((it) => it.container === container.name);
    return this.#profiles.get((process ? process.profile : this.#profileOf(pod, container)) ?? "");
  }

  #changed(): void {
    for (const follower of this.#followers) follower();
  }

  #showProfiles(): void {
    if (!this.#root || !this.options.appArmor) return;
    const lines = [RUNTIME_DEFAULT, ...this.#profiles.keys()].map((name) => `${name} (enforce)\n`);
    this.#write("sys/kernel/security/apparmor/profiles", `runc (unconfined)\n${lines.join("")}`);
  }

  /** A reader sees the old contents or the new, as with the kernel's own files. */
  #write(name: string, contents: string): void {
    const [file, draft] = [path.join(this.root, name), path.join(this.root, "draft")];
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(draft, contents);
    renameSync(draft, file);
  }
}

const labelOf = ({ profile }: ContainerProcess) => (profile ? `${profile} (enforce)` : "unconfined");

export const isKubeArmors = ({ profile }: ContainerProcess): boolean => profile?.startsWith("kubearmor-") ?? false;
