import { expect, test } from "vitest";
import { matchesSelector } from "../../../sdk/model/selector.ts";

const labels = { tier: "web", cores: "8", empty: "" };
const expression = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });

test.each([
  [{}, true],
  [{ matchLabels: { tier: "web", empty: "" } }, true],
  [{ matchLabels: { tier: "web", cores: "4" } }, false],
  [{ matchLabels: { missing: "" } }, false],
  [expression("tier", "In", "db", "web"), true],
  [expression("missing", "In", ""), false],
  [expression("tier", "NotIn", "web"), false],
  [expression("missing", "NotIn", "web"), true],
  [expression("empty", "Exists"), true],
  [expression("constructor", "Exists"), false],
  [expression("tier", "DoesNotExist"), false],
  [expression("toString", "DoesNotExist"), true],
  [expression("cores", "Gt", "10"), false],
  [expression("cores", "Lt", "10"), true],
  [expression("missing", "Lt", "10"), false],
  [{ matchLabels: { tier: "web" }, ...expression("cores", "In", "4") }, false],
])("%j selects the labels: %s", (selector, expected) => {
  expect(matchesSelector(selector, labels)).toBe(expected);
});
