import { expect, test } from "vitest";
import { packageSchema } from "../../../components/plugin/schema.ts";

const { resources, types } = packageSchema("1.2.3") as any;
const typeOf = ({ $ref }) => types[$ref.replace("#/types/", "")];

test("every argument and output has a description", () => {
  const undescribed = Object.entries<any>({ ...resources, ...types }).flatMap(([token, spec]) =>
    Object.entries<any>({ ...spec.inputProperties, ...spec.properties })
      .filter(([, { description }]) => !description)
      .map(([field]) => `${token}.${field}`),
  );
  expect(undescribed).toEqual([]);
});

test("lists, maps, unions, choices and defaults carry over from the zod schemas", () => {
  const { inputProperties: args, requiredInputs } = resources["kubearmor:index:StagedRestart"];

  expect(requiredInputs).toBeUndefined();
  expect(args.triggers.items).toEqual({ $ref: "pulumi.json#/Any" });
  expect(args.statefulSets.description).toMatch(/One of `"skip"`, `"restart"`\. Default: `"skip"`\.$/);
  expect(typeOf(args.stages.items).required).toEqual(["name"]);
  expect(typeOf(args.concurrency).properties.pods.oneOf).toEqual([{ type: "integer" }, { type: "string" }]);
  expect(typeOf(args.selector).properties.matchLabels.additionalProperties).toEqual({ type: "string" });
});

test("SecurityPolicy has the fields of every kind, and requires only what all of them do", () => {
  const { inputProperties: args, requiredInputs } = resources["kubearmor:index:SecurityPolicy"];

  expect(requiredInputs).toEqual(["spec"]);
  expect(args.kind.description).toMatch(/KubeArmorPolicy.*KubeArmorNetworkPolicy/);
  expect(Object.keys(typeOf(args.spec).properties)).toEqual(
    expect.arrayContaining(["process", "nodeSelector", "egress"]),
  );
  expect(typeOf(args.spec).required ?? []).not.toContain("nodeSelector");
});

const goImportPath = (given?: string) =>
  (packageSchema("1.2.3", { PULUMI_KUBEARMOR_GO_IMPORT_PATH: given }) as any).language.go.importBasePath;

test.each([
  [undefined, "example.com/pulumi-kubearmor/sdk/go/kubearmor"],
  ["", "example.com/pulumi-kubearmor/sdk/go/kubearmor"],
  ["git.example.org/Platform/go-sdks/kubearmor", "git.example.org/Platform/go-sdks/kubearmor"],
])("with the Go import path set to %j, the SDK is %s", (given, expected) => {
  expect(goImportPath(given)).toBe(expected);
});

test.each([
  "kubearmor",
  "example.org/sdks",
  "https://example.org/kubearmor",
  "example.org/../kubearmor",
  "a b/kubearmor",
])("%j is refused as the Go import path", (given) =>
  expect(() => goImportPath(given)).toThrow(/PULUMI_KUBEARMOR_GO_IMPORT_PATH[^]*followed by \/kubearmor/),
);
