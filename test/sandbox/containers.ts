import { readFileSync } from "node:fs";
import { startProcess, type RunningProcess } from "../support/processes.ts";
import { pause } from "../support/wait.ts";
import type { Api } from "./api.ts";
import type { ControlPlane } from "./control-plane.ts";
import type { Behaviour } from "./behaviour.ts";
import { SERVICE_ACCOUNT, type Mounts, type PodVolumes } from "./mounts.ts";
import type { SimulatedNode } from "./nodes.ts";
import { longRunning } from "./pods.ts";
import { reservePorts } from "./ports.ts";

export type ContainerHealth = "ready" | "unready" | "crashed";

export interface ContainerContext {
  pod: any;
  container: any;
  node: SimulatedNode;
  behaviour: Behaviour;
  /** The container's `env`, with field references resolved, and the API server's address. */
  env: Record<string, string>;
  /** A folder shared by the pod's containers. */
  readonly directory: string;
  /** Makes the container's volumes. Those of a ConfigMap or a Secret follow its changes. */
  mount(): Promise<Mounts>;
  /** A token bound to this pod: in its projected volume, and in a kubeconfig. */
  serviceAccount(): Promise<{ directory: string; kubeconfig: string }>;
  /** Loopback ports that are the container's until it stops. */
  ports(): Promise<[number, number, number]>;
  /**
   * Starts the container's process, with `env` and any more variables. Its exit crashes the container. When the pod is
   * deleted it gets SIGTERM, and the pod lasts until it has ended.
   */
  spawn(command: string, args: string[], env?: Record<string, string>): RunningProcess;
  /** Spawns the container's own command, with the paths in its arguments and variables translated. */
  runCommand(changes?: { args?(own: string[]): string[]; env?: Record<string, string> }): Promise<RunningProcess>;
  /** A readiness probe. Resolves when it first passes, and keeps the container's readiness true to it from then on. */
  probe(check: () => boolean | Promise<boolean>): Promise<void>;
  /** Sets this container's status, and leaves the others running. */
  report(health: ContainerHealth): void;
  /** Ends the pod for good, with a termination message. */
  exit(code: number, message?: string): void;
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
  behaviour: Behaviour;
  volumes: PodVolumes;
  signal: AbortSignal;
  processes: Set<RunningProcess>;
  crash(message: string): void;
  exit(code: number, message?: string): void;
  report(container: string, health: ContainerHealth): void;
}

const PROBE_MS = { starting: 50, started: 1000 };

export interface Runners {
  runners: ContainerRunner[];
  /** For init containers. The promise resolves when the container has completed. */
  initRunners: ContainerRunner[];
}

/** Offers each container of a pod to every runner, init containers first. Undefined when all stay simulated. */
export function runContainers({ runners, initRunners }: Runners, controlPlane: ControlPlane, run: PodRun) {
  const offer = (containers: any[], takers: ContainerRunner[], podRun: PodRun) => {
    const started = containers
      .map((container) => contextOf(controlPlane, podRun, container))
      .flatMap((context) => takers.flatMap((runner) => runner(context) ?? []));
    return started.length > 0 ? Promise.all(started) : undefined;
  };
  const inits = (run.pod.spec.initContainers ?? []).filter((container: any) => !container.restartPolicy);
  const initialised = offer(inits, initRunners, { ...run, crash() {} });
  const start = () => offer(longRunning(run.pod), runners, run);
  return initialised ? initialised.then(start) : start();
}

function contextOf(controlPlane: ControlPlane, run: PodRun, container: any): ContainerContext {
  const { pod, node, behaviour, volumes, signal, exit } = run;
  const { hostname, port } = new URL(controlPlane.access.server);
  const env = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port, ...environmentOf(pod, container) };
  const context: ContainerContext = {
    ...{ pod, container, node, behaviour, env, signal, exit },
    api: controlPlane.api,
    get directory() {
      return volumes.directory;
    },
    mount: () => volumes.mount(container),
    report: (health) => run.report(container.name, health),

    async serviceAccount() {
      const directory = (await context.mount()).path(SERVICE_ACCOUNT);
      if (!directory) throw new Error(`open ${SERVICE_ACCOUNT}/token: no such file or directory`);
      return { directory, kubeconfig: controlPlane.writeKubeconfig(readFileSync(`${directory}/token`, "utf8")) };
    },

    async ports() {
      const { ports, release } = await reservePorts();
      if (signal.aborted) release();
      signal.throwIfAborted();
      signal.addEventListener("abort", release);
      return ports;
    },

    spawn(command, args, more) {
      signal.throwIfAborted();
      const running = startProcess(command, args, { env: { PATH: process.env.PATH, ...env, ...more } });
      run.processes.add(running);
      signal.addEventListener("abort", () => {
        running.child.kill("SIGTERM");
        setTimeout(running.kill, pod.spec.terminationGracePeriodSeconds * 1000).unref();
      });
      void running.exited.then(({ output }) => run.crash(output.slice(-2000)));
      return running;
    },

    async runCommand({ args = (own: string[]) => own, env: more } = {}) {
      const { remap } = await context.mount();
      const [program, ...own] = [...container.command, ...(container.args ?? [])].map(remap);
      const variables = Object.entries({ CREDENTIALS_DIR: SERVICE_ACCOUNT, ...env });
      const translated = Object.fromEntries(variables.map(([name, value]) => [name, remap(value)]));
      return context.spawn(program === "node" ? process.execPath : program!, args(own), { ...translated, ...more });
    },

    async probe(check) {
      while (!(await check())) await pause(PROBE_MS.starting, signal);
      const follow = async () => {
        for (let passes = true; ; context.report(passes ? "ready" : "unready")) {
          await pause(passes ? PROBE_MS.started : PROBE_MS.starting, signal);
          passes = await check();
        }
      };
      follow().catch((error) => run.crash(String(error)));
    },
  };
  return context;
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
