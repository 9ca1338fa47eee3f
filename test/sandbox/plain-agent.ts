// The agent of an install that is made without Pulumi. It has no sidecar, which spares each node a Python process.
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { NEVER_BLOCKED } from "../../sdk/model/names.ts";
import { waitFor } from "../support/wait.ts";
import { daemonSet } from "../support/workloads.ts";
import { ignoring } from "./api.ts";
import type { ContainerContext } from "./containers.ts";
import { BASE_RULES } from "./kernel.ts";
import type { InstallOptions } from "./kubearmor-install.ts";
import { isAgent } from "./pods.ts";

export const hasNoSidecar = (pod: any): boolean => isAgent(pod) && pod.spec.containers.length === 1;

/** Like Helm's, the agent has upstream's faults. Otherwise it is cured of them. */
export function agentObjects({ likeHelm }: InstallOptions): object[] {
  const agent = (container: object, pod: object) =>
    daemonSet("kubearmor", {
      labels: { "kubearmor-app": "kubearmor" },
      annotations: likeHelm ? undefined : NEVER_BLOCKED,
      container: { name: "kubearmor", image: "kubearmor/kubearmor:v1.7.4", ...container },
      pod: { tolerations: [{ operator: "Exists" }], nodeSelector: { "kubernetes.io/os": "linux" }, ...pod },
    });
  if (likeHelm) return [agent({}, {})];
  const name = "commands";
  return [
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { "aa-disable": "#!/bin/sh\n" } },
    agent(
      { volumeMounts: [{ name, mountPath: "/usr/local/sbin" }] },
      { volumes: [{ name, configMap: { name, defaultMode: 0o755 } }] },
    ),
  ];
}

/** Labels the node: once, as upstream's operator does, or else as the agent comes and goes. */
export function imitateSidecar(
  { node, api, signal }: ContainerContext,
  { likeHelm }: InstallOptions,
): Promise<unknown> {
  let labelled: Promise<unknown> = Promise.resolve();
  let outage: string | null = null;
  const label = (value: string) => {
    outage = value.endsWith("pending") ? (outage ?? randomUUID()) : null;
    const patch = { metadata: { labels: { "kubearmor.io/enforcer": value, "kubearmor.io/outage": outage } } };
    const write = () => api.patch(`/api/v1/nodes/${node.name}`, patch).catch(ignoring(404));
    const isDone = () =>
      write()
        .then(Boolean, () => false)
        .then((written) => written || signal.aborted);
    return (labelled = labelled.then(() => waitFor(`the label of ${node.name}`, isDone)));
  };
  if (likeHelm) return label(node.enforcer);

  mkdirSync(path.join(node.root, BASE_RULES), { recursive: true });
  writeFileSync(path.join(node.root, BASE_RULES, "sandbox"), "signal (receive) peer=runc,\n");
  const pending = () => (node.enforcer === "none" ? "pending" : `${node.enforcer}-pending`);
  let hasBeenUp = false;
  return new Promise((resolve) => {
    signal.addEventListener("abort", () => hasBeenUp && label(pending()));
    node.agent.follow(signal, () => {
      // An agent that has never been up has named no enforcer.
      if (node.agent.isUp) resolve(label(node.enforcer));
      else void label(hasBeenUp ? pending() : "pending");
      hasBeenUp ||= node.agent.isUp;
    });
  });
}
