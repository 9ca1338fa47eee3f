/** What a preview and an update say of `agent.startupTaint`. */
import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../../sdk/cluster/index.ts";
import { describeHolds, isStranded, startupTaintOf } from "../../sdk/kubearmor/injection/startup-taint.ts";
import { readAgentNodes } from "../../sdk/kubearmor/install/installed.ts";
import { hasTaint } from "../../sdk/kubearmor/install/startup-taint.ts";
import type { Connection } from "../../sdk/model/cluster.ts";
import type { Controller, Node } from "../../sdk/model/kubernetes.ts";
import { listSome } from "../../sdk/model/wording.ts";
import type { Target } from "../lifecycle/host/lifecycle.ts";
import { warn } from "./log.ts";
import { survey } from "./survey.ts";

/** `found.agents`: the DaemonSets that are installed now. */
export function taintChangeWarnings(
  wanted: string | undefined,
  found?: { nodes: Node[]; agents: Controller[] },
): string[] {
  const installed = new Set(found?.agents.flatMap(({ spec }) => startupTaintOf(spec.template) ?? []));
  const nodesWith = (key: string): string =>
    listSome(found?.nodes.filter((node) => hasTaint(node, key)).map(({ metadata }) => metadata.name) ?? []);
  const retired = [...installed]
    .filter((key) => key !== wanted)
    .map((key) => {
      const opened =
        nodesWith(key) && ` This update takes it off ${nodesWith(key)}, whether or not an agent enforces there.`;
      return `No agent will remove the taint ${key} any more. Take it out of your node groups first, or their new nodes will run no workload.${opened}`;
    });
  if (wanted === undefined || installed.has(wanted) || !nodesWith(wanted)) return retired;
  const adopted =
    `The taint ${wanted} is on ${nodesWith(wanted)} already, and goes from each node once its agent enforces. If it ` +
    "has another purpose, give startupTaint a key of its own.";
  return [...retired, adopted];
}

export function warnOfStrandedNodes(
  component: pulumi.Resource,
  startupTaint: pulumi.Input<string | undefined>,
  connection: pulumi.Output<Target>,
): void {
  pulumi.output(startupTaint).apply((key) => {
    if (key === undefined) return;
    survey(component, connection, "the tainted nodes", async (target) => {
      for (const message of await strandedWarnings(target)) await warn(message, component);
    });
  });
}

function strandedWarnings(connection: Connection): Promise<string[]> {
  return withCluster(connection, async (cluster) => {
    const [nodes, now] = await Promise.all([readAgentNodes(cluster), cluster.serverTime()]);
    return describeHolds(nodes.holds(now).filter(isStranded));
  });
}
