import path from "node:path/posix";
import type * as k8s from "@pulumi/kubernetes";
import semver from "semver";
import { STARTUP_TAINT_ANNOTATION } from "../../sdk/kubearmor/injection/startup-taint.ts";
import { withRelease } from "../../sdk/model/agent-rollout.ts";
import { AGENT_APP, AGENT_CONFIG } from "../../sdk/model/installation.ts";
import type { Controller, PodSpec } from "../../sdk/model/kubernetes.ts";
import { RECEIPT_ANNOTATION } from "../../sdk/model/receipt.ts";
import { DEFAULT_POOL, tlsSecrets, type AgentSettings } from "../settings/agent.ts";
import type { PodSettings } from "../settings/pod.ts";
import { accountName } from "./access.ts";
import {
  AGENT_APPARMOR,
  COMMANDS,
  HOST_APPARMOR,
  HOST_PROC,
  labeller,
  prepare,
  SCRIPTS,
  scriptsConfigMap,
  SECURITYFS,
  SHARED_TMP,
  TLS,
} from "./agent-scripts.ts";
import { updating } from "./agent-updates.ts";
import { appLabel, image, metadata, podTemplate, securityContext, type Container } from "./common.ts";
import type { Host, InstalledPools, Pool } from "./pools.ts";
import { priorityClassOf } from "./priority.ts";

const INIT_CAPABILITIES = [
  "SETUID",
  "SETGID",
  "SETPCAP",
  "SYS_ADMIN",
  "SYS_PTRACE",
  "MAC_ADMIN",
  "SYS_RESOURCE",
  "IPC_LOCK",
  "DAC_OVERRIDE",
  "DAC_READ_SEARCH",
];
export const AGENT_CAPABILITIES = [...INIT_CAPABILITIES, "NET_ADMIN"];

/** An order of preference: a node that lacks the first falls back on the second. */
const LSM_ORDER = { auto: "bpf,apparmor", bpf: "bpf,apparmor", apparmor: "apparmor,bpf" };

interface Mount {
  name: string;
  mountPath: string;
  readOnly?: boolean;
  source: Omit<k8s.types.input.core.v1.Volume, "name">;
}

const POOL_LABEL = "pulumi-kubearmor/pool";
const HOST_ANNOTATION = "pulumi-kubearmor/host";

/** Reads back what `daemonSet` wrote. */
export function installedPools(daemonSets: readonly Controller[]): InstalledPools {
  return new Map(
    daemonSets.flatMap(({ metadata, spec }) => {
      const name = spec.template.metadata?.labels?.[POOL_LABEL];
      const host = metadata.annotations?.[HOST_ANNOTATION];
      return name && host ? [[name, JSON.parse(host) as Host] as const] : [];
    }),
  );
}

/** Whether an installed agent can load AppArmor profiles, and still unloads each one that it updates. */
export function unloadsProfiles({ spec: { template } }: Controller): boolean {
  const { containers, volumes = [] } = template.spec as PodSpec & {
    containers: { volumeMounts?: { name: string }[] }[];
  };
  const isShadowed = containers.some(({ volumeMounts }) => volumeMounts?.some(({ name }) => name === COMMANDS.name));
  return !isShadowed && volumes.some(({ name }) => name === HOST_APPARMOR.name);
}

export const daemonSetName = ({ name }: Pool): string => (name === DEFAULT_POOL ? "kubearmor" : `kubearmor-${name}`);

export function daemonSet(settings: AgentSettings, pool: Pool, { openShift = false } = {}): k8s.apps.v1.DaemonSetArgs {
  const selector = { ...appLabel(AGENT_APP), [POOL_LABEL]: pool.name };
  const compiling = compilerMounts(pool.host);
  const mounts = [...agentMounts(settings, pool.host), ...compiling];
  const initContainers = [
    ...(compiling.length > 0 ? [compiler(settings, compiling)] : []),
    ...(pool.host.appArmor ? [prepare(settings)] : []),
  ];
  const sidecar = labeller(settings, pool.host, { port: healthPort(settings), untracked: untracked(settings) });
  const nodeSelectorTerms = pool.terms.map((matchExpressions) => ({ matchExpressions }));
  const template = podTemplate(settings, podSettings(settings), selector, {
    serviceAccountName: accountName("agent"),
    priorityClassName: priorityClassOf("agent", settings),
    hostNetwork: true,
    // SELinux would keep an ordinary container from the runtime's socket, the host's /proc and BPF.
    ...(openShift && { securityContext: { seLinuxOptions: { type: "spc_t" } } }),
    dnsPolicy: "ClusterFirstWithHostNet",
    // The last sidecar of a node needs the time to take the policies out of each profile.
    terminationGracePeriodSeconds: 60,
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    ...(initContainers.length > 0 && { initContainers }),
    containers: [agent({ ...settings, enforcer: pool.enforcer ?? settings.enforcer }, pool.host, mounts), sidecar],
    volumes: mounts.map(({ name, source }) => ({ name, ...source })),
  });
  const { annotations, updateStrategy } = updating(settings, pool);
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: {
      ...metadata(daemonSetName(pool), settings.namespace, AGENT_APP),
      annotations: { ...annotations, [HOST_ANNOTATION]: JSON.stringify(pool.host) },
    },
    spec: { selector: { matchLabels: selector }, updateStrategy, template: withRelease(template) },
  };
}

