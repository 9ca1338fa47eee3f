/** One policy of a file, as it is to be written, or all that is wrong with it. */
import { MEBIBYTE } from "../../audit/text-file.ts";
import { pathName } from "../../model/errors.ts";
import type { PolicyKind } from "../../model/installation.ts";
import type { Labels } from "../../model/kubernetes.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { withoutNulls } from "../../model/security-policy/manifest.ts";
import { Field, isRecord, unlessMalformed } from "../../rules/field.ts";
import { Inventory } from "../../rules/inventory.ts";
import { POLICY_RULES } from "../../rules/policies/index.ts";
import { invalidPolicy } from "../../rules/policies/invalid.ts";
import { LAST_APPLIED, POD_POLICY, type PolicySubject } from "../../rules/policies/kinds.ts";
import { noNamespace } from "../../rules/policies/selector.ts";
import type { Violation } from "../../rules/rule.ts";

export type FilePolicy = PolicyObject & { metadata: { labels?: Labels; annotations?: Labels } };

/** etcd takes 1.5 MiB, and the API server adds a list of the fields and their managers. */
export const LARGEST_POLICY = MEBIBYTE;

const RULES = [invalidPolicy, ...POLICY_RULES.filter((rule) => rule !== noNamespace)];
const CONTEXT = { inventory: new Inventory([]), settings: {} };

/** The policy in another namespace. The one that it names is not checked then, since templates have a placeholder there. */
export function movedTo(namespace: string | undefined, subject: PolicySubject): PolicySubject {
  const { metadata, spec, ...rest } = subject.body.raw as Record<string, unknown>;
  const own = isRecord(metadata) ? { ...metadata, namespace } : metadata;
  return { ...subject, namespace, body: new Field(subject.id, { ...rest, metadata: own, spec: spec ?? {} }) };
}

const refusal = (path: string[], reason: string): Violation => ({
  severity: "block",
  path,
  message: `${pathName(path)}: ${reason}.`,
});

/** The API server would drop such a label, and leave a selector that takes more than was meant. */
function emptyLabels({ body }: PolicySubject): Violation[] {
  return ["selector", "nodeSelector"].flatMap((selector) =>
    unlessMalformed(() => Object.entries(body.at("spec", selector, "matchLabels").raw ?? {}))
      .filter(([, value]) => value === null)
      .map(([key]) =>
        refusal(
          ["spec", selector, "matchLabels", key],
          "it has no value, so it would be dropped and the policy would select more. Give it one, or remove it",
        ),
      ),
  );
}

/** What `audit` lets pass, and a set cannot take. */
function unfit(subject: PolicySubject): Violation[] {
  const { type, namespace, body } = subject;
  const { metadata, spec } = body.raw as Record<string, unknown>;
  const { name, generateName, namespace: own } = isRecord(metadata) ? metadata : {};
  return [
    Boolean(generateName) && !name && refusal(["metadata", "generateName"], "a name is needed in its place"),
    type === POD_POLICY &&
      !(namespace ?? own) &&
      refusal(["metadata", "namespace"], "it is not given. Set it, or name the namespaces to load the policy for"),
    JSON.stringify(spec).length > LARGEST_POLICY &&
      refusal(["spec"], `it is larger than ${LARGEST_POLICY / MEBIBYTE} MiB. Split it into several policies`),
    ...emptyLabels(subject),
  ].filter((each) => each !== false);
}

export function violationsOf(subject: PolicySubject): Violation[] {
  const found = RULES.filter(({ types }) => types.includes(subject.type)).flatMap((rule) =>
    rule
      .check(subject, CONTEXT)
      .map((each) => (rule === invalidPolicy ? each : { ...each, message: `${each.message} (${rule.id})` })),
  );
  return [...found, ...unfit(subject)];
}

/** Without what the API server and kubectl add to an object. It must have no violation that blocks. */
export function policyOf({ id, namespace, body }: PolicySubject): FilePolicy {
  const { metadata, spec } = withoutNulls(body.raw as FilePolicy);
  const own = Object.entries(metadata.annotations ?? {}).filter(([key]) => key !== LAST_APPLIED);
  const annotations = own.length > 0 ? Object.fromEntries(own) : undefined;
  return {
    kind: id.replace(/\/.*/s, "") as PolicyKind,
    metadata: withoutNulls({ name: metadata.name, namespace, labels: metadata.labels, annotations }),
    spec,
  };
}
