/** What this package adds to the agent's pod. Each is a Python script, run by the agent's own image. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import type * as k8s from "@pulumi/kubernetes";
import type { AgentSettings } from "../settings/agent.ts";
import { image, UNPRIVILEGED, type Container } from "./common.ts";
import type { Host } from "./pools.ts";

/** The agent writes its report to /tmp, which the containers share. */
export const SHARED_TMP = { name: "tmp", mountPath: "/tmp" };
export const HOST_PROC = { name: "proc", mountPath: "/host/procfs", readOnly: true };
export const HOST_APPARMOR = { name: "apparmor", mountPath: "/etc/apparmor.d" };
/** First on the agent's PATH, and empty in its image. */
export const COMMANDS = { name: "commands", mountPath: "/usr/local/sbin" };

const READY_FILE = "/tmp/labelled";
const IS_LABELLED = { exec: { command: ["test", "-e", READY_FILE] }, timeoutSeconds: 10 };

/** Where the labeller and the clean-up find what they share. */
export const SCRIPT_PATHS = variables({
  PROC_DIR: HOST_PROC.mountPath,
  APPARMOR_DIR: HOST_APPARMOR.mountPath,
  APPARMORFS_DIR: "/sys/kernel/security/apparmor",
  PROFILES_FILE: "/tmp/named-profiles",
});

export function variables(values: Record<string, string>): k8s.types.input.core.v1.EnvVar[] {
  return Object.entries(values).map(([name, value]) => ({ name, value }));
}

/** In the pod's spec rather than a ConfigMap, so that a change to it rolls out node by node, like the agent. */
export function python(script: string): string[] {
  const file = createRequire(import.meta.url).resolve(`#agent-scripts/${script}`);
  return ["python3", "-c", readFileSync(file, "utf8")];
}

function scriptContainer(settings: AgentSettings, name: string): Container {
  return {
    name,
    ...image(settings, "kubearmor"),
    command: python(`${name}.py`),
    resources: { requests: { cpu: "5m", memory: "32Mi" }, limits: { memory: "128Mi" } },
    // Only root can read the agent's report, or write the node's /etc/apparmor.d.
    securityContext: { ...UNPRIVILEGED, runAsUser: 0 },
  };
}

export function prepare(settings: AgentSettings): Container {
  return {
    ...scriptContainer(settings, "prepare"),
    env: variables({ COMMANDS_DIR: COMMANDS.mountPath, APPARMOR_DIR: HOST_APPARMOR.mountPath }),
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [COMMANDS, HOST_APPARMOR],
  };
}

export function labeller(settings: AgentSettings, host: Host, agent: { port: number; untracked: string }): Container {
  return {
    ...scriptContainer(settings, "labeller"),
    env: [
      { name: "NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
      ...SCRIPT_PATHS,
      ...variables({
        AGENT_PORT: String(agent.port),
        REPORT_FILE: "/tmp/karmorProbeData.cfg",
        READY_FILE,
        CREDENTIALS_DIR: "/var/run/secrets/kubernetes.io/serviceaccount",
        UNTRACKED_NAMESPACES: agent.untracked,
        HOST_POLICIES: String(settings.hostPolicies),
      }),
    ],
    // So a ready agent pod means a labelled node. Each probe starts a process, so they are frequent only until then.
    startupProbe: { ...IS_LABELLED, periodSeconds: 5, failureThreshold: 720 },
    readinessProbe: { ...IS_LABELLED, periodSeconds: 20 },
    volumeMounts: [SHARED_TMP, HOST_PROC, ...(host.appArmor ? [{ ...HOST_APPARMOR, readOnly: true }] : [])],
  };
}

/** A hook of the agent's container, since only that may unload a profile. */
export const cleanUp = (): Container["lifecycle"] => ({ preStop: { exec: { command: python("clean_up.py") } } });
