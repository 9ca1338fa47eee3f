/** A suspension's record: a ConfigMap of its own, so that nothing which owns the policy can undo it. */
import { z } from "zod";
import { type Cluster, type ObjectRef, RESOURCES } from "../model/cluster.ts";
import { digest } from "../model/digest.ts";
import { onApiError } from "../model/errors.ts";
import { policyKinds } from "../model/installation.ts";
import type { ConfigMap } from "../model/kubernetes.ts";
import type { PolicySpec } from "../model/security-policy/flatten.ts";
import type { Suspension } from "../model/suspension.ts";
import { parseJson } from "../model/text.ts";

/** Not beside the policy, where whoever may write a ConfigMap could lift it. */
export const SUSPENSION_NAMESPACE = "kube-system";
export const SUSPENSION_LABEL = "pulumi-kubearmor/suspension";

const spec = z.custom<PolicySpec>((value) => typeof value === "object" && value !== null);

const original = z.object({
  kind: z.enum(policyKinds),
  /** The policy's own name, or that of a rollout's copy of it. */
  name: z.string(),
  spec,
  /** What its suspended form must go on permitting, so that no pod gets stricter. */
  grants: spec.optional(),
});

/** A policy as it was when it was suspended. */
export type Original = z.output<typeof original>;

export interface SuspensionRecord extends Suspension {
  originals: Original[];
  /** Digests of the other policies' Allow rules and of the postures, which decide with it what is blocked. */
  reliesOn: string[];
}

export const policyName = ({ namespace, name }: ObjectRef): string => (namespace ? `${namespace}/${name}` : name);

export const recordRef = (policy: string): Required<ObjectRef> => ({
  namespace: SUSPENSION_NAMESPACE,
  name: `kubearmor-suspension-${digest(policy).slice(0, 16)}`,
});

export function encode({ originals, reliesOn, ...fields }: SuspensionRecord): object {
  const metadata = { ...recordRef(fields.policy), labels: { [SUSPENSION_LABEL]: "true" } };
  return { metadata, data: { ...fields, originals: JSON.stringify(originals), reliesOn: reliesOn.join(" ") } };
}

/** A record that has been damaged still suspends. */
export function decode({ data = {} }: ConfigMap): SuspensionRecord {
  const { policy = "", by = "somebody", at = "an unknown time", reliesOn = "" } = data;
  const originals = z.array(original).catch([]).parse(parseJson(data.originals));
  return { policy, by, at, originals, reliesOn: reliesOn.split(" ").filter(Boolean) };
}

/** The cluster's suspensions, by name. It takes one request, and `list` on the ConfigMaps of `kube-system`. */
export async function readSuspensions(cluster: Cluster): Promise<SuspensionRecord[]> {
  const query = { namespace: SUSPENSION_NAMESPACE, labelSelector: SUSPENSION_LABEL };
  const records = (await cluster.list<ConfigMap>(RESOURCES.ConfigMap, query)).map(decode);
  return records.filter(({ policy }) => policy !== "").sort((a, b) => (a.policy < b.policy ? -1 : 1));
}

/** Undefined for a user who may not list them. */
export const readSuspensionsIfAllowed = (cluster: Cluster): Promise<SuspensionRecord[] | undefined> =>
  readSuspensions(cluster).catch(onApiError([403], () => undefined));

export function suspensionOf<Found extends Suspension>(
  { metadata }: { metadata: ObjectRef },
  suspensions: readonly Found[],
): Found | undefined {
  const name = policyName(metadata);
  return suspensions.find(({ policy }) => policy === name);
}

/** What a report shows of a record. */
export const summaryOf = ({ policy, by, at }: Suspension): Suspension => ({ policy, by, at });
