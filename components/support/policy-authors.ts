import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { AUTHOR_GUARDS, authorGuard, authorGuardBinding } from "../objects/author-guards.ts";
import { authorBinding, authorRole } from "../objects/policy-authors.ts";
import type { PolicyAuthors } from "../settings/policy-authors.ts";
import { from } from "./children.ts";

/** The guards are in place before the rights that they narrow, and outlast them. */
export function admitAuthors(
  name: string,
  authors: pulumi.Output<PolicyAuthors>,
  namespaces: string[],
  options: pulumi.CustomResourceOptions,
): void {
  const { ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } = k8s.admissionregistration.v1;
  const guards = AUTHOR_GUARDS.flatMap((each) => [
    new ValidatingAdmissionPolicy(`${name}-${each}`, authorGuard(each), options),
    new ValidatingAdmissionPolicyBinding(`${name}-${each}`, authorGuardBinding(each), options),
  ]);
  const role = new k8s.rbac.v1.ClusterRole(`${name}-policy-author`, from(authors, authorRole), {
    ...options,
    dependsOn: guards,
  });
  for (const home of new Set(namespaces)) {
    const binding = from(authors, (known) => authorBinding(known, home));
    new k8s.rbac.v1.RoleBinding(`${name}-policy-author-${home}`, binding, { ...options, dependsOn: [role] });
  }
}
