/** Where the throwaway pods run: in a namespace that the install confines, and that admits them. */
import type { Cluster } from "../../../model/cluster.ts";
import { InputError } from "../../../model/errors.ts";
import type { KubeObject } from "../../../model/kubernetes.ts";
import { tryCreation } from "../../../restart/injectors/admission-path.ts";
import type { Facts } from "../../coverage/gaps.ts";
import { untrackedGap } from "../../injection/protection.ts";
import { isMeantToBeConfined, probeNamespaces } from "../installed.ts";
import { podTemplate } from "./objects.ts";
import type { Sample } from "./samples.ts";
import type { Timeouts } from "./timeouts.ts";

const MOST_TRIED = 10;

/** `chosen` is the user's own choice. */
export function candidateNamespaces({ nodes, installed }: Facts, samples: Sample[], chosen?: string): KubeObject[] {
  const isProtected = (namespace: KubeObject): boolean =>
    isMeantToBeConfined(installed, namespace) &&
    samples.every(({ daemonSet }) => !untrackedGap(namespace.metadata.name, daemonSet, installed.untracked));
  const names = probeNamespaces(nodes.fleet.all("Namespace"), isProtected).filter((name) => name === (chosen ?? name));
  if (names.length > 0 || chosen === undefined) return names.flatMap((name) => nodes.fleet.namespace(name) ?? []);
  throw new InputError(
    `namespace: ${chosen} does not exist, or KubeArmor leaves it alone, so nothing can be proved there. ` +
      "Name one that is confined, or none.",
  );
}

export async function admittingNamespace(
  cluster: Cluster,
  candidates: KubeObject[],
  sample: Sample,
  timeouts: Timeouts,
): Promise<{ home: KubeObject } | { refusal: string }> {
  let refusal: string | undefined;
  for (const home of candidates.slice(0, MOST_TRIED)) {
    const namespace = home.metadata.name;
    const { metadata, spec } = podTemplate(home, "dry-run", sample, timeouts);
    const answer = await tryCreation(cluster, { metadata: { ...metadata, namespace }, spec });
    if (typeof answer !== "string") return { home };
    refusal ??= `No namespace that was tried admits the pod; in ${namespace}: ${answer}.`;
  }
  return { refusal: refusal ?? "No namespace is both injected and tracked yet, so there is nowhere to run the pod." };
}
