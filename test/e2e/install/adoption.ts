import { SCRIPTS_APP } from "../../../sdk/model/installation.ts";
import { waitFor, type Sandbox } from "../../sandbox/index.ts";

const NAME = "no-adoption";
const MANAGER = "request.options.?fieldManager.orValue('')";

/**
 * From 4.29 the Kubernetes provider fails to create an object that exists. The pinned one applies over it, under a field
 * manager that is new to the object, so this has the API server refuse that. Patch resources stay free to do it.
 */
export async function refuseAdoption(sandbox: Sandbox): Promise<void> {
  if (process.env.KUBERNETES_PROVIDER) return;
  const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: NAME } };
  const resourceRules = [{ apiGroups: ["*"], apiVersions: ["*"], operations: ["UPDATE"], resources: ["*"] }];
  const matchConditions = [
    `${MANAGER}.startsWith('pulumi-kubernetes-')`,
    "request.kind.kind != 'Namespace' && !('pulumi.com/patchForce' in object.metadata.?annotations.orValue({}))",
    // The scripts are a patch too, though one that needs no force.
    `!request.name.startsWith('${SCRIPTS_APP}-')`,
  ].map((expression, index) => ({ name: `condition-${index}`, expression }));
  const expression = `oldObject.metadata.?managedFields.orValue([]).exists(each, each.manager == ${MANAGER})`;
  await sandbox.apply([
    {
      ...common,
      kind: "ValidatingAdmissionPolicy",
      spec: {
        matchConstraints: { resourceRules },
        matchConditions,
        validations: [{ expression, message: "already exists" }],
      },
    },
    { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: { policyName: NAME, validationActions: ["Deny"] } },
  ]);
  const probe = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: NAME } };
  await sandbox.apply(probe, "default");
  const path = `/api/v1/namespaces/default/configmaps/${NAME}?dryRun=All&fieldManager=pulumi-kubernetes-0`;
  await waitFor("adoption to be refused", () =>
    sandbox.api.patch(path, { ...probe, data: { a: "b" } }, "apply").then(
      () => false,
      (error) => /already exists/.test(error.message),
    ),
  );
}
