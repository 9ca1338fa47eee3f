import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { audit } from "../../../sdk/audit/audit.ts";
import { readFiles } from "../../../sdk/audit/files.ts";
import { toSarif } from "../../../sdk/report/sarif.ts";
import { applyPatch } from "../../../sdk/rules/fixes/patch.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { command, fileOf } from "./command.ts";
import { admissionPolicy, except, mutating, on, podGate, term, validating } from "./objects.ts";

// The package brings both the schema and a validator for its draft.
const entry = import.meta.resolve("@microsoft/sarif-multitool-ts");
const require = createRequire(entry);
const ajv = new (require("ajv/dist/2020.js").default)({ strict: false, allErrors: true, unicodeRegExp: false });
ajv.addFormat("uri", (text: string) => URL.canParse(text));
ajv.addFormat("uri-reference", /^(?:[\w\-.~:/?#[\]@!$&'()*+,;=]|%[\dA-F]{2})*$/i);
for (const unused of ["date-time", "uuid"]) ajv.addFormat(unused, true);
const validate = ajv.compile(JSON.parse(readFileSync(new URL("../assets/sarif-2.1.0.schema.json", entry), "utf8")));

/** Holds a log to the schema, and to what GitHub's code scanning requires beyond it. */
function accepted(sarif: object) {
  const log = JSON.parse(JSON.stringify(sarif));
  expect(validate(log) ? [] : validate.errors).toEqual([]);
  const [{ tool, results }] = log.runs;
  const text = { text: expect.stringMatching(/^.{20,1024}$/) };
  for (const rule of tool.driver.rules)
    expect(rule).toMatchObject({ shortDescription: text, fullDescription: text, help: text });
  expect(results.length).toBeGreaterThan(0);
  for (const { ruleId, ruleIndex, locations, partialFingerprints } of results) {
    expect(tool.driver.rules[ruleIndex].id).toBe(ruleId);
    expect(locations[0].physicalLocation).toMatchObject({
      artifactLocation: { uri: expect.any(String) },
      region: { startLine: expect.any(Number) },
    });
    expect(partialFingerprints.primaryLocationLineHash).toMatch(/^\w+:\d+$/);
  }
  return results as any[];
}
const uriOf = ({ locations }: any) => locations[0].physicalLocation.artifactLocation.uri;

const OBJECTS = [
  mutating("mutator", { rules: [on("*", "*", "*")], namespaceSelector: null }),
  validating("slow", { failurePolicy: "Ignore", timeoutSeconds: 30, rules: [on("CREATE", "pods")] }),
  validating("open", { rules: [on("CREATE", "pods")], namespaceSelector: { matchExpressions: [] } }),
  validating("empty", { rules: [on("CREATE", "pods")], namespaceSelector: {} }),
  validating("termed", { rules: [on("CREATE", "pods")], namespaceSelector: term("skip", "DoesNotExist") }),
  validating("listed", { rules: [on("CREATE", "pods")], namespaceSelector: except("shop") }),
  podGate("ring"),
  ...admissionPolicy("never", {
    matchConstraints: { resourceRules: [on("CREATE", "pods nodes")] },
    validations: [{ expression: "false" }],
  }),
];
const inYaml = (options = {}) => OBJECTS.map((object) => stringify(object, options)).join("---\n");

test("the schema can fail a log", () => {
  expect(
    validate({ version: "2.1.0", runs: [{ tool: { driver: { name: "a" } }, results: [{ level: "block" }] }] }),
  ).toBe(false);
});

test("standard input has a location", async () => {
  const { stdout } = await command(["audit", "--sarif", "-"], { input: inYaml() });
  expect(new Set(accepted(JSON.parse(stdout)).map(uriOf))).toEqual(new Set(["standard-input"]));
});

test("so do a cluster's objects, and the kinds that could not be read", async () => {
  const live = { criticalNamespaces: [], unserved: new Set<string>(), unread: new Map([["Role", "Forbidden."]]) };
  const members = subjectsOf([validating("a b", { rules: [on("CREATE", "pods")] })]).map((subject) => ({ subject }));
  const results = accepted(toSarif(await audit([{ members, live }]), "1.0.0"));
  expect(new Set(results.map(uriOf))).toEqual(
    new Set(["cluster/ValidatingWebhookConfiguration/a%20b", "cluster/Role"]),
  );
  expect(results[0].properties.fix.patch).toHaveLength(2);
});

test.for([
  ["YAML", inYaml()],
  [
    "YAML whose lists are not indented, with empty keys, comments and CRLF",
    inYaml({ indentSeq: false, nullStr: "" })
      .replace(/^( .*)$/gm, "$1 # note")
      .replaceAll("\n", "\r\n"),
  ],
  ["YAML in flow style", inYaml({ collectionStyle: "flow" })],
  ["a List in JSON", JSON.stringify({ kind: "List", items: OBJECTS }, undefined, "\t")],
])("in %s, each fix rewrites the text just as its patch does the object", async ([, text]) => {
  const objectsIn = (source: string) =>
    parseAllDocuments(source).flatMap(
      (document) => (expect(document.errors).toEqual([]), document.toJS().items ?? document.toJS()),
    );
  const results = accepted(toSarif(await audit(await readFiles([fileOf(text)])), "1.0.0"));
  const fixed = results.filter(({ properties }) => properties);
  expect(new Set(fixed.map(({ ruleId }) => ruleId)).size).toBe(7);
  const starts = [0, ...[...text!.matchAll(/\n/g)].map(({ index }) => index + 1)];
  for (const { fixes, properties, locations } of fixed) {
    const rewritten = fixes[0].artifactChanges[0].replacements.reduceRight(
      (source: string, { deletedRegion: region, insertedContent }: any) =>
        source.slice(0, starts[region.startLine - 1]! + region.startColumn - 1) +
        insertedContent.text +
        source.slice(starts[region.endLine - 1]! + region.endColumn - 1),
      text,
    );
    const [owner] = locations[0].logicalLocations[0].fullyQualifiedName.split(" ");
    const patched = (object: any) =>
      `${object.kind}/${object.metadata.name}` === owner ? applyPatch(object, properties.fix.patch) : object;
    expect(objectsIn(rewritten)).toEqual(OBJECTS.map(patched));
  }
});

test("a value that an alias shares gets the patch, and no edit of its text", async () => {
  const shared = { rules: [on("CREATE", "pods")], namespaceSelector: except("hooks") };
  const results = accepted(
    toSarif(await audit(await readFiles([fileOf(stringify(validating("twins", shared, shared)))])), "1.0.0"),
  );
  expect(results.map(({ fixes, properties }) => [fixes, properties.fix.automatic])).toEqual([
    [undefined, true],
    [undefined, true],
  ]);
});
