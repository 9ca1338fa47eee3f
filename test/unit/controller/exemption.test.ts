import { expect, test } from "vitest";
import { isExempt } from "../../../sdk/kubearmor/injection/exempt-pods.ts";
import { exemptionConditions } from "../../../sdk/restart/injectors/exemption-cel.ts";
import { CASES, EXEMPT, manyWithLongNames, ofDeployment } from "../../support/exemption-cases.ts";

const NAME = "pulumi-kubearmor/exempt";

function exempts(matchConditions, metadata, namespace = "shop") {
  const name = metadata.name ?? `${metadata.generateName.slice(0, 58)}x2k4p`;
  return isExempt([{ matchConditions }], { metadata: { ...metadata, name, namespace } } as any);
}

test.each(CASES)("the pod of %s", (_, metadata, expected) => {
  expect(exempts(exemptionConditions(NAME, EXEMPT), metadata)).toBe(expected);
  expect(exempts(exemptionConditions(NAME, EXEMPT), metadata, "shops")).toBe(false);
});

test("no exemption takes no condition", () => {
  expect(exemptionConditions(NAME, [])).toEqual([]);
});

test("2,000 exemptions with long names are spread over conditions that the API server would compile", () => {
  const workloads = manyWithLongNames(2000);
  const conditions = exemptionConditions(NAME, workloads);
  expect(conditions.map(({ name }) => name).slice(0, 2)).toEqual([NAME, `${NAME}-2`]);
  expect(conditions.length).toBeLessThanOrEqual(8);
  expect(Math.max(...conditions.map(({ expression }) => expression.length))).toBeLessThan(100_000);
  for (const index of [0, 999, 1999]) expect(exempts(conditions, ofDeployment(workloads[index]!.name))).toBe(true);
  expect(exempts(conditions, ofDeployment(`${workloads[0]!.name.slice(0, -1)}y`))).toBe(false);
});

test("a condition that is no exemption exempts nothing", () => {
  expect(exempts([{ name: "pulumi-kubearmor/enabled", expression: "false" }], ofDeployment("api"))).toBe(false);
});
