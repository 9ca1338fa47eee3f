/** Why a webhook that fails open gives no answer. The API server says so only in its own log. */
import { X509Certificate } from "node:crypto";
import { isReady } from "../../fleet/pod.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import type { KubeObject, Labels, Pod } from "../../model/kubernetes.ts";
import type { Registration } from "./registration.ts";

/** `unreachable` is the advice for when nothing else is found wrong. */
export async function explainSilence(
  cluster: Cluster,
  registration: Registration | undefined,
  unreachable: string,
): Promise<string> {
  const service = registration?.webhooks?.[0]?.clientConfig?.service;
  const cause = service && (await findCause(cluster, service).catch(onApiError([403], () => undefined)));
  if (cause === null) return unreachable;
  return cause ?? `Check that its pods are Ready and that its certificate has not expired. ${unreachable}`;
}

/** What is wrong with the webhook's Service, pods or certificate. Null if they are all in order. */
async function findCause(cluster: Cluster, ref: { namespace: string; name: string }): Promise<string | null> {
  const { namespace, name } = ref;
  const service = await cluster.get<KubeObject & { spec: { selector?: Labels } }>(RESOURCES.Service, ref);
  if (!service) return `Its Service ${namespace}/${name} does not exist; run pulumi up --refresh.`;
  if (!service.spec.selector) return null;
  const labelSelector = Object.entries(service.spec.selector)
    .map((label) => label.join("="))
    .join();
  const pods = await cluster.list<Pod>(RESOURCES.Pod, { namespace, labelSelector });
  if (!pods.some(isReady)) return `No pod of its Service ${namespace}/${name} is Ready.`;

  const volumes = pods.flatMap(({ spec }) => spec.volumes ?? []);
  for (const secretName of new Set(volumes.flatMap(({ secret }) => secret?.secretName ?? []))) {
    const secret = await cluster.get<{ data?: Labels }>(RESOURCES.Secret, { namespace, name: secretName });
    const end = expiryOf(secret?.data?.["tls.crt"]);
    if (end && end.getTime() <= (await cluster.serverTime())) {
      return (
        `Its certificate, in the Secret ${namespace}/${secretName}, expired at ${end.toISOString()}. ` +
        "Renew it: pulumi up does, unless cert-manager or Helm issued it."
      );
    }
  }
  return null;
}

function expiryOf(encoded: string | undefined): Date | undefined {
  try {
    return new X509Certificate(Buffer.from(encoded ?? "", "base64")).validToDate;
  } catch {
    return undefined; // The Secret holds something else.
  }
}