function podSettings(settings: AgentSettings): PodSettings {
  const { startupTaint: key, tolerations } = settings;
  const podAnnotations = { ...settings.podAnnotations, [RECEIPT_ANNOTATION]: "" };
  if (key === undefined) return { ...settings, podAnnotations };
  return {
    ...settings,
    podAnnotations: { ...podAnnotations, [STARTUP_TAINT_ANNOTATION]: key },
    tolerations: [...tolerations, { key, operator: "Exists" }],
  };
}

const hasHealthPort = ({ version }: AgentSettings): boolean => semver.gte(version, "1.7.4-rc2");
const healthPort = (settings: AgentSettings): number => settings[hasHealthPort(settings) ? "healthPort" : "logPort"];

function agent(settings: AgentSettings, host: Host, mounts: Mount[]): Container {
  const port = healthPort(settings);
  // The kubelet's gRPC probe cannot speak TLS, which covers the health service too where it shares the feed's port.
  const check = (service: string): object =>
    tlsSecrets(settings).agent && !hasHealthPort(settings) ? { tcpSocket: { port } } : { grpc: { port, service } };
  return {
    name: "kubearmor",
    ...image(settings, "kubearmor"),
    args: flags(settings, host),
    env: [
      { name: "KUBEARMOR_NODENAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
      { name: "KUBEARMOR_NAMESPACE", valueFrom: { fieldRef: { fieldPath: "metadata.namespace" } } },
    ],
    ports: [
      { name: "logs", containerPort: settings.logPort },
      ...(hasHealthPort(settings) ? [{ name: "health", containerPort: port }] : []),
    ],
    livenessProbe: { ...check(""), initialDelaySeconds: 60, periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 5 },
    // This service turns SERVING once the policies are read and the pods are watched.
    readinessProbe: { ...check("feeder.LogService"), periodSeconds: 5, timeoutSeconds: 5 },
    resources: settings.resources,
    securityContext: privileges(settings, AGENT_CAPABILITIES),
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: mountsOfAgent(settings, mounts),
  };
}

/** The agent gets a folder of profiles of its own in place of the node's, unless it is to run as upstream ships it. */
function mountsOfAgent({ unsafeUnloadProfiles }: AgentSettings, mounts: Mount[]): Container["volumeMounts"] {
  const unseen = [SCRIPTS, ...(unsafeUnloadProfiles ? [COMMANDS, AGENT_APPARMOR] : [HOST_APPARMOR])];
  return mounts
    .filter(({ name }) => !unseen.some((each) => each.name === name))
    .map(({ source, ...mount }) =>
      mount.name === AGENT_APPARMOR.name ? { ...mount, mountPath: HOST_APPARMOR.mountPath } : mount,
    );
}

/** Builds the BPF objects for a kernel that cannot load the prebuilt ones. */
function compiler(settings: AgentSettings, mounts: Mount[]): Container {
  return {
    name: "init",
    ...image(settings, "kubearmor-init"),
    resources: { requests: settings.resources.requests ?? {} },
    securityContext: privileges(settings, INIT_CAPABILITIES),
    volumeMounts: mounts.map(({ source, ...mount }) => mount),
  };
}

function privileges(settings: AgentSettings, add: string[]): Container["securityContext"] {
  const defaults = { privileged: false, capabilities: { drop: ["ALL"], add }, appArmorProfile: { type: "Unconfined" } };
  return securityContext(defaults, settings);
}

function flags(settings: AgentSettings, host: Host): string[] {
  return [
    `-gRPC=${settings.logPort}`,
    ...(hasHealthPort(settings) ? [`-gRPCHealthPort=${settings.healthPort}`] : []),
    `-tlsEnabled=${tlsSecrets(settings).agent !== undefined}`,
    `-procfsMount=${HOST_PROC.mountPath}`,
    `-criSocket=unix://${host.socket}`,
    `-lsm=${LSM_ORDER[settings.enforcer]}`,
    `-untrackedNs=${untracked(settings)}`,
    ...(settings.hostPolicies ? ["-enableKubeArmorHostPolicy=true"] : []),
    ...settings.extraArgs,
    ...settings.unsafeArgs,
  ];
}

function hostPath(name: string, from: string, type: string, mount: Partial<Mount> = {}): Mount {
  return { name, mountPath: from, source: { hostPath: { path: from, type } }, ...mount };
}

function agentMounts(settings: AgentSettings, { socket, appArmor }: Host): Mount[] {
  const tlsSecret = tlsSecrets(settings).agent;
  const items = [
    { key: "tls.crt", path: "ca.crt" },
    { key: "tls.key", path: "ca.key" },
  ];
  return [
    hostPath(HOST_PROC.name, "/proc", "Directory", HOST_PROC),
    hostPath("debugfs", "/sys/kernel/debug", "Directory"),
    hostPath(SECURITYFS.name, SECURITYFS.mountPath, "Directory"),
    { ...SCRIPTS, source: { configMap: { name: scriptsConfigMap(settings.namespace).metadata.name } } },
    socketMount(socket),
    ...(appArmor
      ? [
          hostPath(HOST_APPARMOR.name, HOST_APPARMOR.mountPath, "DirectoryOrCreate"),
          { ...AGENT_APPARMOR, source: { emptyDir: {} } },
          { ...COMMANDS, readOnly: true, source: { emptyDir: {} } },
        ]
      : []),
    // In memory, so that no report of the enforcer outlives a reboot.
    { ...SHARED_TMP, source: { emptyDir: { medium: "Memory" } } },
    ...(tlsSecret ? [{ ...TLS, source: { secret: { secretName: tlsSecret, items } } }] : []),
  ];
}

/** A mounted socket goes stale when the runtime restarts, so its directory is mounted, unless that is all of /run. */
function socketMount(socket: string): Mount {
  const directory = path.dirname(socket);
  return ["/run", "/var/run"].includes(directory)
    ? hostPath("runtime", socket, "Socket", { readOnly: true })
    : hostPath("runtime", directory, "Directory", { readOnly: true });
}

function compilerMounts({ headers }: Host): Mount[] {
  if (!headers) return [];
  const mountPath = headers === "/usr" ? "/media/root/usr" : headers;
  return [
    { name: "bpf", mountPath: "/opt/kubearmor/BPF", source: { emptyDir: {} } },
    hostPath("modules", "/lib/modules", "Directory", { readOnly: true }),
    hostPath("headers", headers, "Directory", { mountPath, readOnly: true }),
    hostPath("os-release", "/etc/os-release", "File", { mountPath: "/media/root/etc/os-release", readOnly: true }),
  ];
}

function untracked({ namespace, untrackedNamespaces }: AgentSettings): string {
  return [...new Set(["kube-system", namespace, ...untrackedNamespaces])].join(",");
}

/** The agents apply it live. Every key is written, because they read a missing one as empty or zero. */
export function configMap(settings: AgentSettings): k8s.core.v1.ConfigMapArgs {
  const { defaultPosture, alertThrottling } = settings;
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadata(AGENT_CONFIG, settings.namespace, "kubearmor-configmap"),
    data: {
      cluster: settings.clusterName,
      defaultFilePosture: defaultPosture.file,
      defaultNetworkPosture: defaultPosture.network,
      defaultCapabilitiesPosture: defaultPosture.capabilities,
      visibility: settings.visibility.join(",") || "none",
      hostVisibility: settings.hostVisibility.join(",") || "none",
      untrackedNs: untracked(settings),
      alertThrottling: String(alertThrottling.enabled),
      maxAlertPerSec: String(alertThrottling.maxPerSecond),
      throttleSec: String(alertThrottling.seconds),
      ...Object.fromEntries(
        Object.entries(FLAG_DEFAULTS).map(([key, value]) => [key, flagValue(settings, key) ?? value]),
      ),
    },
  };
}

/** Settings with no argument of their own. The ConfigMap outranks their flags, so it repeats what a flag says. */
const FLAG_DEFAULTS = {
  defaultPostureLogs: "true",
  dropResourceFromProcessLogs: "false",
  enableIMA: "false",
  hostDefaultDevicePosture: "audit",
  matchArgs: "true",
};

function flagValue({ extraArgs, unsafeArgs }: AgentSettings, name: string): string | undefined {
  const given = [...extraArgs, ...unsafeArgs].map((flag) => flag.replace(/^-+/, "").split("="));
  const flag = given.findLast(([key]) => key === name);
  return flag && (flag[1] ?? "true");
}
