import { sharingCluster } from "../../sdk/cluster/shared.ts";
import { InputError, isApiError, messageOf } from "../../sdk/model/errors.ts";
import { type PolicyObject, policyType } from "../../sdk/model/security-policy/flatten.ts";
import { listSome } from "../../sdk/model/wording.ts";
import { suspendedTag } from "../../sdk/policies/suspension/form.ts";
import { policyName, suspensionOf, type SuspensionRecord } from "../../sdk/kubearmor/suspensions.ts";
import { userError } from "../support/user-error.ts";
import type { Subject } from "./impact.ts";

/** The suspensions of these policies, as they are now. An update that might undo one which it cannot read fails. */
export async function suspensionsOf(subject: Subject, policies: PolicyObject[]): Promise<SuspensionRecord[]> {
  const { component, reading, isPreview } = subject;
  try {
    const all = await reading.suspensionsNow();
    return policies.flatMap((policy) => suspensionOf(policy, all) ?? []);
  } catch (error) {
    const cause = `It cannot be seen which policies are suspended. ${messageOf(error)}`;
    // The Kubernetes provider may get by with fewer rights, or with a kubeconfig that cannot be used here.
    const isLasting = isApiError(error, 403) || error instanceof InputError;
    if (!isPreview && !isLasting) throw userError(cause, component);
    const suspended = isLasting ? await inSuspendedForm(subject, policies) : [];
    if (suspended.length > 0) throw userError(`${cause}\nThat of ${listSome(suspended)} would be undone.`, component);
    await reading.warnOnce(cause, component);
    return [];
  }
}

/** Somebody may have suspended a policy after its spec was decided, and before Pulumi wrote it. */
export async function keepSuspended(subject: Subject, policies: PolicyObject[]): Promise<void> {
  const suspensions = await suspensionsOf(subject, policies);
  if (suspensions.length === 0) return;
  const { holdSuspensions } = await import("../../sdk/policies/suspension/hold.ts");
  await sharingCluster(subject.reading.connection, (cluster) => holdSuspensions(cluster, suspensions)).catch(
    (error: unknown) => {
      throw userError(`A suspended policy may be blocking again. ${messageOf(error)}`, subject.component);
    },
  );
}

async function inSuspendedForm({ reading: { cluster } }: Subject, policies: PolicyObject[]): Promise<string[]> {
  const stored = await Promise.all(
    policies.map(({ kind, metadata }) => cluster.get<PolicyObject>(policyType(kind), metadata).catch(() => undefined)),
  );
  return stored.flatMap((policy) => (policy?.spec && suspendedTag(policy.spec) ? policyName(policy.metadata) : []));
}
