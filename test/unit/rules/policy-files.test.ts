import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { audit } from "../../../sdk/audit/audit.ts";
import { readFiles } from "../../../sdk/audit/files.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { command, fileOf } from "./command.ts";
import { BY_URL, on, validating, verdictOf } from "./objects.ts";
import { ACCEPTED, POLICY, REFUSED } from "./policy-files.ts";

const findingsIn = async (contents: unknown) => (await audit(await readFiles([fileOf(contents)]))).findings;
const linesIn = async (contents: unknown) => (await findingsIn(contents)).map(({ line }) => line);

test.for(REFUSED)("%s blocks, with its line", async ([, from, to, line, message]) => {
  expect(await findingsIn(POLICY.replace(from, to))).toMatchObject([
    { rule: "policy-invalid", severity: "block", line, message: expect.stringContaining(message) },
  ]);
});

test.for(ACCEPTED)("a policy with %s passes", async ([, from, to]) => {
  expect(await findingsIn(POLICY.replace(from, to))).toEqual([]);
});

test("a repeated key that loses nothing passes", async () => {
  expect(await findingsIn(`${POLICY}  action: Block\n`)).toEqual([]);
  expect(await findingsIn(POLICY.replace("  process:", "  process:\n  process:"))).toEqual([]);
});

test("the other rules read a boolean as Kubernetes does", async () => {
  const everything = POLICY.replace("/opt/", "/").replace("true", "Yes");
  expect(verdictOf(await findingsIn(everything))).toBe("block:policy-blocks-everything");
});

test("every problem of every policy is found at once, in a List too", async () => {
  const bad = POLICY.replace("recursive", "recursve").replace("Block", "Deny");
  expect(await linesIn(`${bad}---\n${POLICY}  action: Audit\n`)).toEqual([13, 14, 30]);
  const items = [POLICY, `${POLICY}  action: Audit\n`].map((text) => `- ${text.trimEnd().replaceAll("\n", "\n  ")}`);
  expect(await linesIn(`kind: List\nitems:\n${items.join("\n")}`)).toEqual([31]);
});

test("a key that JSON gives twice is found, however it is written", async () => {
  const json = JSON.stringify(parse(POLICY), undefined, "\t");
  const twice = json.replace('"action": "Block"', '"action": "Block",\n\t\t"\\u0061ction" : "Audit"');
  expect(await findingsIn(twice)).toMatchObject([{ line: 23, message: expect.stringContaining("line 22 says") }]);
  expect(await linesIn(`${json}\n${twice}\n`)).toEqual([23 + json.split("\n").length]);
  const gate = JSON.stringify(validating("gate", { clientConfig: BY_URL, rules: [on("CREATE", "pods")] }));
  await expect(findingsIn(gate.replace("}]}]}", '}],"rules":[]}]}'))).rejects.toThrow(":1: a key is repeated");
});

test("no finding quotes a value", async () => {
  const spec = { action: "hunter2", severity: "hunter2", file: { matchPaths: [{ path: "hunter2" }] } };
  const findings = await findingsIn(stringify({ ...parse(POLICY), spec }));
  expect(findings).toHaveLength(3);
  expect(JSON.stringify(findings)).not.toContain("hunter2");
});

test("a policy that is nested without end is refused as input", async () => {
  const deep = JSON.stringify(parse(POLICY)).replace('"Block"', `${"[".repeat(50_000)}${"]".repeat(50_000)}`);
  await expect(findingsIn(deep)).rejects.toMatchObject({
    name: "InputError",
    message: expect.stringContaining("too deeply"),
  });
});

test("in an exported stack, a policy is judged, and one that is encrypted is unchecked", async () => {
  const type = "kubernetes:security.kubearmor.com/v1:KubeArmorPolicy";
  const exported = (spec: object) => ({
    version: 3,
    deployment: { resources: [{ urn: `urn:pulumi:a::b::${type}::c`, type, inputs: { ...parse(POLICY), spec } }] },
  });
  const secret = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", ciphertext: "v1:abc" };
  expect(verdictOf(await findingsIn(exported({ ...parse(POLICY).spec, acton: "Audit" })))).toBe("block:policy-invalid");
  expect(verdictOf(await findingsIn(exported(secret)))).toBe("warn:unchecked");
});

test("in a cluster whose CRD keeps a field that the schema lacks, it only warns", async () => {
  const members = subjectsOf(parse(`${POLICY}  newer: true\n`)).map((subject) => ({ subject }));
  const live = { criticalNamespaces: [], unread: new Map(), unserved: new Set<string>() };
  expect(verdictOf((await audit([{ members, live }])).findings)).toBe("warn:policy-invalid");
});

test("the command fails on a misspelt field, and counts the policies that it judged", async () => {
  const { code, stdout } = await command(["audit", "-"], { input: `${POLICY}---\n${POLICY}  acton: Audit\n` });
  expect(stdout).toMatch(/^block +policy-invalid +\(standard input\):30 [^]* and 2 KubeArmor objects\.\n/);
  expect(code).toBe(1);
});
