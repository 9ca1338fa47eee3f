/** The proof that an injector works, where it is known only by what it leaves on a pod. */
import type { Cluster } from "../../model/cluster.ts";
import type { Labels, Pod } from "../../model/kubernetes.ts";
import type { PodTest } from "../../model/policy.ts";
import { probePod, tryCreation } from "./admission-path.ts";
import { carries } from "./generic.ts";
import { type Proof, NO_NAMESPACE, refusedDryRun } from "./proof.ts";
import type { Registration } from "./registration.ts";
import { explainSilence } from "./silence.ts";

const CONTROL_LABEL = "pulumi-kubearmor/control";

/**
 * The match condition by which a control pod skips the injector. Comparing that pod with an injected one shows what the
 * injector did, apart from the rest of admission. It applies only to dry runs, so no real pod can opt out by the label.
 * It names one revision of the registration, so an API server that still has an older one proves nothing.
 */
export function skipsControl(revision: string): string {
  const label = `object.metadata.?labels[?"${CONTROL_LABEL}"].orValue("")`;
  return `!(request.?dryRun.orValue(false) && ${label} == ${JSON.stringify(revision)})`;
}

export interface InjectorCheck {
  /** As given to `skipsControl`. */
  revision: string;
  carries: PodTest;
  probe: { labels: Labels; annotations: Labels; image: string };
}

/**
 * Every namespace up to this many is tried, since one namespace's Pod Security level or quota may refuse a sidecar that
 * another's takes.
 */
const MOST_NAMESPACES = 25;

const UNREACHABLE =
  "Check carries (an init container that ends does not count), path and probe; that the injector serves the certificate in its Secret; and that the API server can reach its pods.";

function podFor(namespace: string, probe: InjectorCheck["probe"], more?: Labels): Pod {
  // Some sidecars use the pod's token, and their injectors refuse a pod that has none.
  const spec = { automountServiceAccountToken: undefined };
  return probePod(namespace, { ...probe, labels: { ...probe.labels, ...more }, spec });
}

async function proveIn(cluster: Cluster, namespace: string, check: InjectorCheck): Promise<Proof> {
  const control = await tryCreation(cluster, podFor(namespace, check.probe, { [CONTROL_LABEL]: check.revision }));
  if (typeof control === "string") return refusedDryRun(control);
  const pod = await tryCreation(cluster, podFor(namespace, check.probe), { suspectsWebhook: true });
  if (typeof pod === "string") {
    return {
      verdict: "blocks",
      detail: `a pod in ${namespace} is admitted without the injector, and refused with it: ${pod}.`,
    };
  }
  if (!carries(pod, check.carries)) return { verdict: "silent", detail: "a dry-run pod lacks what carries names." };
  if (!carries(control, check.carries)) return { verdict: "injects", detail: "a new pod is injected." };
  return {
    verdict: "bare",
    detail: "a dry-run pod has what carries names without it too. Is the injector registered twice?",
  };
}

/** A refusal switches the webhook off, so a moment's trouble of the API server's own must not count as one. */
async function proveTwiceIfRefused(cluster: Cluster, namespace: string, check: InjectorCheck): Promise<Proof> {
  const proof = await proveIn(cluster, namespace, check);
  return proof.verdict === "blocks" ? proveIn(cluster, namespace, check) : proof;
}

/** One attempt, by dry runs alone. It is enough that one of `namespaces` is injected, if none has its pods refused. */
export async function proveInjector(
  cluster: Cluster,
  namespaces: readonly string[],
  registration: Registration | undefined,
  check: InjectorCheck,
): Promise<Proof> {
  const proofs = await Promise.all(
    namespaces.slice(0, MOST_NAMESPACES).map((namespace) => proveTwiceIfRefused(cluster, namespace, check)),
  );
  const [proof] = ["blocks", "injects", "bare", "silent", "untested"].flatMap((wanted) =>
    proofs.filter(({ verdict }) => verdict === wanted),
  );
  if (proof?.verdict !== "silent") return proof ?? NO_NAMESPACE;
  return { ...proof, detail: `${proof.detail} ${await explainSilence(cluster, registration, UNREACHABLE)}` };
}
