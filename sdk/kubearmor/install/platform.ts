/** The managed platforms that an install has to tell apart. */
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { InputError, messageOf } from "../../model/errors.ts";
import { providerOf } from "../../model/provider-namespaces.ts";
import { probePod, tryCreation } from "../../restart/injectors/admission-path.ts";

export const SCC = { apiVersion: "security.openshift.io/v1", kind: "SecurityContextConstraints" };

export async function isOpenShift(cluster: Cluster): Promise<boolean> {
  return (await cluster.resolve(SCC.apiVersion, SCC.kind)) !== undefined;
}

export async function providerNamespaces(cluster: Cluster): Promise<string[]> {
  const all = await cluster.list(RESOURCES.Namespace);
  return all.flatMap(({ metadata }) => (providerOf(metadata) ? metadata.name : [])).sort();
}

/** Standard clusters serve Autopilot's API group too, and may have some of its nodes, so neither is proof. */
export async function isAutopilot(cluster: Cluster): Promise<boolean> {
  const nodes = await cluster.list(RESOURCES.Node, {}, ({ metadata: { name, uid } }) => ({ metadata: { name, uid } }));
  if (nodes.length > 0) return nodes.every(({ metadata }) => metadata.name.startsWith("gk3-"));
  // An idle Autopilot cluster has no node. Its admission webhook, whose rules are named autogke-*, still answers.
  if (!(await cluster.resolve("auto.gke.io/v1", "AllowlistedWorkload"))) return false;
  const answer = await tryCreation(cluster, probePod("default", { spec: { hostNetwork: true } })).catch(messageOf);
  return typeof answer === "string" && /autogke-|Autopilot/.test(answer);
}

export function refuseAutopilot(autopilot: boolean): void {
  if (!autopilot) return;
  throw new InputError(
    "This is a GKE Autopilot cluster. It forbids the host's network, paths and capabilities, without which " +
      "KubeArmor's agent cannot run. Nothing was changed. Install into a GKE Standard cluster.",
  );
}
