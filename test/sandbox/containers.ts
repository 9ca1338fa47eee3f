import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { startProcess, temporaryDirectory, type RunningProcess } from "../support/processes.ts";
import type { Api } from "./api.ts";
import type { ControlPlane } from "./control-plane.ts";
import type { SimulatedNode } from "./nodes.ts";

export interface ContainerContext {
  pod: any;
  container: any;
  node: SimulatedNode;
  /** The container's `env`, with field references resolved, and the API server's address. */
  env: Record<string, string>;
  /** A folder shared by the pod's containers. */
  readonly directory: string;
  /** A token bound to this pod: in a folder laid out like the projected volume, and in a kubeconfig. */
  serviceAccount(): Promise<{ directory: string; kubeconfig: string }>;
  /**
   * Starts the container's process, with `env` and any more variables. Its exit crashes the container. When the pod is
   * deleted it gets SIGTERM, and the pod lasts until it has ended.
   */
  spawn(command: string, args: string[], env?: Record<string, string>): RunningProcess;
  /** Aborted when the container stops. */
  signal: AbortSignal;
  api: Api;
}

/**
 * Makes a container run real code. Undefined leaves it simulated; the promise resolves when the container is Ready, and
 * rejects to crash it.
 */
export type ContainerRunner = (context: ContainerContext) => Promise<unknown> | undefined;

export interface PodRun {
  pod: any;
  node: SimulatedNode;
  signal: AbortSignal;
  processes: Set<RunningProcess>;
  crash(message: string): void;
}

/** Offers each long-running container of a pod to the runners. Undefined when all stay simulated. */
export function runContainers(runners: ContainerRunner[], controlPlane: ControlPlane, run: PodRun) {
  const { pod, node, signal } = run;
  const { hostname, port } = new URL(controlPlane.server);
  let directory: string | undefined;
  const podDirectory = () => (directory ??= temporaryDirectory("pod"));

  const contextOf = (container: any): ContainerContext => {
    const env = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port, ...environmentOf(pod, container) };
    return {
      pod,
      container,
      node,
      env,
      signal,
      api: controlPlane.api,
      get directory() {
        return podDirectory();
      },
      serviceAccount: () => mountServiceAccount(controlPlane, pod, path.join(podDirectory(), "serviceaccount")),
      spawn(command, args, more) {
        signal.throwIfAborted();
        const running = startProcess(command, args, { env: { PATH: process.env.PATH, ...env, ...more } });
        run.processes.add(running);
        signal.addEventListener("abort", () => {
          running.child.kill("SIGTERM");
          setTimeout(running.kill, pod.spec.terminationGracePeriodSeconds * 1000).unref();
        });
        void running.exited.then(({ output }) => signal.aborted || run.crash(output.slice(-2000)));
        return running;
      },
    };
  };

  const sidecars = (pod.spec.initContainers ?? []).filter((container: any) => container.restartPolicy === "Always");
  const started = [...sidecars, ...pod.spec.containers].map(contextOf).flatMap(
    (context) =>
      runners
        .values()
        .map((runner) => runner(context))
        .find(Boolean) ?? [],
  );
  return started.length > 0 ? Promise.all(started) : undefined;
}

function environmentOf(pod: any, container: any): Record<string, string> {
  const field = (fieldPath?: string) => fieldPath?.split(".").reduce((value, key) => value?.[key], pod);
  return Object.fromEntries(
    (container.env ?? []).map(({ name, value, valueFrom }: any) => [
      name,
      value ?? field(valueFrom?.fieldRef?.fieldPath) ?? "",
    ]),
  );
}

async function mountServiceAccount(controlPlane: ControlPlane, { metadata, spec }: any, directory: string) {
  const { namespace, name, uid } = metadata;
  const { status } = await controlPlane.api.post(
    `/api/v1/namespaces/${namespace}/serviceaccounts/${spec.serviceAccountName}/token`,
    { spec: { boundObjectRef: { apiVersion: "v1", kind: "Pod", name, uid } } },
  );
  mkdirSync(directory, { recursive: true });
  const files = { token: status.token, "ca.crt": controlPlane.certificate.cert, namespace };
  for (const [file, contents] of Object.entries(files)) writeFileSync(path.join(directory, file), contents);
  return { directory, kubeconfig: controlPlane.writeKubeconfig(status.token) };
}
