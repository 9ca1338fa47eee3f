import type { PolicyResource, ResourceValidationArgs } from "@pulumi/policy";
import { Inventory } from "../sdk/rules/inventory.ts";
import { subjectsOfResource, subjectTypeOf } from "../sdk/rules/resource.ts";
import { POLICY_BINDINGS, type Subject, WORKLOADS } from "../sdk/rules/subject.ts";
import { RULES } from "../sdk/rules/all.ts";
import { unguarded, unguardedAt } from "./internals.ts";

type AnyResource = ResourceValidationArgs | PolicyResource;

/** What rules judge, or consult for more than that it exists. */
const WANTED = new Set([
  ...RULES.flatMap(({ needs, types }) => (needs === "cluster" ? [] : types)),
  "Namespace",
  "Service",
  "List",
]);

export interface Declared {
  urn: string;
  /** Stands for the cluster: objects of two providers never meet. */
  provider: string;
  subjects: Subject[];
}

export interface Member {
  urn: string;
  subject: Subject;
  inventory: Inventory;
}

function declare({ type, name, urn, props, provider }: AnyResource): Declared {
  return { urn, provider: provider?.urn ?? "", subjects: subjectsOfResource({ type, name, props: unguarded(props) }) };
}

const isWanted = (token: string): boolean => WANTED.has(subjectTypeOf(token) ?? "");

/** An object of any kind may be an admission policy's parameter, and for that its metadata is enough. */
function declareIdentity(resource: AnyResource): Declared {
  return declare({ ...resource, props: { metadata: unguardedAt(resource.props, "metadata") } });
}

/** What a verdict before the stack is complete may rest on. With more, it would turn on the order of arrival. */
const CONSULTED_EARLY = new Set(["Namespace", "Service", ...WORKLOADS]);

/**
 * The inputs of the resources seen so far. A stack policy is shown only outputs, and in a preview those are empty for
 * a cluster that does not exist yet, which is when a bad webhook most needs catching.
 */
export class StackMemory {
  readonly #declared = new Map<string, Declared>();
  readonly #identities = new Map<string, Declared>();
  readonly #early = new Map<string, Inventory>();

  /** Undefined for a resource that no rule has a use for. */
  remember(resource: ResourceValidationArgs): Declared | undefined {
    if (!isWanted(resource.type)) {
      if (!this.#identities.has(resource.urn)) this.#identities.set(resource.urn, declareIdentity(resource));
      return undefined;
    }
    const declared = declare(resource);
    this.#declared.set(resource.urn, declared);
    if (declared.subjects.some(({ type }) => CONSULTED_EARLY.has(type))) this.#early.delete(declared.provider);
    return declared;
  }

  /** The resources on a provider's cluster that have arrived so far, as far as an early verdict may consult them. */
  before(provider = ""): Subject[] {
    return [...this.#declared.values()]
      .flatMap((other) => (other.provider === provider ? other.subjects : []))
      .filter(({ type }) => CONSULTED_EARLY.has(type));
  }

  /** The same, indexed once for all the rules and webhooks that are judged before another of them arrives. */
  inventoryBefore(provider: string): Inventory {
    const inventory = this.#early.get(provider) ?? new Inventory(this.before(provider));
    this.#early.set(provider, inventory);
    return inventory;
  }

  /** Every subject of the finished stack, each with the others on its cluster. */
  members(resources: readonly PolicyResource[]): Member[] {
    const declared = resources.filter(({ type }) => isWanted(type)).map((resource) => this.#completed(resource));
    const bound = declared.some(({ subjects }) => subjects.some(({ type }) => POLICY_BINDINGS.includes(type)));
    const parameters = (bound ? resources : [])
      .filter(({ type }) => !isWanted(type))
      .map((resource) => this.#identities.get(resource.urn) ?? declareIdentity(resource));
    return [...Map.groupBy([...declared, ...parameters], ({ provider }) => provider).values()].flatMap((cluster) => {
      const inventory = new Inventory(cluster.flatMap(({ subjects }) => subjects));
      return cluster.flatMap(({ urn, subjects }) => subjects.map((subject) => ({ urn, subject, inventory })));
    });
  }

  /** Outputs stand in for a resource that was only read, and show all the labels of a Namespace that was patched. */
  #completed(resource: PolicyResource): Declared {
    const inputs = this.#declared.get(resource.urn);
    if (!inputs) return declare(resource);
    if (subjectTypeOf(resource.type) !== "Namespace") return inputs;
    const outputs = declare(resource).subjects.filter(({ body }) => body.at("metadata", "uid").knownText());
    return { ...inputs, subjects: [...outputs.map((subject) => ({ ...subject, partial: false })), ...inputs.subjects] };
  }
}
