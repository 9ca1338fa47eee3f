/** The proof that an injector works, where it is known only by what it leaves on a pod. */
import type { Cluster } from "../../model/cluster.ts";
import type { Labels, Pod, PodSpec } from "../../model/kubernetes.ts";
import type { PodTest } from "../../model/policy.ts";
import { probePod, tryCreation } from "./admission-path.ts";
import { carries } from "./generic.ts";
import type { Proof } from "../../kubearmor/injection/proof.ts";
import type { Registration } from "./registration.ts";
import { explainSilence } from "./silence.ts";

const CONTROL_LABEL = "pulumi-kubearmor/control";

/**
 * The match condition that keeps the injector from a control pod, which tells its doing from the rest of admission's.
 * It holds only in a dry run, so no real pod escapes by the label; and only for one revision of the registration, so
 * that an API server which has not taken that up yet proves nothing.
 */
export function skipsControl(revision: string): string {
  const label = `object.metadata.?labels[?"${CONTROL_LABEL}"].orValue("")`;
  return `!(request.?dryRun.orValue(false) && ${label} == ${JSON.stringify(revision)})`;
}

export interface InjectorTrial {
  /** As given to `skipsControl`. */
  revision: string;
  carries: PodTest;
  probe: { labels: Labels; annotations: Labels; image: string };
}

/** Each is tried, since one namespace's Pod Security level or quota may refuse a sidecar that another's takes. */
const MOST_NAMESPACES = 25;

const UNREACHABLE =
  "Check carries (an init container that ends does not count), path and probe; that the injector serves the certificate in its Secret; and that the API server can reach its pods.";

/** Some sidecars use the pod's token, or inherit its security context. */
const LIKE_AN_APPLICATION = {
  automountServiceAccountToken: undefined,
  securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
} as Partial<PodSpec>;

function podFor(namespace: string, { labels, annotations, image }: InjectorTrial["probe"], more?: Labels): Pod {
  const pod = probePod(namespace, { image, spec: LIKE_AN_APPLICATION });
  return { ...pod, metadata: { ...pod.metadata, labels: { ...pod.metadata.labels, ...labels, ...more }, annotations } };
}

async function proveIn(cluster: Cluster, namespace: string, trial: InjectorTrial): Promise<Proof> {
  const control = await tryCreation(cluster, podFor(namespace, trial.probe, { [CONTROL_LABEL]: trial.revision }));
  if (typeof control === "string")
    return { verdict: "untested", detail: `the cluster refuses a dry-run pod: ${control}.` };
  const pod = await tryCreation(cluster, podFor(namespace, trial.probe), { suspectsWebhook: true });
  if (typeof pod === "string") {
    return {
      verdict: "blocks",
      detail: `a pod in ${namespace} is admitted without the injector, and refused with it: ${pod}.`,
    };
  }
  if (!carries(pod, trial.carries)) return { verdict: "silent", detail: "a dry-run pod lacks what carries names." };
  if (!carries(control, trial.carries)) return { verdict: "injects", detail: "a new pod is injected." };
  return {
    verdict: "bare",
    detail: "a dry-run pod has what carries names without it too. Is the injector registered twice?",
  };
}

/** A refusal switches the webhook off, so a moment's trouble of the API server's own must not count as one. */
async function proveTwiceIfRefused(cluster: Cluster, namespace: string, trial: InjectorTrial): Promise<Proof> {
  const proof = await proveIn(cluster, namespace, trial);
  return proof.verdict === "blocks" ? proveIn(cluster, namespace, trial) : proof;
}

/** One attempt, by dry runs alone. It is enough that one of `namespaces` is injected, if none has its pods refused. */
export async function proveInjector(
  cluster: Cluster,
  namespaces: readonly string[],
  registration: Registration | undefined,
  trial: InjectorTrial,
): Promise<Proof> {
  const proofs = await Promise.all(
    namespaces.slice(0, MOST_NAMESPACES).map((namespace) => proveTwiceIfRefused(cluster, namespace, trial)),
  );
  const [proof] = ["blocks", "injects", "bare", "silent", "untested"].flatMap((wanted) =>
    proofs.filter(({ verdict }) => verdict === wanted),
  );
  if (proof?.verdict !== "silent") return proof ?? { verdict: "untested", detail: "no namespace is injected yet." };
  return { ...proof, detail: `${proof.detail} ${await explainSilence(cluster, registration, UNREACHABLE)}` };
}
