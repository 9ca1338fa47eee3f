/** Keeps what a team writes in its own namespace from reaching any other. */
import type * as k8s from "@pulumi/kubernetes";
import { z } from "zod";
import { POLICY_GROUP, POLICY_KINDS } from "../../sdk/model/installation.ts";
import { FILE_TRIAL_PREFIX, PART_LABEL, ROLLOUT_LABEL } from "../../sdk/model/names.ts";
import { LISTING_SECTIONS } from "../../sdk/model/security-policy/auditing.ts";
import { policyType, RULE_LISTS } from "../../sdk/model/security-policy/flatten.ts";
import { SPECS } from "../../sdk/model/security-policy/specs.ts";
import { LEARNT_ANNOTATION } from "../../sdk/policies/learn/list.ts";
import { metadata } from "./common.ts";

type Guard = k8s.admissionregistration.v1.ValidatingAdmissionPolicyArgs;
type GuardBinding = k8s.admissionregistration.v1.ValidatingAdmissionPolicyBindingArgs;
type Validation = { expression: string; message: string };
/** What a field that is copied into a profile may hold: in CEL, and in words. */
type Text = { holds: (value: string) => string; rule: string };

const ADMISSION = "admissionregistration.k8s.io/v1";
const { plural } = POLICY_KINDS.KubeArmorPolicy;

/** A CEL literal. */
const literal = (value: string | string[]): string => JSON.stringify(value);

/** In CEL: whether the caller has this right in every namespace, which no namespace's admin can grant. */
const mayEverywhere = (verb: string): string =>
  `authorizer.group(${literal(POLICY_GROUP)}).resource(${literal(plural)}).check(${verb}).allowed()`;

/** Either makes the caller one of the platform's own writers. The second verb exists only for this. */
const PLATFORM = {
  "same-right": mayEverywhere('request.operation == "UPDATE" ? "patch" : request.operation.lowerAscii()'),
  "update-right": `request.operation == "UPDATE" && ${mayEverywhere('"update"')}`,
  unrestricted: mayEverywhere('"unrestricted"'),
};

/** The agent writes a path unquoted, so a space, a quote, a comma or a brace could end its rule and begin a profile. */
const CHARACTER = String.raw`\pL\pN_.+:=~%@$-`;
const PLAIN = "letters, digits and / _ . + : = ~ % @ $ -";
const SOURCE = `^/[/${CHARACTER}]+$`;

const matches = (value: string, pattern: string): string => `${value}.matches(${literal(pattern)})`;

/**
 * Text between two wildcards can double the size of a profile with each rule, and the node's other profiles wait for the
 * parser. `most` is the number of `**`: a directory's rule ends in one of its own.
 */
const globWith = (most: 0 | 1): Text => ({
  holds: (value) =>
    [
      matches(value, `^/[/*?${CHARACTER}]*$`),
      `${value}.split("**").size() <= ${most + 1}`,
      `!${matches(`${value}.replace("**", "*")`, "[*?][^/]*[*?]|([*?][^*?]*){4}")}`,
    ].join(" && "),
  rule:
    `must begin with /, and may have only ${PLAIN}, and up to three of * and ?, no two in one name` +
    (most > 0 ? ". One of them may be **" : ""),
});
const WORDS: Text = {
  holds: (value) => matches(value, String.raw`^\w+(, *\w+)*$`),
  rule: "must be words with commas between",
};
const TEXTS: Record<string, Text | undefined> = {
  path: globWith(1),
  pattern: globWith(1),
  dir: globWith(0),
  execname: { holds: (value) => matches(value, `^[${CHARACTER}]+$`), rule: `may have only ${PLAIN}` },
  protocol: WORDS,
  capability: WORDS,
};

const LISTS = RULE_LISTS.filter(([section]) => LISTING_SECTIONS.some((name) => name === section));
const rulesIn = (section: string, list: string): string => `variables.spec.?${section}.?${list}.orValue([])`;

function textValidations(): Validation[] {
  return LISTS.flatMap(([section, list, keys]) => [
    ...keys.flatMap((key) => {
      const { holds, rule } = TEXTS[key] ?? {};
      if (!holds) return [];
      const expression = `${rulesIn(section, list)}.all(rule, !has(rule.${key}) || ${holds(`rule.${key}`)})`;
      return { expression, message: `spec.${section}.${list}: a ${key} ${rule}.` };
    }),
    {
      expression: `${rulesIn(section, list)}.all(rule, rule.?fromSource.orValue([]).all(source, !has(source.path) || ${matches("source.path", SOURCE)}))`,
      message: `spec.${section}.${list}: a path in fromSource may have only ${PLAIN}.`,
    },
  ]);
}

/** In CEL: whether `value` has only the fields of `schema`, at any depth. */
function isKnown(value: string, { properties, items }: z.core.JSONSchema.BaseSchema, depth = 0): string[] {
  const each = `each${depth}`;
  const within = (inner: string, schema: unknown): string =>
    isKnown(inner, schema as z.core.JSONSchema.BaseSchema, depth + 1).join(" && ");
  if (items) return within(each, items) ? [`${value}.all(${each}, ${within(each, items)})`] : [];
  if (!properties) return [];
  const deeper = Object.entries(properties).flatMap(([key, schema]) => {
    const check = within(`${value}.${key}`, schema);
    return check ? `(!has(${value}.${key}) || ${check})` : [];
  });
  return [`${value}.all(key, key in ${literal(Object.keys(properties))})`, ...deeper];
}

const OURS = "pulumi-kubearmor/";

