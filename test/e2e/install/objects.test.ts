import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { policyDefinition } from "../../../components/objects/crds.ts";
import { securityPolicyArgs } from "../../../components/policies/args.ts";
import { ENVIRONMENT_NAMES } from "../../../components/settings/environments.ts";
import { DEFAULT_VERSION } from "../../../components/settings/version.ts";
import { policyKinds } from "../../../sdk/model/installation.ts";
import { readManifests, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { installObjects } from "../../support/install-objects.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { CRDS } from "./support.ts";

let sandbox: Sandbox;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0 });
  await sandbox.api.post("/api/v1/namespaces", { metadata: { name: "kubearmor" } });
});
afterAll(() => sandbox?.stop());

/** The API server's answer to a creation that it does not store. */
async function tryCreating(object, fieldValidation = "Strict") {
  const collection = await waitFor(`${object.kind} to be served`, () => sandbox.api.collectionOf(object));
  const tried = object.kind === "Namespace" ? { ...object, metadata: { ...object.metadata, name: "other" } } : object;
  return sandbox.api.request("POST", `${collection}?dryRun=All&fieldValidation=${fieldValidation}`, tried);
}

test("every environment's objects, and every setting's, pass the API server's strict validation", async () => {
  const pod = {
    tolerations: [{ key: "a", operator: "Exists", effect: "NoExecute", tolerationSeconds: 5 }],
    priorityClassName: "high",
    podAnnotations: { a: "b" },
    securityContext: { privileged: true, seLinuxOptions: { type: "spc_t" } },
  };
  const exempt = Array.from({ length: 200 }, (_, index) => `team-${index}/${"long-name".repeat(5)}`);
  const variants = [
    ...ENVIRONMENT_NAMES.flatMap((environment) => [true, false].map((btf) => ({ environment, btf }))),
    {
      agent: { ...pod, tlsSecret: "ca" },
      controller: { ...pod, hostNetwork: true },
      relay: { ...pod, enabled: true, tlsSecret: "relay" },
    },
    { nodePools: [{ name: "gpu", nodeSelector: { a: "1", b: "2" } }], imagePullSecrets: ["pull"] },
    { injection: { enabled: false, exempt, namespaces: ["a"], namespaceSelector: { matchLabels: { a: "b" } } } },
    ...["v1.5.3", "v1.8.0"].map((version) => ({ version })),
  ];
  const distinct = new Map(
    variants.flatMap((args) => installObjects(args)).map((object) => [JSON.stringify(object), object]),
  );
  const refused = [];
  for (const object of distinct.values()) {
    const { code, body } = await tryCreating(object);
    if (code !== 201) refused.push(body.message.slice(0, 500));
  }
  expect(refused).toEqual([]);
  expect(distinct.size).toBeGreaterThan(40);
});

describe.skipIf(lacksSharedManifests)("beside upstream's CRDs", () => {
  const ours = (version = DEFAULT_VERSION): any[] => policyKinds.map((kind) => policyDefinition(kind, version));
  const specOf = (crd) => crd.spec.versions[0].schema.openAPIV3Schema.properties.spec;

  async function removeCrds() {
    for (const { metadata } of await sandbox.api.list(CRDS)) await sandbox.api.delete(`${CRDS}/${metadata.name}`);
    await waitFor("the old CRDs to go", async () => (await sandbox.api.list(CRDS)).length === 0);
  }
  afterAll(removeCrds);

  /** Replaces the CRDs, and waits until the API server judges by the new ones. */
  async function define(crds) {
    await removeCrds();
    for (const crd of crds) await sandbox.api.post(CRDS, crd);
    for (const kind of policyKinds) {
      const policy = {
        apiVersion: "security.kubearmor.com/v1",
        kind,
        metadata: { name: "a" },
        spec: { nodeSelector: {} },
      };
      await waitFor(`${kind} to be accepted`, async () => (await tryCreating(policy, "Ignore")).code === 201);
    }
  }

  test("ours have each of its fields, with the same types, choices, bounds and required ones", async () => {
    const outline = (schema, path) => {
      const { type, required, minimum, maximum, maxLength, maxItems, properties = {}, items } = schema;
      const bounds = schema.format === "int32" || maximum === 2 ** 31 - 1 ? {} : { minimum, maximum };
      return [
        {
          path,
          type,
          required: required?.toSorted(),
          enum: schema.enum?.toSorted(),
          patterned: "pattern" in schema,
          maxLength,
          maxItems,
          ...(!/endPort/.test(path) && bounds),
        },
        ...Object.keys(properties)
          .sort()
          .flatMap((key) => outline(properties[key], `${path}.${key}`)),
        ...(items ? outline(items, `${path}[]`) : []),
      ];
    };
    const upstream = await readManifests(sharedManifest("kubearmor/crds.yaml"));
    expect(upstream).toHaveLength(4);
    for (const theirs of upstream) {
      const own = ours().find(({ metadata }) => metadata.name === theirs.metadata.name);
      expect(own.spec).toMatchObject({ names: theirs.spec.names, scope: theirs.spec.scope });
      expect(outline(specOf(own), "spec")).toEqual(outline(specOf(theirs), "spec"));
    }
  });

  test("its example policies get the same verdict from SecurityPolicy and from ours, and read back the same", async () => {
    const examples = await readManifests(sharedManifest("kubearmor/policies.yaml"));
    const network = (spec) => ({
      apiVersion: "security.kubearmor.com/v1",
      kind: "KubeArmorNetworkPolicy",
      metadata: { name: "n" },
      spec,
    });
    const selector = { matchLabels: { app: "web" } };
    const policies = [
      ...examples,
      network({
        nodeSelector: {},
        egress: [{ to: [{ ipBlock: { cidr: "192.0.2.0/24" } }], ports: [{ port: "53", protocol: "udp" }] }],
      }),
      network({ selector, level: "pod", ingress: [{ limit: "10MB", duration: "1m" }] }),
      network({ selector, ingress: [{ limit: "10MB" }] }),
      network({ selector, nodeSelector: {} }),
    ];
    for (const name of new Set(examples.flatMap(({ metadata }) => metadata.namespace ?? []))) {
      await sandbox.api.request("POST", "/api/v1/namespaces", { metadata: { name } });
    }
    const readBack = async (crds) => {
      await define(crds);
      const answers = await Promise.all(policies.map((policy) => tryCreating(policy)));
      return answers.map(({ code, body }) => (code === 201 ? body.spec : "refused"));
    };

    const theirs = await readBack(await readManifests(sharedManifest("kubearmor/crds.yaml")));
    expect(await readBack(ours())).toEqual(theirs);
    expect(policies.map((policy) => securityPolicyArgs.safeParse(policy).data?.spec ?? "refused")).toEqual(theirs);
    expect([examples.length, theirs.filter((spec) => spec === "refused").length]).toEqual([98, 2]);
  });

  test("for a release that the schemas do not describe, no field is pruned", async () => {
    await define(ours("v1.8.0"));
    const spec = { process: { matchPaths: [{ path: "/bin/sh", newer: true }] }, newer: { a: 1 } };
    const policy = { apiVersion: "security.kubearmor.com/v1", kind: "KubeArmorPolicy", metadata: { name: "a" }, spec };
    expect((await tryCreating(policy, "Ignore")).body.spec).toEqual(spec);
  });
});
