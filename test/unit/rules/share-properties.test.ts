import { createRequire } from "node:module";
import { expect, test, vi } from "vitest";
import { shareProperties } from "../../../policy-packs/share-properties.ts";

const require = createRequire(import.meta.url);

test("the installed @pulumi/policy decodes a resource once for all policies", async () => {
  const { makeAnalyzeRpcFun } = require("@pulumi/policy/server.js");
  const { AnalyzeRequest, AnalyzerResourceOptions } = require("@pulumi/pulumi/proto/analyzer_pb.js");
  const seen: string[] = [];
  const policies = ["a", "b"].map((name) => ({ name, validateResource: ({ props }: any) => seen.push(props.name) }));
  const toJavaScript = vi.fn(() => ({ name: `resource ${toJavaScript.mock.calls.length}` }));

  shareProperties();
  for (const properties of [{ toJavaScript }, { toJavaScript }]) {
    const request = new AnalyzeRequest().setOptions(new AnalyzerResourceOptions());
    request.getProperties = () => properties;
    await makeAnalyzeRpcFun("pack", "1.0.0", "advisory", policies)({ request }, () => {});
  }
  expect(seen).toEqual(["resource 1", "resource 1", "resource 2", "resource 2"]);
});
