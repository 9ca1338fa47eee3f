/** How the agents are found in a cluster, and how their flags are read, whoever installed them. */
import { type Cluster, RESOURCES } from "../model/cluster.ts";
import { AGENT_APP } from "../model/installation.ts";
import type { Container, Controller } from "../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../model/names.ts";

/** Selects the agents' pods, and their DaemonSets. */
export const AGENTS = { labelSelector: `${KUBEARMOR_APP_LABEL}=${AGENT_APP}` };
export const AGENT_CONFIG_MAP = { labelSelector: `${KUBEARMOR_APP_LABEL}=kubearmor-configmap` };

export const findAgents = (cluster: Cluster): Promise<Controller[]> => cluster.list(RESOURCES.DaemonSet, AGENTS);

/** Whether some of a DaemonSet's pods are of an earlier template. */
export const isHalfway = ({ status = {} }: Controller): boolean =>
  (status.updatedNumberScheduled ?? 0) < (status.currentNumberScheduled ?? 0);

/** The value of a flag, as Go's flag package reads it: the last one wins, and one with no value is true. */
export function flagOf(
  { command = [], args = [] }: Pick<Container, "command" | "args">,
  name: string,
): string | undefined {
  const flags = [...command, ...args].map((flag) => flag.replace(/^-+/, "").split("="));
  const flag = flags.findLast(([key]) => key === name);
  return flag && (flag[1] ?? "true");
}

/** The items of a setting that lists them with commas between. */
export const itemsOf = (list: string): string[] => list.split(",").map((item) => item.trim());
