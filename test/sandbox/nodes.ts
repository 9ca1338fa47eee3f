import type { RunningProcess } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import { SimulatedAgent } from "./agent.ts";
import { ignoring, podPath, type Api } from "./api.ts";
import { Kernel } from "./kernel.ts";
import type { Mirrors } from "./mirror.ts";
import { timestamp } from "./pod-status.ts";
import { controllerOf, isFinished } from "./pods.ts";

export interface NodeOptions {
  /** @default "node-1", "node-2", … */
  name?: string;
  /** What an agent would find in the kernel. No label says so until something installs KubeArmor. @default "apparmor" */
  enforcer?: "apparmor" | "bpf" | "none";
  /** Whether the kernel has AppArmor. Without it, a pod with a profile is refused. @default true, but for "none" */
  appArmor?: boolean;
  /** False for a host that lacks /etc/apparmor.d/tunables, as kind's do: no profile loads there. */
  tunables?: boolean;
  labels?: Record<string, string>;
  taints?: object[];
  nodeInfo?: Record<string, string>;
  /** More resources, such as `{ "example.com/gpu": "1" }`. */
  capacity?: Record<string, string>;
  /** @default 1000 */
  maxPods?: number;
}

export class SimulatedNode {
  readonly name: string;
  readonly address: string;
  readonly kernel: Kernel;
  readonly agent = new SimulatedAgent(this);
  enforcer: "apparmor" | "bpf" | "none";
  /** Its kubelet does nothing. */
  lost = false;
  /** The process of the latest real sidecar. */
  sidecar?: RunningProcess;

  constructor(name: string, address: string, options: NodeOptions) {
    const { enforcer = "apparmor", appArmor = enforcer !== "none", tunables = true } = options;
    this.name = name;
    this.address = address;
    this.enforcer = enforcer;
    this.kernel = new Kernel({ appArmor, tunables });
  }

  /** The folder that stands for the host's `/`. */
  get root(): string {
    return this.kernel.root;
  }
}

export class Nodes {
  readonly #api: Api;
  readonly #mirrors: Mirrors;
  readonly #version: string;
  readonly #nodes = new Map<string, SimulatedNode>();
  #added = 0;

  constructor(api: Api, mirrors: Mirrors, version: string) {
    this.#api = api;
    this.#mirrors = mirrors;
    this.#version = version;
  }

  get = (name: string) => this.#nodes.get(name);
  names = () => [...this.#nodes.keys()];

  /** Resolves with the node's name. */
  async add(options: NodeOptions = {}): Promise<string> {
    const number = ++this.#added;
    const { name = `node-${number}`, maxPods = 1000 } = options;
    const address = `198.19.${number >> 8}.${number & 255}`;
    this.#nodes.set(name, new SimulatedNode(name, address, options));
    const capacity = {
      cpu: "1000",
      memory: "4Ti",
      "ephemeral-storage": "4Ti",
      pods: String(maxPods),
      ...options.capacity,
    };
    const labels = { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64" };
    await this.#api.post("/api/v1/nodes", {
      metadata: { name, labels: { ...labels, ...options.labels } },
      spec: { taints: options.taints },
      status: {
        capacity,
        allocatable: capacity,
        addresses: [{ type: "InternalIP", address }],
        conditions: [{ type: "Ready", status: "True", reason: "KubeletReady", lastTransitionTime: timestamp() }],
        nodeInfo: {
          operatingSystem: "linux",
          architecture: "amd64",
          osImage: "Ubuntu 24.04 LTS",
          kernelVersion: "6.8.0",
          containerRuntimeVersion: "containerd://1.7.27",
          kubeletVersion: this.#version,
          ...options.nodeInfo,
        },
      },
    });
    return name;
  }

  /** Like `kubectl drain --ignore-daemonsets`: cordons, then evicts as the budgets allow, in one namespace or all. */
  async drain(name: string, namespace?: string): Promise<void> {
    await this.cordon(name);
    await this.#mirrors.pods.catchUp();
    await waitFor(`${name} to drain`, async () => {
      const left = this.#podsOn(name, namespace).filter((pod) => controllerOf(pod)?.kind !== "DaemonSet");
      for (const pod of left.filter(({ metadata }) => !metadata.deletionTimestamp)) {
        const { name, namespace, uid } = pod.metadata;
        const eviction = { apiVersion: "policy/v1", kind: "Eviction", deleteOptions: { preconditions: { uid } } };
        await this.#api
          .post(`${podPath(pod)}/eviction`, { ...eviction, metadata: { name, namespace } })
          .catch(ignoring(404, 409, 429));
      }
      return left.length === 0;
    });
  }

  async cordon(name: string, unschedulable = true): Promise<void> {
    await this.#api.patch(`/api/v1/nodes/${name}`, { spec: { unschedulable } });
  }

  /** The kubelet falls silent, and the node and its pods are marked as the node controller would mark them. */
  async lose(name: string): Promise<void> {
    this.#nodes.get(name)!.lost = true;
    const mark = (path: string, status: string, reason: string) => {
      const conditions = [{ type: "Ready", status, reason, lastTransitionTime: timestamp() }];
      return this.#api.patch(`${path}/status`, { status: { conditions } }, "strategic").catch(ignoring(404));
    };
    const { spec } = await mark(`/api/v1/nodes/${name}`, "Unknown", "NodeStatusUnknown");
    const unreachable = ["NoSchedule", "NoExecute"].map((effect) => ({
      key: "node.kubernetes.io/unreachable",
      effect,
    }));
    await this.#api.patch(`/api/v1/nodes/${name}`, { spec: { taints: [...(spec.taints ?? []), ...unreachable] } });
    await this.#mirrors.pods.catchUp();
    await Promise.all(this.#podsOn(name).map((pod) => mark(podPath(pod), "False", "NodeNotReady")));
  }

  /** Deletes the node, and its pods without the pod collector's delay. */
  async remove(name: string): Promise<void> {
    await this.#api.delete(`/api/v1/nodes/${name}`);
    await this.#mirrors.pods.catchUp();
    const forced = { gracePeriodSeconds: 0 };
    await Promise.all(this.#podsOn(name).map((pod) => this.#api.delete(podPath(pod), forced).catch(ignoring(404))));
    this.#nodes.delete(name);
  }

  #podsOn(name: string, namespace?: string): any[] {
    return this.#mirrors.pods.all(namespace).filter((pod) => pod.spec.nodeName === name && !isFinished(pod));
  }
}
