import * as pulumi from "@pulumi/pulumi";
import { cached } from "../../sdk/model/cached.ts";
import type { Connection } from "../../sdk/model/cluster.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import type { Finding } from "../../sdk/model/finding.ts";
import type { PolicyKind } from "../../sdk/model/installation.ts";
import { changesProfiles } from "../../sdk/model/security-policy/effects.ts";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import type { ClusterSnapshot } from "../../sdk/policies/impact/snapshot.ts";
import { usesExpressions, whyRefused } from "../../sdk/kubearmor/unenforced.ts";
import { printable } from "../../sdk/model/wording.ts";
import { POLICY_RULES } from "../../sdk/rules/policies/index.ts";
import { applyRules } from "../../sdk/rules/rule.ts";
import { connectionOf } from "../support/connection.ts";
import * as log from "../support/log.ts";
import { survey } from "../support/survey.ts";
import { userError } from "../support/user-error.ts";
import { POLICY_API_VERSION } from "./args.ts";
import { declaredInstall, withDeclared } from "./declared-install.ts";

/** One read for each cluster, however many policies the program has. */
const snapshots = new Map<string, Promise<ClusterSnapshot | undefined>>();

function snapshotFor(component: pulumi.Resource, connection: Connection): Promise<ClusterSnapshot | undefined> {
  const read = async (): Promise<ClusterSnapshot> => {
    const [{ withCluster }, { readSnapshot }] = await Promise.all([
      import("../../sdk/cluster/index.ts"),
      import("../../sdk/policies/impact/snapshot.ts"),
    ]);
    return withCluster(connection, readSnapshot);
  };
  const giveUp = async (error: unknown): Promise<undefined> => {
    await log.warn(
      `The impact of policies cannot be shown, nor their selectors checked. ${messageOf(error)}`,
      component,
    );
  };
  const key = JSON.stringify(connection);
  const snapshot = snapshots.get(key) ?? read().catch(giveUp);
  snapshots.set(key, snapshot);
  return snapshot;
}

const policyLists = new Map<string, Promise<PolicyObject[]>>();

/** Empty where the cluster cannot be read, of which `snapshotFor` then warns. */
function policiesOf(connection: Connection): Promise<PolicyObject[]> {
  return cached(policyLists, JSON.stringify(connection), async () => {
    const [{ withCluster }, { listPolicies }] = await Promise.all([
      import("../../sdk/cluster/index.ts"),
      import("../../sdk/kubearmor/install/installed.ts"),
    ]);
    return withCluster(connection, (cluster) => listPolicies(cluster)).catch(() => []);
  });
}

const warn = (message: string, component: pulumi.Resource): Promise<void> =>
  log.warn(message.split("\n").map(printable).join("\n"), component);

const findingsOn = (policy: object): Finding[] =>
  applyRules(POLICY_RULES, [{ apiVersion: POLICY_API_VERSION, ...policy }], {});

const describe = ({ rule, message }: Finding): string => `${message} (${rule})`;

/** In a preview: what is wrong with the policy itself, and what it would do in the cluster. */
export function showImpact(component: pulumi.ComponentResource, policy: pulumi.OutputInstance<PolicyObject>): void {
  if (!pulumi.runtime.isDryRun()) return;
  policy.apply(async (known) => {
    for (const finding of findingsOn(known)) {
      if (finding.severity !== "block") await warn(describe(finding), component);
    }
    // The provider chooses its namespace, and would otherwise be taken for a cluster policy.
    if (known.kind === "KubeArmorPolicy" && !known.metadata.namespace) return;
    survey(component, connectionOf(component), "the cluster", async (connection) => {
      const snapshot = await snapshotFor(component, connection);
      if (!snapshot) return;
      const { impactOf } = await import("../../sdk/policies/impact/impact.ts");
      const { summary, warnings } = impactOf(known, withDeclared(snapshot, await declaredInstall(component)));
      await log.info(printable(summary), component);
      for (const warning of warnings) await warn(warning, component);
    });
  });
}

async function whyWidened(
  component: pulumi.Resource,
  connection: Connection,
  policy: Pick<PolicyObject, "kind" | "spec">,
): Promise<string | undefined> {
  const declared = await declaredInstall(component);
  return whyRefused(policy, declared?.version ?? (await snapshotFor(component, connection))?.config?.version);
}

async function whySplitting(
  component: pulumi.Resource,
  connection: Connection,
  policy: PolicyObject,
): Promise<string | undefined> {
  const {
    kind,
    metadata: { namespace },
  } = policy;
  // Without a namespace of its own it gets the provider's, which is not known here.
  if (kind === "KubeArmorPolicy" && !namespace) return undefined;
  const { judgeSplits, keepsSelector, splitBy } = await import("../../sdk/policies/impact/split.ts");
  const stored = (await policiesOf(connection)).filter(
    (each) => each.kind === kind && each.metadata.namespace === namespace,
  );
  // A preview reads every pod anyway. An update does so only for a selector that is new.
  if (!pulumi.runtime.isDryRun() && keepsSelector(policy, stored)) return undefined;
  const snapshot = await snapshotFor(component, connection);
  const splits = snapshot ? splitBy(policy, snapshot) : [];
  if (splits.length === 0) return undefined;
  const { refusal, warnings } = judgeSplits(policy, splits, stored);
  for (const warning of warnings) await warn(warning, component);
  return refusal;
}

/** The spec, once it is sure that no rule blocks it, and that the nodes would apply it to just the pods that it selects. */
export function unlessRefused<Spec extends PolicyObject["spec"]>(
  component: pulumi.ComponentResource,
  kind: PolicyKind,
  spec: pulumi.OutputInstance<Spec>,
  object: pulumi.OutputInstance<PolicyObject>,
): pulumi.Output<Spec> {
  const whyMisapplied = (policy: PolicyObject): pulumi.Output<string | undefined> =>
    survey(component, connectionOf(component), "the agents and their policies", async (connection) => {
      const widened = usesExpressions(policy) ? await whyWidened(component, connection, policy) : undefined;
      return widened ?? (changesProfiles(policy) ? whySplitting(component, connection, policy) : undefined);
    });
  return spec.apply((known) => {
    const policy = { kind, spec: known };
    const blocks = findingsOn(policy).filter(({ severity }) => severity === "block");
    if (blocks.length === 0 && !usesExpressions(policy) && !changesProfiles(policy)) return known;
    const verdict: pulumi.Output<string | undefined> =
      blocks.length > 0
        ? pulumi.output([...blocks.map(describe), "If that is meant, declare it as a plain CustomResource."].join("\n"))
        : object.apply(whyMisapplied);
    const checked = verdict.apply((refusal) => {
      if (refusal !== undefined) throw userError(refusal, component);
      return known;
    });
    // A preview that does not know the cluster yet must still show the spec to the policy packs.
    return pulumi.runtime.isDryRun() ? known : checked;
  }) as pulumi.Output<Spec>;
}
