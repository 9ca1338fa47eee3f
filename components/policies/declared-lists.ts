/** The Allow lists that the program declares. Its postures are written first, and must not stand in their way. */
import type * as pulumi from "@pulumi/pulumi";
import { cached } from "../../sdk/model/cached.ts";
import { flatten, type PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import { isForNodes } from "../../sdk/policies/rollout/kinds.ts";
import { listKey } from "../../sdk/policies/rollout/list-key.ts";
import { perUpdate } from "../support/per-update.ts";

const byProvider = perUpdate(() => new Map<unknown, Set<string>>());

const listsOf = (component: pulumi.Resource): Set<string> =>
  cached(byProvider(), component.getProvider("kubernetes:core/v1:Namespace"), () => new Set<string>());

const isList = (policy: PolicyObject): boolean =>
  !isForNodes(policy) && flatten(policy.spec).some(({ action }) => action === "Allow");

export function declareLists(component: pulumi.Resource, policies: pulumi.OutputInstance<PolicyObject[]>): void {
  policies.apply((known) => known.filter(isList).forEach((policy) => listsOf(component).add(listKey(policy))));
}

/** Those that are known by now. One that waits for the install cannot be waited for. */
export const declaredLists = (install: pulumi.Resource): string[] => [...listsOf(install)].sort();
