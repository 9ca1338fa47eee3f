/** What this package adds to the agent's pod. Each is a Python script, run by the agent's own image. */
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import type * as k8s from "@pulumi/kubernetes";
import { digest } from "../../sdk/model/digest.ts";
import { SCRIPTS_APP } from "../../sdk/model/installation.ts";
import { type AgentSettings, tlsSecrets } from "../settings/agent.ts";
import { image, metadata, UNPRIVILEGED, type Container } from "./common.ts";
import type { Host } from "./pools.ts";

/** The agent writes its report to /tmp, which the containers share. */
export const SHARED_TMP = { name: "tmp", mountPath: "/tmp" };
export const HOST_PROC = { name: "proc", mountPath: "/host/procfs", readOnly: true };
export const HOST_APPARMOR = { name: "apparmor", mountPath: "/etc/apparmor.d" };
export const SECURITYFS = { name: "securityfs", mountPath: "/sys/kernel/security" };
/** The agent's own /etc/apparmor.d, from which nothing is loaded but by the sidecar. */
export const AGENT_APPARMOR = { name: "agent-profiles", mountPath: "/agent-profiles" };
export const SCRIPTS = { name: "scripts", mountPath: "/scripts", readOnly: true };
/** First on the agent's PATH, and empty in its image. */
export const COMMANDS = { name: "commands", mountPath: "/usr/local/sbin" };

export const TLS = { name: "tls", mountPath: "/var/lib/kubearmor/tls", readOnly: true };

const READY_FILE = "/tmp/labelled";
const IS_LABELLED = { exec: { command: ["test", "-e", READY_FILE] }, timeoutSeconds: 10 };

/** To load profiles, and to read the kernel's audit log. */
export const SIDECAR_CAPABILITIES = ["MAC_ADMIN", "AUDIT_READ"];

export function variables(values: Record<string, string>): k8s.types.input.core.v1.EnvVar[] {
  return Object.entries(values).map(([name, value]) => ({ name, value }));
}

const scriptPath = (script: string): string => createRequire(import.meta.url).resolve(`#agent-scripts/${script}`);

/** A script of one file, as a container's command. */
export const python = (script: string): string[] => ["python3", "-c", readFileSync(scriptPath(script), "utf8")];

const OF_OTHER_PODS = ["relay_proxy.py", "verify.py"];

/** It is named after its contents, so a change rolls out node by node, like the agent, and old pods keep their own. */
export function scriptsConfigMap(namespace: string): k8s.core.v1.ConfigMapArgs & { metadata: { name: string } } {
  const all = readdirSync(path.dirname(scriptPath("labeller.py")));
  const names = all.filter((name) => name.endsWith(".py") && !OF_OTHER_PODS.includes(name));
  const data = Object.fromEntries(names.map((name) => [name, readFileSync(scriptPath(name), "utf8")]));
  const name = `${SCRIPTS_APP}-${digest(data).slice(0, 10)}`;
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { ...metadata(name, namespace, SCRIPTS_APP), name },
    immutable: true,
    data,
  };
}

function scriptContainer(settings: AgentSettings, name: string): Container {
  return {
    name,
    ...image(settings, "kubearmor"),
    command: ["python3", `${SCRIPTS.mountPath}/${name}.py`],
    resources: { requests: { cpu: "5m", memory: "32Mi" }, limits: { memory: "128Mi" } },
    // Only root can read the agent's report, or write the node's /etc/apparmor.d.
    securityContext: { ...UNPRIVILEGED, runAsUser: 0 },
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
}

const profileSettings = ({ unsafeUnloadProfiles }: AgentSettings): Record<string, string> => ({
  APPARMOR_DIR: HOST_APPARMOR.mountPath,
  OFFERS_DIR: `${AGENT_APPARMOR.mountPath}/offered`,
  PROFILE_WRITER: unsafeUnloadProfiles ? "agent" : "sidecar",
});

export function prepare(settings: AgentSettings): Container {
  return {
    ...scriptContainer(settings, "prepare"),
    env: variables({ COMMANDS_DIR: COMMANDS.mountPath, ...profileSettings(settings) }),
    volumeMounts: [SCRIPTS, COMMANDS, HOST_APPARMOR, AGENT_APPARMOR],
  };
}

/** What the sidecar needs beyond labelling, where the node may have AppArmor. */
const PROFILE_WRITER = {
  // The limit is for AppArmor's parser, which runs only while a profile changes.
  resources: { requests: { cpu: "5m", memory: "40Mi" }, limits: { memory: "1Gi" } },
  securityContext: {
    ...UNPRIVILEGED,
    runAsUser: 0,
    capabilities: { drop: ["ALL"], add: SIDECAR_CAPABILITIES },
    // The runtime's default profile closes /sys/kernel/security.
    appArmorProfile: { type: "Unconfined" },
  },
} satisfies Partial<Container>;

export function labeller(settings: AgentSettings, host: Host, agent: { port: number; untracked: string }): Container {
  const fields = { NODE_NAME: "spec.nodeName", POD_NAME: "metadata.name", POD_NAMESPACE: "metadata.namespace" };
  // The kernel's feed asks for the same client certificate as the agent's.
  const hasTls = host.appArmor && tlsSecrets(settings).agent !== undefined;
  const forProfiles = [HOST_APPARMOR, SECURITYFS, AGENT_APPARMOR, ...(hasTls ? [TLS] : [])];
  return {
    ...scriptContainer(settings, "labeller"),
    ...(host.appArmor && PROFILE_WRITER),
    env: [
      ...Object.entries(fields).map(([name, fieldPath]) => ({ name, valueFrom: { fieldRef: { fieldPath } } })),
      ...variables({
        ...profileSettings(settings),
        PROC_DIR: HOST_PROC.mountPath,
        APPARMORFS_DIR: `${SECURITYFS.mountPath}/apparmor`,
        SCRATCH_FILE: "/tmp/profile",
        AGENT_PORT: String(agent.port),
        REPORT_FILE: "/tmp/karmorProbeData.cfg",
        READY_FILE,
        CREDENTIALS_DIR: "/var/run/secrets/kubernetes.io/serviceaccount",
        UNTRACKED_NAMESPACES: agent.untracked,
        HOST_POLICIES: String(settings.hostPolicies),
        ...(hasTls && { TLS_DIR: TLS.mountPath }),
        ...(settings.startupTaint && { STARTUP_TAINT: settings.startupTaint }),
      }),
    ],
    // So a ready agent pod means a labelled node. Each probe starts a process, so they are frequent only until then.
    startupProbe: { ...IS_LABELLED, periodSeconds: 5, failureThreshold: 720 },
    readinessProbe: { ...IS_LABELLED, periodSeconds: 20 },
    volumeMounts: [SCRIPTS, SHARED_TMP, HOST_PROC, ...(host.appArmor ? forProfiles : [])],
  };
}
