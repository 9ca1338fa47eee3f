import type { Field } from "../field.ts";
import type { Inventory } from "../inventory.ts";
import { ADMISSION_POLICY_OF, MUTATING_POLICY, type Subject } from "../subject.ts";
import { and, type Maybe, not, some, type Truth, Unknown, when } from "../truth.ts";
import { matchesRules, matchesSelectors } from "./match.ts";
import type { Request } from "./request.ts";
import { readSelector, type Selector } from "./selector.ts";
import { type MatchCondition, type MatchRule, readCondition, readRule } from "./webhook.ts";

interface NamedRule {
  rule: MatchRule;
  names: Maybe<string>[];
}

/** A policy's `matchConstraints`, or a binding's `matchResources`. */
interface Match {
  included: Maybe<NamedRule>[];
  excluded: Maybe<NamedRule>[];
  matchesEquivalent: Truth;
  namespaceSelector: Selector;
  objectSelector: Selector;
}

/** A validating or mutating admission policy, as one binding puts it in force. */
export interface BoundPolicy {
  name: string;
  mutating: boolean;
  failsClosed: Truth;
  matches: Match[];
  /** The policy's resourceRules. They decide in which API version its conditions see a request. */
  rules: MatchRule[];
  conditions: MatchCondition[];
  validations: MatchCondition[];
  /** Whether an expression that fails refuses the request, and does not only warn or audit. */
  denies: Truth;
  paramKind: Field;
  paramRef: Field;
}

function readMatch(field: Field): Match {
  const rules = (key: string): Maybe<NamedRule>[] =>
    field
      .at(key)
      .items()
      .map((item) => item.unknown ?? { rule: readRule(item), names: item.at("resourceNames").texts() });
  return {
    included: rules("resourceRules"),
    excluded: rules("excludeResourceRules"),
    matchesEquivalent: when(field.at("matchPolicy").oneOf("Exact", "Equivalent"), (policy) => policy !== "Exact"),
    namespaceSelector: readSelector(field.at("namespaceSelector")),
    objectSelector: readSelector(field.at("objectSelector")),
  };
}

/** The policy that a binding names, if both are seen whole. */
export function policyOf(binding: Subject, inventory: Inventory): Subject | undefined {
  const name = binding.body.at("spec", "policyName").knownText();
  const policy = name === undefined ? undefined : inventory.find(ADMISSION_POLICY_OF[binding.type] ?? "", { name });
  return binding.partial || policy?.partial ? undefined : policy;
}

export function bind(policy: Subject, binding: Subject): BoundPolicy {
  const [spec, bound] = [policy.body.at("spec"), binding.body.at("spec")];
  const mutating = policy.type === MUTATING_POLICY;
  const constraints = spec.at("matchConstraints").required("the requests that the policy applies to");
  return {
    name: policy.name,
    mutating,
    failsClosed: when(spec.at("failurePolicy").oneOf("Fail", "Ignore"), (choice) => choice !== "Ignore"),
    matches: [constraints, bound.at("matchResources")].map(readMatch),
    rules: constraints.at("resourceRules").items().map(readRule),
    conditions: spec.at("matchConditions").items().map(readCondition),
    validations: spec
      .at("validations")
      .items()
      .map((validation, index) => ({ ...readCondition(validation), name: `validations[${index}]` })),
    denies: mutating || some(bound.at("validationActions").texts(), (action) => action === "Deny"),
    paramKind: spec.at("paramKind"),
    paramRef: bound.at("paramRef"),
  };
}

function matches(match: Match, request: Request): Truth {
  const { included, excluded, matchesEquivalent } = match;
  const name = request.name ?? new Unknown("a rule lists resourceNames");
  const covers = ({ rule, names }: NamedRule): Truth =>
    and(
      matchesRules({ rules: [rule], matchesEquivalent }, request),
      names.length === 0 || when(name, (actual) => some(names, (wanted) => wanted === actual)),
    );
  return and(
    included.length === 0 || some(included, covers),
    not(some(excluded, covers)),
    matchesSelectors(match, request),
  );
}

/** Whether the policy and its binding both select the request. Its parameters and conditions come after that. */
export function selectsRequest(policy: BoundPolicy, request: Request): Truth {
  // The API server sends no TokenReview or SubjectAccessReview to a policy, and a deletion has no object to mutate.
  if (request.resource.endsWith("reviews") || (policy.mutating && request.operation === "DELETE")) return false;
  return and(...policy.matches.map((match) => matches(match, request)));
}