/** In CEL: whether the object has a label or an annotation of ours. That of `learn` means nothing in a cluster. */
const isMarked = (object: string): string =>
  ["labels", "annotations"]
    .map(
      (map) =>
        `${object}.metadata.?${map}.orValue({}).exists(key, key.startsWith(${literal(OURS)}) && key != ${literal(LEARNT_ANNOTATION)})`,
    )
    .join(" || ");

/** In CEL: whether it has the labels of what the command `trial` makes, and no other mark of ours. */
const isOfFileTrial = (object: string): string =>
  `${object}.metadata.?labels[?${literal(PART_LABEL)}].orValue("") == "trial" && ` +
  `${object}.metadata.labels[?${literal(ROLLOUT_LABEL)}].orValue("").startsWith(${literal(FILE_TRIAL_PREFIX)}) && ` +
  `${object}.metadata.labels.all(key, !key.startsWith(${literal(OURS)}) || key in ${literal([PART_LABEL, ROLLOUT_LABEL])}) && ` +
  `!${object}.metadata.?annotations.orValue({}).exists(key, key.startsWith(${literal(OURS)}))`;

const ONLY_AUDITS = [
  'variables.spec.?action.orValue("") == "Audit" && !has(variables.spec.presets)',
  ...LISTING_SECTIONS.map((section) => `variables.spec.?${section}.?action.orValue("Audit") == "Audit"`),
  ...LISTS.map(([section, list]) => `${rulesIn(section, list)}.all(rule, rule.?action.orValue("Audit") == "Audit")`),
].join(" && ");

const RESERVED_NAME = "^kubearmor-verify-|-(stage|trial|probe)-[0-9a-f]{10}(-|$)";

const rulesFor = (operations: string[]): k8s.types.input.admissionregistration.v1.MatchResources => ({
  resourceRules: [{ apiGroups: [POLICY_GROUP], apiVersions: ["*"], operations, resources: [plural], scope: "*" }],
});

const CONTENT: Validation[] = [
  {
    expression: 'variables.spec.?apparmor.orValue("") == ""',
    message:
      "spec.apparmor: only the platform may write rules in AppArmor's own language, which could reach other namespaces.",
  },
  {
    expression: `!${matches("object.metadata.name", RESERVED_NAME)}`,
    message: "metadata.name: the names of a rollout's copies and probes are the platform's. Choose another.",
  },
  {
    expression: `!(${isMarked("object")}) || (${isOfFileTrial("object")} && ${ONLY_AUDITS})`,
    message: `metadata: labels and annotations under ${OURS} are the platform's.`,
  },
  {
    expression: isKnown("variables.spec", z.toJSONSchema(SPECS.KubeArmorPolicy)).join(" && "),
    message:
      "spec: it has a field that this package does not know, and so cannot check. Remove it, or check its spelling.",
  },
  {
    expression:
      'variables.spec.?selector.?matchExpressions.orValue([]).all(each, each.?key.orValue("label") == "label")',
    message: "spec.selector.matchExpressions: the only key is label.",
  },
  ...textValidations(),
];

const CONTENT_GUARD: Guard["spec"] = {
  failurePolicy: "Fail",
  matchConstraints: rulesFor(["CREATE", "UPDATE", "DELETE"]),
  matchConditions: Object.entries(PLATFORM).map(([name, holds]) => ({ name: `no-${name}`, expression: `!(${holds})` })),
  variables: [{ name: "spec", expression: "dyn(object.?spec.orValue({}))" }],
  validations: [
    {
      expression: `request.operation == "CREATE" || !(${isMarked("oldObject")}) || (${isOfFileTrial("oldObject")})`,
      message: "A rollout is using this policy. Only the platform may change it meanwhile.",
    },
    ...CONTENT.map(({ expression, message }) => ({
      expression: `request.operation == "DELETE" || (${expression})`,
      message,
    })),
  ],
};

/**
 * An agent tells a cluster policy from all others by its name alone, so a policy of that name in any namespace could
 * displace it. A guard that fails for want of its parameter's kind fails for every caller, so this one is then ignored.
 */
const NAME_GUARD: Guard["spec"] = {
  failurePolicy: "Ignore",
  paramKind: { apiVersion: policyType("KubeArmorClusterPolicy").apiVersion, kind: "KubeArmorClusterPolicy" },
  matchConstraints: rulesFor(["CREATE"]),
  validations: [
    {
      expression: `object.metadata.name != params.metadata.name || ${PLATFORM["same-right"]} || ${PLATFORM.unrestricted}`,
      message: "metadata.name: a cluster policy has this name, and the agents would confuse the two. Choose another.",
    },
  ],
};

const GUARDS = {
  "policy-authors": { spec: CONTENT_GUARD, binding: {} },
  "policy-names": { spec: NAME_GUARD, binding: { paramRef: { selector: {}, parameterNotFoundAction: "Allow" } } },
};

export type AuthorGuard = keyof typeof GUARDS;
export const AUTHOR_GUARDS = Object.keys(GUARDS) as AuthorGuard[];

export function authorGuard(name: AuthorGuard): Guard {
  const { spec } = GUARDS[name];
  return { apiVersion: ADMISSION, kind: "ValidatingAdmissionPolicy", metadata: metadata(`kubearmor-${name}`), spec };
}

export function authorGuardBinding(name: AuthorGuard): GuardBinding {
  return {
    apiVersion: ADMISSION,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata: metadata(`kubearmor-${name}`),
    spec: { policyName: `kubearmor-${name}`, validationActions: ["Deny"], ...GUARDS[name].binding },
  };
}
