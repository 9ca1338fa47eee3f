/** The pods that try the operations of app/operations.go, and the table of what each container got. */
import { podPath } from "../sandbox/api.ts";
import { waitFor } from "../support/wait.ts";
import { deployment } from "../support/workloads.ts";
import { APP_IMAGE, ask, PATIENCE_MS, type RealNode } from "./harness/index.ts";

/** "allowed" or an error, by "POD CONTAINER OPERATION" and, for one on a process, " TARGET". */
export type Table = Record<string, string>;

const adding = (capability: string) => ({ capabilities: { add: [capability] } });

const KINDS = {
  plain: {},
  capable: adding("NET_BIND_SERVICE"),
  admin: adding("SYS_ADMIN"),
  privileged: { privileged: true },
};
const NAMES = [...Object.keys(KINDS), "peer", "sidecar", "ephemeral"];
const portOf = (name: string) => 8080 + NAMES.indexOf(name);

/** A process is found by its last argument, and has the part after the colon as its name in the table. */
function container(pod: string, name: string, securityContext: object = {}) {
  return { name, image: APP_IMAGE, args: [`-port=${portOf(name)}`, `${pod}:${name}`], securityContext };
}

/** The runtime's own /sys is read-only, which would answer in AppArmor's place. */
const WRITABLE_SYS = { volumeMounts: [{ name: "sys", mountPath: "/sys" }] };

function workload(name: string, containers: object[], more: object = {}) {
  const volumes = [{ name: "sys", hostPath: { path: "/sys" } }];
  return deployment(name, { replicas: 1, pod: { containers, volumes, terminationGracePeriodSeconds: 5, ...more } });
}

const eachKind = (pod: string) =>
  Object.entries(KINDS).map(([name, context]) => ({ ...container(pod, name, context), ...WRITABLE_SYS }));

/** Its container is the target `role` of the pods that have `hostPID`. */
const target = (name: string, role: string, securityContext: object = {}) =>
  workload(name, [{ name: "app", image: APP_IMAGE, args: [`${name}:${role}`], securityContext }]);

/** Each namespace gets these, under whichever profiles new pods get at the time. */
const workloadsOf = (namespace: string) => [
  workload("alone", eachKind(`${namespace}/alone`)),
  workload("shared", [...eachKind(`${namespace}/shared`), container(`${namespace}/shared`, "peer")], {
    shareProcessNamespace: true,
    initContainers: [{ ...container(`${namespace}/shared`, "sidecar"), restartPolicy: "Always" }],
  }),
  workload("host-pid", eachKind(`${namespace}/host-pid`), { hostPID: true }),
  target(`${namespace}-other`, "other-pod"),
];

export const HOST_PROCESS = "node:host-process";

/** These stay under the runtime's profile, or under none, if they are started before the install. */
export async function startBystanders(node: RealNode): Promise<void> {
  // Yama would refuse most tracing before AppArmor is asked.
  await node.vm.sh("sysctl kernel.yama.ptrace_scope=0");
  await node.vm.sh(`systemd-run bash -c 'exec -a ${HOST_PROCESS} sleep infinity'`);
  const unconfined = { ...KINDS.admin, appArmorProfile: { type: "Unconfined" } };
  await node.deploy("bystanders", [
    target("old", "exempt-pod"),
    workload("exempt", [container("exempt", "plain"), container("exempt", "privileged", KINDS.privileged)], {
      hostPID: true,
    }),
    workload("no-profile", [{ ...container("no-profile", "admin", unconfined), ...WRITABLE_SYS }]),
  ]);
}

export async function startSubjects(node: RealNode, namespace: string, deploy: RealNode["deploy"]): Promise<void> {
  await deploy(namespace, workloadsOf(namespace));
  const [shared] = await node.pods(namespace, "app=shared");
  const spec = { ephemeralContainers: [container(`${namespace}/shared`, "ephemeral")] };
  await node.api.patch(`${podPath(shared)}/ephemeralcontainers`, { spec }, "strategic");
  const answers = () => ask(shared, "/profile", [], portOf("ephemeral")).catch(() => false);
  await waitFor("the ephemeral container", answers, PATIENCE_MS);
}

/** The rows of one container. */
export async function rowsOf(pod: any, name: string, targets: string[] = []): Promise<Table> {
  return ask<Table>(pod, "/operations", targets, portOf(name));
}

/** One container at a time, since a process can have only one tracer. */
export async function tableOf(node: RealNode, namespace: string): Promise<Table> {
  const otherPod = `${namespace}-other:other-pod`;
  const inShared = ["peer", "privileged", "sidecar", "ephemeral"].map((name) => `${namespace}/shared:${name}`);
  const onNode = [otherPod, "old:exempt-pod", HOST_PROCESS];
  const subjects: [namespace: string, pod: string, containers: string[], targets: string[]][] = [
    [namespace, "alone", Object.keys(KINDS), []],
    [namespace, "shared", [...Object.keys(KINDS), "sidecar", "ephemeral"], inShared],
    [namespace, "host-pid", Object.keys(KINDS), onNode],
    ["bystanders", "exempt", ["plain", "privileged"], [otherPod]],
  ];
  const table: Table = {};
  for (const [home, app, names, targets] of subjects) {
    const [pod] = await node.pods(home, `app=${app}`);
    for (const name of names) {
      const others = targets.filter((each) => each !== `${namespace}/${app}:${name}`);
      const rows = Object.entries(await rowsOf(pod, name, others));
      for (const [row, result] of rows) table[`${app} ${name} ${row}`] = result;
    }
  }
  return table;
}

/** The rows that `table` allows and `other` does not. */
export const allowedOnlyBy = (table: Table, other: Table): string[] =>
  Object.keys(table).filter((row) => table[row] === "allowed" && other[row] !== "allowed");
