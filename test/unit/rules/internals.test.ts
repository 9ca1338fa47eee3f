// The contract with the installed @pulumi/policy.
import { createRequire } from "node:module";
import { Secret } from "@pulumi/policy";
import { expect, onTestFinished, test, vi } from "vitest";
import { shareProperties, unguarded, unguardedAt } from "../../../policy-packs/internals.ts";
import { wrapSecret } from "../../../components/lifecycle/host/internals.ts";
import { Field } from "../../../sdk/rules/field.ts";

const require = createRequire(import.meta.url);
const { makeAnalyzeRpcFun, makeRemediateRpcFun } = require("@pulumi/policy/server.js");
const { AnalyzeRequest, AnalyzerResourceOptions } = require("@pulumi/pulumi/proto/analyzer_pb.js");

/** Has the package's own server show one resource to the policies. */
async function serve(makeHandler, policies: object[], toJavaScript: () => object) {
  const properties = { toJavaScript };
  const request = new AnalyzeRequest().setOptions(new AnalyzerResourceOptions());
  request.getProperties = () => properties;
  await makeHandler("pack", "1.0.0", "remediate", policies)({ request }, (error) => expect(error).toBeFalsy());
}

test("the installed @pulumi/policy decodes a resource once for all policies", async () => {
  const seen: string[] = [];
  const policies = ["a", "b"].map((name) => ({ name, validateResource: ({ props }: any) => seen.push(props.name) }));
  const toJavaScript = vi.fn(() => ({ name: `resource ${toJavaScript.mock.calls.length}` }));

  shareProperties();
  await serve(makeAnalyzeRpcFun, policies, toJavaScript);
  await serve(makeAnalyzeRpcFun, policies, toJavaScript);
  expect(seen).toEqual(["resource 1", "resource 1", "resource 2", "resource 2"]);
});

test.each([
  ["has moved", {}],
  ["takes other arguments", { deserializeProperties: (properties) => properties }],
  ["cannot be replaced", Object.freeze({ deserializeProperties: (properties, keep) => [properties, keep] })],
])("a decoder that %s is left alone, with a warning", (_, decoder) => {
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const before = { ...decoder };
  shareProperties(decoder);
  expect(decoder).toEqual(before);
  expect(printed.mock.calls).toEqual([[expect.stringMatching(/makes the pack slow.*Upgrade/)]]);
});

test("each kind of unknown value gets past the proxy, and the rules know it for one", async () => {
  const unknowns = Object.entries(require("@pulumi/policy/proxy.js")).filter(([name]) => /^unknown.*Value$/.test(name));
  let props;
  const policy = { name: "a", validateResource: (args) => void (props = args.props) };
  await serve(makeAnalyzeRpcFun, [policy], () => Object.fromEntries(unknowns));

  expect(() => props.unknownStringValue).toThrow("can't be known during preview");
  expect(Object.entries(unguarded(props))).toEqual(unknowns);
  expect(unknowns.filter(([, value]) => !new Field("a resource", value).unknown)).toEqual([]);
});

test("a remediation sees which values are secret", async () => {
  let props;
  const policy = { name: "a", remediateResource: (args) => void (props = unguarded(args.props)) };
  await serve(makeRemediateRpcFun, [policy], () => ({ name: wrapSecret("a"), spec: { key: wrapSecret("b") } }));
  expect(props).toStrictEqual({ name: new Secret("a"), spec: { key: new Secret("b") } });
});

test("a property that is hidden in another way is an error, not an absent one", () => {
  const byGetter = Object.defineProperty({}, "webhooks", { get: () => [], enumerable: true });
  expect(() => unguarded(byGetter)).toThrow(/hides a resource's "webhooks".*Upgrade/);
  expect(() => unguardedAt(Object.create({ metadata: {} }), "metadata")).toThrow('"metadata"');
  expect(unguardedAt({}, "metadata")).toBeUndefined();
});
