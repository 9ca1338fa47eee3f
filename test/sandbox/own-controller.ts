import type { ContainerContext } from "./containers.ts";

/** A webhook server that listens on loopback, in the name of a container. */
export interface Replica {
  /** The port that the pod believes it has. */
  containerPort: number;
  port: number;
  /** The folder of its mounted tls.crt and tls.key. */
  certificates: string;
}

/** Here the Service drops a replica at once, so the wait for that is shortened, and its preStop sleep is left out. */
const DRAIN_SECONDS = 1;

export const isOwnController = ({ name, command }: any): boolean => name === "manager" && command?.[0] === "node";

export const flagValue = (args: string[], flag: string): string | undefined =>
  args.findLast((arg) => arg.startsWith(`${flag}=`))?.slice(flag.length + 1);

export const answersOk = (port: number, path: string): Promise<boolean> =>
  fetch(`http://127.0.0.1:${port}${path}`).then(
    (response) => response.arrayBuffer().then(() => response.ok),
    () => false,
  );

/** Runs the pod's own command on the bundle in its ConfigMap, under its own service account. */
export async function runOwnController(context: ContainerContext): Promise<Replica> {
  const { args, ports = [], readinessProbe } = context.container;
  const [port, healthPort] = await context.ports();
  const own = [
    `--port=${port}`,
    `--health-port=${healthPort}`,
    "--bind-address=127.0.0.1",
    `--drain-seconds=${DRAIN_SECONDS}`,
  ];
  await context.runCommand({ args: (given) => [...given.filter((it) => !/^--(health-)?port=/.test(it)), ...own] });

  const probe = readinessProbe.httpGet;
  const probed = ports.find(({ name }: any) => name === probe.port)?.containerPort ?? probe.port;
  const listens = probed === Number(flagValue(args, "--health-port"));
  await context.probe(() => listens && answersOk(healthPort, probe.path));
  const certificates = (await context.mount()).remap(flagValue(args, "--certificate-dir")!);
  return { containerPort: Number(flagValue(args, "--port")), port, certificates };
}
