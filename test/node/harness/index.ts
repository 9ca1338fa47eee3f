import { podPath } from "../../sandbox/api.ts";
import { applyObjects } from "../../sandbox/apply.ts";
import { startProcess, temporaryDirectory, type Exit, type RunningProcess } from "../../support/processes.ts";
import { createStack, type StackOptions } from "../../support/pulumi.ts";
import { waitFor } from "../../support/wait.ts";
import { deployment, type WorkloadOptions } from "../../support/workloads.ts";
import { NODE_NAME, startControlPlane } from "./control-plane.ts";
import { APP_IMAGE, debianImages, kubeArmorImages, ownImages } from "./images.ts";
import { createNetwork } from "./network.ts";
import { Vm } from "./vm.ts";

export { NODE_NAME } from "./control-plane.ts";
export { APP_IMAGE, DEBIAN_IMAGES, LAUNCHER, MARKED, NODE_IMAGE, OTHER, SECRET_FILE } from "./images.ts";

/** For `skipIf`: there is no agent to run. */
export const lacksAgent = kubeArmorImages().length === 0;
export const lacksRelay = !kubeArmorImages().some((archive) => archive.endsWith("relay.tar"));

/** With VERBOSE=1, Pulumi's output is shown as it comes. */
const onOutput = process.env.VERBOSE ? (text: string) => void process.stderr.write(text) : undefined;

/** Generous, for emulation on a busy machine. */
export const PATIENCE_MS = 600_000;

/** A Deployment of the test application. `container.args` may be `["-needs", BINARY]`. */
export const application = (name: string, options: WorkloadOptions = {}) =>
  deployment(name, { ...options, container: { image: APP_IMAGE, readinessProbe: PROBE, ...options.container } });

const PROBE = { httpGet: { path: "/profile", port: 8080 }, periodSeconds: 5, timeoutSeconds: 30 };

export const isReady = (object: any): boolean =>
  object?.status?.conditions?.some(({ type, status }: any) => type === "Ready" && status === "True") ?? false;

/** Asks the application's main process, and nothing started beside it. */
export async function ask<T = string>(pod: any, path: string, args: string[] = [], port = 8080): Promise<T> {
  const query = new URLSearchParams(args.map((arg): [string, string] => ["arg", arg]));
  const response = await fetch(`http://${pod.status.podIP}:${port}${path}?${query}`, {
    signal: AbortSignal.timeout(60_000),
  });
  return (await response.json()) as T;
}

/** "ran" or "denied". A binary of the image runs its own arguments in turn. */
export const tryToRun = (pod: any, ...command: string[]) => ask(pod, "/run", command);
/** "read" or "denied". */
export const tryToRead = (pod: any, file: string) => ask(pod, "/read", [file]);
/** "written" or "denied". What it writes is a binary like those of the image. */
export const tryToWrite = (pod: any, file: string) => ask(pod, "/write", [file]);
/** What the kernel tells it of itself, such as "kubearmor-shop-web-app (enforce)". */
export const profileOf = (pod: any) => ask(pod, "/profile");

/** A control plane, and one Ready node with this enforcer in a VM. One at a time to a network namespace. */
export async function startNode(enforcer: "apparmor" | "bpf", options: { debianImages?: boolean } = {}) {
  const images = [
    ...(await ownImages()),
    ...kubeArmorImages(),
    ...(options.debianImages ? [await debianImages()] : []),
  ];
  const removeNetwork = await createNetwork();
  const directory = temporaryDirectory("node");
  const servers: RunningProcess[] = [];
  const { api, kubeconfig, kubeletKubeconfig } = await startControlPlane(directory, servers);
  const vm = new Vm({ directory, bpf: enforcer === "bpf", kubeconfig: kubeletKubeconfig, images });
  const object = () => api.find(`/api/v1/nodes/${NODE_NAME}`);
  await vm.start();
  await waitFor("the node to be Ready", async () => isReady(await object()), PATIENCE_MS);

  /** Those that are not being deleted. */
  const pods = async (namespace: string, selector = ""): Promise<any[]> => {
    const all = await api.list(`/api/v1/namespaces/${namespace}/pods?labelSelector=${encodeURIComponent(selector)}`);
    return all.filter(({ metadata }) => !metadata.deletionTimestamp);
  };
  /** Waits until there are `count` of them, all Ready. */
  const readyPods = (namespace: string, selector: string, count: number): Promise<any[]> => {
    let found: any[] = [];
    const check = async () =>
      (found = await pods(namespace, selector)).length === count && found.every(isReady) && found;
    const what = () =>
      `${count} Ready pods ${selector} in ${namespace}: ${JSON.stringify(found.map(({ status }) => status))}`;
    return waitFor(what, check, PATIENCE_MS);
  };

  return {
    api,
    kubeconfig,
    vm,
    /** The Node. */
    object,
    pods,
    readyPods,
    apply: (objects: any[], namespace = "default") => applyObjects(api, objects, namespace),
    /** Applies the objects, and waits for the pods of each workload among them. */
    async deploy(namespace: string, objects: any[]): Promise<void> {
      await applyObjects(api, objects, namespace);
      for (const { metadata, spec } of objects.filter(({ kind }) => ["Deployment", "StatefulSet"].includes(kind))) {
        await readyPods(namespace, `app=${metadata.name}`, spec.replicas);
      }
    },
    /** Deletes a pod, and waits until the kubelet has really stopped it. */
    async remove(pod: any): Promise<void> {
      await api.delete(podPath(pod));
      // A StatefulSet's next pod has the same name.
      const isGone = async () => (await api.find(podPath(pod)))?.metadata.uid !== pod.metadata.uid;
      await waitFor(`${pod.metadata.name} to go`, isGone, PATIENCE_MS);
    },
    log: (pod: any, container: string): Promise<string> => api.get(`${podPath(pod)}/log?container=${container}`),
    /** `kubectl exec` in the pod's first container. */
    exec({ metadata, spec }: any, ...command: string[]): Promise<Exit> {
      const target = [`--namespace=${metadata.namespace}`, `--container=${spec.containers[0].name}`, metadata.name];
      const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${directory}/kubectl`];
      return startProcess("kubectl", [...flags, "exec", ...target, "--", ...command]).exited;
    },
    /** For the real Pulumi CLI. */
    stack: (options: StackOptions) => createStack({ kubeconfig, onOutput, ...options }),
    async stop(): Promise<void> {
      api.close();
      await Promise.all([vm.stop(), ...servers.map((server) => server.kill())]);
      await removeNetwork();
    },
  };
}

export type RealNode = Awaited<ReturnType<typeof startNode>>;
