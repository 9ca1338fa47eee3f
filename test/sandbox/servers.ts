import path from "node:path";
import { ensureTool } from "../../scripts/toolchain/install.js";
import { startProcess, type RunningProcess } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import type { Api } from "./api.ts";

export type Binary = "etcd" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler";

/** The processes of a control plane, at most one of each binary. */
export class Servers {
  readonly #processes = new Map<Binary, RunningProcess>();
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** `version` is that of Kubernetes. */
  async run(binary: Binary, version: string, flags: string[]): Promise<void> {
    const folder = await ensureTool(binary === "etcd" ? "etcd" : `kubernetes-${version}`);
    // Collecting less often, below a soft limit, trades memory for processor time.
    const env = { PATH: process.env.PATH, GOGC: "300", GOMEMLIMIT: "3GiB" };
    this.#processes.set(binary, startProcess(path.join(folder, binary), flags, { cwd: this.#directory, env }));
  }

  async kill(binary: Binary): Promise<void> {
    await this.#processes.get(binary)?.kill();
    this.#processes.delete(binary);
  }

  /** Waits for `url` to answer 200. If a process exits first, this fails with the end of its log. */
  async waitFor(api: Api, url: string): Promise<void> {
    await waitFor(`the control plane to serve ${url}`, async () => {
      for (const [binary, { child, output }] of this.#processes) {
        if (child.exitCode !== null || child.signalCode) throw new Error(`${binary} exited:\n${output().slice(-3000)}`);
      }
      return (await api.request("GET", url).catch(() => undefined))?.code === 200;
    });
  }

  async stop(): Promise<void> {
    await Promise.all(this.#processes.values().map((running) => running.kill()));
  }
}
