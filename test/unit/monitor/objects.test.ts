import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { checkObjects } from "../../../sdk/rules/check.ts";
import { underMocks } from "../pulumi/mocked.ts";

const RULE = "kubernetes:monitoring.coreos.com/v1:PrometheusRule it";

async function madeFor(args: object) {
  return (await underMocks("KubeArmor", () => args)).resources;
}
const rulesFor = async (args: object): Promise<any[]> => (await madeFor(args)).get(RULE).spec.groups[0].rules;

test("each object is made unless it is switched off, and nothing is without monitoring", async () => {
  const plain = await madeFor({});
  const added = async (monitoring: object) =>
    [...(await madeFor({ monitoring })).keys()].filter((key) => !plain.has(key));
  const least = await added({ podMonitor: false, rules: false, dashboard: false });
  expect(least).toContain("kubernetes:apps/v1:Deployment it-monitor");
  expect((await added({})).filter((key) => !least.includes(key)).sort()).toEqual([
    "kubernetes:core/v1:ConfigMap it-dashboard",
    "kubernetes:monitoring.coreos.com/v1:PodMonitor it",
    RULE,
  ]);
});

test("the policy packs find nothing in its objects", async () => {
  const findings = async (args: object) => checkObjects([...(await madeFor(args)).values()].filter(({ kind }) => kind));
  expect(await findings({ monitoring: {} })).toEqual(await findings({}));
});

test("each alert links to a section of the manual that gives its wait, and the manual has no other", async () => {
  const manual = readFileSync(new URL("../../../docs/monitoring.md", import.meta.url), "utf8");
  const rules = await rulesFor({ monitoring: { runbookUrl: "https://wiki.example/armor" } });
  const headings = [...manual.matchAll(/^### (\w+)$/gm)].map(
    ([, name]) => `https://wiki.example/armor#${name!.toLowerCase()}`,
  );
  expect(rules.map(({ annotations }) => annotations.runbook_url).sort()).toEqual(headings.sort());
  for (const { alert, for: wait } of rules.filter(({ alert }) => !alert.includes("Certificate"))) {
    const words = wait === "1h" ? "an hour" : wait.replace("m", " minutes");
    expect(manual).toMatch(new RegExp(`### ${alert}\n\n(Critical, a|A)fter ${words}\\.`));
  }
});

test.each([
  [undefined, 30 * 86_400],
  ["24h", 6 * 3600],
])("a certificate that is valid for %s is late with %d seconds left", async (validity, seconds) => {
  const rules = await rulesFor({ monitoring: {}, certificate: { validity } });
  expect(rules.find(({ alert }) => alert.includes("Certificate")).expr).toMatch(new RegExp(`< ${seconds}$`));
});
