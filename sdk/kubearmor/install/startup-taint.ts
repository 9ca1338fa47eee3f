import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { isApiError, onApiError } from "../../model/errors.ts";
import type { Node } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";

const ATTEMPTS = 10;

export const hasTaint = ({ spec }: Node, key: string): boolean =>
  spec?.taints?.some((each) => each.key === key) ?? false;

/** Takes a startup taint that no agent will remove any more off every node, and says what is left to do. */
export async function retireTaint(cluster: Cluster, key: string): Promise<string> {
  const nodes = await cluster.list<Node>(RESOURCES.Node, {}, ({ metadata, spec }) => ({ metadata, spec }));
  const names = nodes.filter((node) => hasTaint(node, key)).map(({ metadata }) => metadata.name);
  for (const name of names) await removeTaint(cluster, name, key).catch(onApiError([404], () => undefined));
  const done = names.length > 0 ? ` It was taken off ${listSome(names)}.` : "";
  return `No agent removes the taint ${key} any more.${done} Take it out of your node groups, or their new nodes will run no workload.`;
}

async function removeTaint(cluster: Cluster, name: string, key: string, attempt = 1): Promise<void> {
  const node = await cluster.get<Node>(RESOURCES.Node, { name });
  if (!node) return;
  // A patch replaces the whole list. With the version, it fails if somebody else has changed the node since.
  const { resourceVersion } = node.metadata;
  const taints = node.spec?.taints?.filter((each) => each.key !== key);
  try {
    await cluster.patch(RESOURCES.Node, { name }, { metadata: { resourceVersion }, spec: { taints } });
  } catch (error) {
    if (!isApiError(error, 409) || attempt === ATTEMPTS) throw error;
    await removeTaint(cluster, name, key, attempt + 1);
  }
}
