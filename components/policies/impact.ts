import type * as pulumi from "@pulumi/pulumi";
import type { Finding } from "../../sdk/model/finding.ts";
import { OTHER_IMAGES_LABEL } from "../../sdk/model/names.ts";
import { changesProfiles } from "../../sdk/model/security-policy/effects.ts";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import { usesExpressions, whyRefused } from "../../sdk/kubearmor/unenforced.ts";
import { printableLines } from "../../sdk/model/wording.ts";
import { policyName } from "../../sdk/kubearmor/suspensions.ts";
import { isSame } from "../../sdk/policies/rollout/rename.ts";
import type { PolicyRef } from "../../sdk/policies/rollout/request.ts";
import { POLICY_RULES } from "../../sdk/rules/policies/index.ts";
import { applyRules } from "../../sdk/rules/rule.ts";
import * as log from "../support/log.ts";
import { userError } from "../support/user-error.ts";
import { POLICY_API_VERSION } from "./args.ts";
import { declaredInstall, withDeclared } from "./declared-install.ts";
import type { Reading } from "./reading.ts";

export interface Subject {
  component: pulumi.ComponentResource;
  reading: Reading;
  isPreview: boolean;
}

const warn = (message: string, component: pulumi.Resource): Promise<void> =>
  log.warn(printableLines(message), component);

const describe = ({ rule, message }: Finding): string => `${message} (${rule})`;

/** What is wrong with a policy itself. A preview shows the findings that only warn. */
export async function applyPolicyRules(
  component: pulumi.ComponentResource,
  policy: PolicyObject,
  isPreview: boolean,
): Promise<void> {
  const findings = applyRules(POLICY_RULES, [{ apiVersion: POLICY_API_VERSION, ...policy }], {});
  const { blocks, warnings = [] } = Object.groupBy(findings, ({ severity }) =>
    severity === "block" ? "blocks" : "warnings",
  );
  for (const finding of isPreview ? warnings : []) await warn(describe(finding), component);
  if (!blocks) return;
  const wayOut = "If that is meant, declare it as a plain CustomResource.";
  throw userError([...blocks.map(describe), wayOut].join("\n"), component);
}

/** What the policies would do in the cluster. */
export async function showImpact(
  { component, reading }: Subject,
  declared: PolicyObject[],
  removed: PolicyRef[] = [],
): Promise<void> {
  // The policy for a list's later images is meant to select no pod yet.
  const policies = declared.filter(({ metadata }) => !metadata.labels?.[OTHER_IMAGES_LABEL]);
  const [snapshot, all] = await Promise.all([reading.snapshot(component), reading.policies()]);
  if (!snapshot || policies.length === 0) return;
  const { impactOf, impactOfSet } = await import("../../sdk/policies/impact/impact.ts");
  const stored = all.filter((policy) => !removed.some((gone) => isSame(policy, gone)));
  const cluster = withDeclared(snapshot, await declaredInstall(component));
  const [only] = policies.length === 1 ? policies : [];
  const { summary, warnings } = only ? impactOf(only, cluster, stored) : impactOfSet(policies, cluster, stored);
  await log.info(printableLines(summary), component);
  for (const warning of warnings) await warn(warning, component);
}

async function whyWidened({ component, reading }: Subject, policy: PolicyObject): Promise<string | undefined> {
  if (!usesExpressions(policy)) return undefined;
  const declared = await declaredInstall(component);
  return whyRefused(policy, declared?.version ?? (await reading.snapshot(component))?.config?.version);
}

async function splitting(
  { component, reading, isPreview }: Subject,
  policy: PolicyObject,
): Promise<{ refusal?: string; warnings?: string[] }> {
  if (!changesProfiles(policy)) return {};
  const { judgeSplits, keepsSelector, splitBy } = await import("../../sdk/policies/impact/split.ts");
  const stored = (await reading.policies()).filter(
    ({ kind, metadata }) => kind === policy.kind && metadata.namespace === policy.metadata.namespace,
  );
  // A preview reads every pod anyway. An update does so only for a selector that is new.
  if (!isPreview && keepsSelector(policy, stored)) return {};
  const snapshot = await reading.snapshot(component);
  const splits = snapshot ? splitBy(policy, snapshot) : [];
  return splits.length > 0 ? judgeSplits(policy, splits, stored) : {};
}

/** Rejects unless the nodes would apply each policy to just the pods that it selects. */
export async function refuseMisapplied(subject: Subject, policies: PolicyObject[]): Promise<void> {
  const refusals: string[] = [];
  for (const policy of policies) {
    const named = (text: string): string => (policies.length > 1 ? `${policyName(policy.metadata)}: ${text}` : text);
    const widened = await whyWidened(subject, policy);
    const { refusal = widened, warnings = [] } = widened === undefined ? await splitting(subject, policy) : {};
    for (const warning of warnings) await warn(named(warning), subject.component);
    if (refusal !== undefined) refusals.push(named(refusal));
  }
  if (refusals.length > 0) throw userError(refusals.join("\n"), subject.component);
}
