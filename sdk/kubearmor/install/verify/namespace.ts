/** Where the throwaway pods run: in a namespace that the install confines, and that admits them. */
import { untrackedGap } from "../../injection/protection.ts";
import { RESOURCES, type Cluster } from "../../../model/cluster.ts";
import { InputError, isApiError } from "../../../model/errors.ts";
import type { KubeObject } from "../../../model/kubernetes.ts";
import { excerpt } from "../../../model/wording.ts";
import { isTerminating } from "../../../fleet/pod.ts";
import { isMeantToBeConfined, type Installed } from "../installed.ts";
import { podTemplate } from "./objects.ts";
import type { Patience } from "./patience.ts";
import type { Sample } from "./samples.ts";
import { trialName } from "./trial.ts";

const MOST_TRIED = 10;

/** `default` comes first, as it is nobody's. `chosen` is the user's own choice. */
export function candidateNamespaces(
  all: KubeObject[],
  installed: Installed,
  samples: Sample[],
  chosen?: string,
): KubeObject[] {
  const isTracked = (name: string): boolean =>
    samples.every(({ daemonSet }) => !untrackedGap(name, daemonSet, installed.untracked));
  const homes = all
    .filter((namespace) => !isTerminating(namespace) && isMeantToBeConfined(installed, namespace))
    .filter(({ metadata }) => isTracked(metadata.name));
  const isDefault = ({ metadata }: KubeObject): number => Number(metadata.name === "default");
  if (chosen === undefined) return homes.sort((a, b) => isDefault(b) - isDefault(a));
  const home = homes.find(({ metadata }) => metadata.name === chosen);
  if (home) return [home];
  throw new InputError(
    `namespace: ${chosen} does not exist, or KubeArmor leaves it alone, so nothing can be proved there. ` +
      "Name one that is confined, or none.",
  );
}

export async function admittingNamespace(
  cluster: Cluster,
  candidates: KubeObject[],
  sample: Sample,
  patience: Patience,
): Promise<{ home: KubeObject } | { refusal: string }> {
  let refusal: string | undefined;
  for (const home of candidates.slice(0, MOST_TRIED)) {
    const [namespace, name] = [home.metadata.name, trialName()];
    const { metadata, spec } = podTemplate(home, name, sample, patience);
    try {
      await cluster.create(RESOURCES.Pod, { metadata: { ...metadata, namespace, name }, spec }, { dryRun: true });
      return { home };
    } catch (error) {
      if (!isApiError(error, 400, 403, 404, 422)) throw error;
      refusal ??= `No namespace that was tried admits the pod; in ${namespace}: ${excerpt(error.message)}.`;
    }
  }
  return { refusal: refusal ?? "No namespace is both injected and tracked yet, so there is nowhere to run the pod." };
}
