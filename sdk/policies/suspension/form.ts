/** What a policy is while it is suspended. The command and Pulumi both write this, and so never undo each other. */
import { isDeepStrictEqual } from "node:util";
import { digest } from "../../model/digest.ts";
import { auditingSpec, LISTING_SECTIONS, listsOf, type Section } from "../../model/security-policy/auditing.ts";
import { flatten, type PolicyObject, type PolicySpec } from "../../model/security-policy/flatten.ts";
import { NO_FILE } from "../../model/suspension.ts";
import { type Original, suspensionOf, type SuspensionRecord } from "../../kubearmor/suspensions.ts";

/** The tag ends in a digest of the rules that are held back, by which `resume` sees that their owner has changed them. */
const TAG = /^suspended-[0-9a-f]{12}$/;

/** No rule can audit what a list of programs leaves out, so all that is run is audited. */
const EVERY_PROGRAM: PolicySpec = { process: { matchDirectories: [{ dir: "/", recursive: true, action: "Audit" }] } };

const tagsOf = (spec: PolicySpec): string[] => (spec.tags as string[] | undefined) ?? [];

/** Undefined unless the spec is a suspended form. */
export const suspendedTag = (spec: PolicySpec): string | undefined => tagsOf(spec).find((tag) => TAG.test(tag));

export function withRules(spec: PolicySpec, more: PolicySpec): PolicySpec {
  const joined = { ...spec, ...(more.apparmor && { apparmor: more.apparmor }) } as PolicySpec;
  for (const name of LISTING_SECTIONS) {
    for (const [list, entries] of listsOf(more, name)) {
      const section = (joined[name] ?? {}) as Section;
      const own = section[list] ?? [];
      const added = entries.filter((entry) => !own.some((other) => isDeepStrictEqual(entry, other)));
      joined[name] = { ...section, [list]: [...own, ...added] };
    }
  }
  return joined;
}

/** A form without its rule on `NO_FILE`. Its other grants are of kinds that the auditing form drops. */
function withoutPlaceholder(spec: PolicySpec): PolicySpec {
  const file = spec.file as Section | undefined;
  const matchPaths = file?.matchPaths?.filter(({ path }) => path !== NO_FILE);
  return matchPaths ? { ...spec, file: { ...file, matchPaths } } : spec;
}

function firstForm(spec: PolicySpec): PolicySpec {
  const listsPrograms = flatten(spec).some(({ section, action }) => section === "process" && action === "Allow");
  const tags = [...tagsOf(spec), `suspended-${digest(spec).slice(0, 12)}`];
  return { ...withRules(auditingSpec(spec), listsPrograms ? EVERY_PROGRAM : {}), tags };
}

/**
 * `spec` may be a suspended form already. What is granted stays with the pods that had it, even if the policy's selector
 * has changed since.
 */
export function suspendedSpec(spec: PolicySpec, original?: Pick<Original, "spec" | "grants">): PolicySpec {
  const form = suspendedTag(spec) ? auditingSpec(withoutPlaceholder(spec)) : firstForm(spec);
  return original?.grants ? withSelectorOf(original.spec, withRules(form, original.grants)) : form;
}

export function withSelectorOf(source: PolicySpec, { selector, nodeSelector, ...rules }: PolicySpec): PolicySpec {
  return {
    ...(source.selector && { selector: source.selector }),
    ...(source.nodeSelector && { nodeSelector: source.nodeSelector }),
    ...rules,
  };
}

export const originalOf = ({ kind, metadata }: PolicyObject, { originals }: SuspensionRecord): Original | undefined =>
  originals.find((each) => each.kind === kind && each.name === metadata.name);

/** The policies as they may be written. One that is not suspended is returned as the object that it is. */
export function underSuspensions<Policy extends PolicyObject>(
  policies: readonly Policy[],
  suspensions: readonly SuspensionRecord[],
): Policy[] {
  return policies.map((policy) => {
    const suspension = suspensionOf(policy, suspensions);
    return suspension ? { ...policy, spec: suspendedSpec(policy.spec, originalOf(policy, suspension)) } : policy;
  });
}
