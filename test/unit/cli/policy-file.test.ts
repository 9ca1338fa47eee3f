import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { readPolicyFile } from "../../../sdk/cli/policy-file.ts";
import { InputError } from "../../../sdk/model/errors.ts";
import { temporaryDirectory } from "../../support/processes.ts";

function read(contents) {
  const file = path.join(temporaryDirectory("policy"), "policy.yaml");
  writeFileSync(file, contents);
  return readPolicyFile(file);
}

const YAML = 'until:\n  container: proxy\nsoak: 1m\nallowDowntime: ["staging/*"]\n';
const POLICY = { until: { container: "proxy" }, soak: "1m", allowDowntime: ["staging/*"] };

test.each([
  ["YAML", YAML],
  ["JSON", JSON.stringify(POLICY, undefined, "\t")],
  ["a byte order mark and CRLF", `\uFEFF${YAML.replaceAll("\n", "\r\n")}`],
  ["UTF-16, as PowerShell saves it", Buffer.from(`\uFEFF${YAML}`, "utf16le")],
  ["comments and empty documents around it", `# Ours.\n---\n---\n${YAML}---\n# The end.\n`],
])("reads %s", async (_, contents) => {
  expect((await read(contents)).policy).toMatchObject(POLICY);
});

test.each([
  ["", { confined: true }, "is empty"],
  ["statefulSets: restart", { confined: true }, "neither until nor triggers"],
  ["triggers: [1]", undefined, undefined],
])("%j is until %j, and what is assumed is said", async (contents, until, note) => {
  const { policy, notes } = await read(contents);
  expect(policy.until).toEqual(until);
  expect(notes).toEqual(note ? [expect.stringContaining(note)] : []);
});

test("the connection is kept apart from the policy", async () => {
  const { policy, connection } = await read("context: staging");
  expect(connection.context).toBe("staging");
  expect(policy).not.toHaveProperty("context");
});

test.each([
  ["soak: 1m\n---\nsoak: 2m\n", /policy\.yaml:3: a second document/],
  ["soak: 1m\nsoak: 2m\n", /policy\.yaml:2: a key is repeated/],
  ["- soak: 1m\n", /policy\.yaml: expected a restart's settings/],
  ["just words\n", /policy\.yaml: expected a restart's settings/],
  ["soak: [1m\n", /policy\.yaml:\d: is not valid YAML/],
  ["soak: 60\nstatefulsets: restart\n", /policy\.yaml is not valid:\n {2}soak: .*\n {2}statefulsets: no such field/],
])("%j is refused", async (contents, expected) => {
  const error = await read(contents).catch((refusal) => refusal);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(expected);
});
