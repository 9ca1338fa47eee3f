/** A trial turns on the visibility that it needs. Several may share a namespace, and the last one puts it back. */
import { type AgentConfig, visibilityIn } from "../../kubearmor/agent-config.ts";
import {
  autoVisibility,
  hasOwnVisibility,
  visibilityOf,
  WIDENED_ANNOTATION,
} from "../../kubearmor/audit-visibility.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { VISIBILITY_ANNOTATION } from "../../model/security-policy/namespace-settings.ts";
import { editBorrowed } from "../../cluster/borrow.ts";

interface Widening {
  before: string | null;
  during: string;
  trials: string[];
}

/** Where the owner has set another visibility since, that is the one to go back to. */
function wideningOf({ metadata: { annotations = {} } }: KubeObject): Widening | undefined {
  const text = annotations[WIDENED_ANNOTATION];
  if (text === undefined) return undefined;
  const widening = JSON.parse(text) as Widening;
  const present = annotations[VISIBILITY_ANNOTATION] ?? null;
  return present === widening.during ? widening : { ...widening, before: present };
}

const annotated = (visibility: string | null | undefined, widening: Widening | null): { metadata: object } => ({
  metadata: {
    annotations: { [VISIBILITY_ANNOTATION]: visibility, [WIDENED_ANNOTATION]: widening && JSON.stringify(widening) },
  },
});

export function widenVisibility(
  cluster: Cluster,
  { id, name, kinds, config }: { id: string; name: string; kinds: string[]; config: AgentConfig },
): Promise<void> {
  return editBorrowed(cluster, RESOURCES.Namespace, { name }, (namespace) => {
    const present = visibilityIn(namespace, config).filter((word) => word !== "none");
    const [earlier, isOwn] = [wideningOf(namespace), hasOwnVisibility(visibilityOf(namespace))];
    // What the controller has added goes with the last Audit rule that needs it, unless a trial holds it.
    const lasting = isOwn ? present : config.visibility;
    if (!earlier && kinds.every((kind) => lasting.includes(kind))) return undefined;
    const words = [...new Set([...present, ...kinds])];
    const during = isOwn ? words.join(",") : autoVisibility(words);
    const before = earlier ? earlier.before : (visibilityOf(namespace) ?? null);
    return annotated(during, { before, during, trials: [...new Set([...(earlier?.trials ?? []), id])] });
  });
}

export async function restoreVisibility(cluster: Cluster, id: string): Promise<void> {
  const widened = (await cluster.list(RESOURCES.Namespace)).filter((each) => wideningOf(each)?.trials.includes(id));
  const restore = ({ metadata: { name } }: KubeObject): Promise<void> =>
    editBorrowed(cluster, RESOURCES.Namespace, { name }, (namespace) => {
      const widening = wideningOf(namespace);
      if (!widening) return undefined;
      const trials = widening.trials.filter((trial) => trial !== id);
      return trials.length > 0 ? annotated(undefined, { ...widening, trials }) : annotated(widening.before, null);
    });
  await Promise.all(widened.map(restore));
}
