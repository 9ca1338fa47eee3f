// What extends the API by a backend of its own, for the tests of the rules.

/** Widgets are stored as v1, and are served as v2 through a conversion webhook. */
export const convertedKind = (group: string, clientConfig: object): any => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `widgets.${group}` },
  spec: {
    group,
    scope: "Namespaced",
    names: { kind: "Widget", plural: "widgets" },
    versions: ["v1", "v2"].map((name) => ({
      name,
      served: true,
      storage: name === "v1",
      schema: { openAPIV3Schema: { type: "object" } },
    })),
    conversion: { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } },
  },
});

export const aggregatedApi = (group: string, client: object): any => ({
  apiVersion: "apiregistration.k8s.io/v1",
  kind: "APIService",
  metadata: { name: `v1.${group}` },
  spec: { group, version: "v1", groupPriorityMinimum: 100, versionPriority: 100, ...client },
});
