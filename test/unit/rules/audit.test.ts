import { existsSync, readFileSync, symlinkSync, truncateSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { audit } from "../../../sdk/audit/audit.ts";
import { readConfiguration } from "../../../sdk/audit/configuration.ts";
import { readFiles } from "../../../sdk/audit/files.ts";
import { LARGEST_FILE } from "../../../sdk/audit/text-file.ts";
import { applyPatch } from "../../../sdk/rules/fixes/patch.ts";
import { checkWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { CASES, PROJECTS } from "./cases.ts";
import { command, fileOf, folderOf } from "./command.ts";
import { BY_URL, except, LIMITS, namespace, on, podGate, term, validating, verdictOf } from "./objects.ts";

const findingsIn = async (...files: string[]) => (await audit(await readFiles(files))).findings;
const verdictIn = async (...files: string[]) => verdictOf(await findingsIn(...files));
const yamlOf = (...objects: object[]) => objects.map((object) => stringify(object)).join("---\n");

const gate = (more = {}) => validating("gate", { clientConfig: BY_URL, rules: [on("CREATE", "pods")], ...more });
const CLEAN = yamlOf(gate());
const JSON_TEXT = JSON.stringify(gate(), undefined, "\t");
const BLOCKED = "block:system-lockout";

test.for(CASES)("judges $id as $verdict", async ({ objects, verdict }) => {
  expect(await verdictIn(fileOf(yamlOf(...objects)))).toBe(verdict);
});

describe.skipIf(lacksSharedManifests)("real projects", () => {
  test.for(Object.entries(PROJECTS))("%s", async ([name, verdict]) => {
    expect(await verdictIn(sharedManifest(`webhooks/${name}.yaml`))).toBe(verdict);
  });

  test("linkerd passes with its Namespace as upstream labels it, and is blocked with a bare one", async () => {
    const withNamespace = (labels?: object) =>
      verdictIn(sharedManifest("webhooks/linkerd-ha.yaml"), fileOf(namespace("linkerd", labels)));
    expect(await withNamespace({ "config.linkerd.io/admission-webhooks": "disabled" })).toBe("");
    expect(await withNamespace()).toBe("block:self-lockout");
  });

  test("of the applications, only KubeArmor's moving tags and an example's idle NotIn are remarked on", async () => {
    expect(await verdictIn(sharedManifest("apps"), sharedManifest("kubearmor"))).toBe(
      "warn:kubearmor-unpinned-image warn:policy-selector-ignored",
    );
  });
});

describe("files as people save them", () => {
  const utf16 = (text: string) => Buffer.from(text, "utf16le");
  const anchored = CLEAN.replace(
    "webhooks:\n  - name",
    "shared: &base\n  rules: &all [{operations: [CREATE], apiGroups: ['*'], apiVersions: ['*'], resources: [pods]}]\nwebhooks:\n  - <<: *base\n    name",
  ).replace(/ {4}rules:[^]*/, "");

  test.for([
    ["a byte order mark", `\uFEFF${CLEAN}`, 6],
    ["UTF-16", utf16(`\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`), 6],
    ["UTF-16, big end first", utf16(`\uFEFF${CLEAN}`).swap16(), 6],
    ["a long text full of what begins a value", `${CLEAN}# ${"-:,".repeat(400_000)}\n`, 6],
    ["CRLF", CLEAN.replaceAll("\n", "\r\n"), 6],
    ["CR", CLEAN.replaceAll("\n", "\r"), 6],
    ["a comment in Latin-1", Buffer.from(`# café\n${CLEAN}`, "latin1"), 7],
    ["empty documents", `---\n# Source: a\n---\n\n---\n${CLEAN}...\n---\n`, 11],
    ["two marked files joined", `\uFEFF${yamlOf(namespace("a"))}---\n\uFEFF${CLEAN}`, 11],
    ["a repeated label", CLEAN.replace("  name: gate", "  name: gate\n  labels: {a: b, a: b}"), 7],
    ["anchors and merges", anchored, 8],
    ["a List", yamlOf({ apiVersion: "v1", kind: "List", items: [gate()] }), 9],
    ["JSON with tabs and a mark", `\uFEFF${JSON_TEXT}`, 8],
    ["a JSON array", JSON.stringify([gate()]), 1],
    ["JSON values in a row", `${JSON.stringify(namespace("a"))}\n${JSON_TEXT}\n`, 9],
  ] as const)("%s", async ([, contents, line]) => {
    const file = fileOf(contents);
    expect(await findingsIn(file)).toMatchObject([{ rule: "system-lockout", severity: "block", file, line }]);
  });

  test("a folder's manifests are judged together, once each, and its other files are left alone", async () => {
    const folder = folderOf({
      "a/gate.YML": yamlOf(gate({ namespaceSelector: term("skip", "DoesNotExist") })),
      "Chart.yaml": "apiVersion: v2\nname: chart\n",
      "patch.json": [{ op: "remove", path: "/spec" }],
      "empty.yaml": "",
      "README.md": "a: [",
      ".git/broken.yaml": "a: [",
    });
    symlinkSync(folder, path.join(folder, "loop"));
    expect(await findingsIn(folder, path.join(folder, "a", "gate.YML"))).toHaveLength(1);
    expect(await findingsIn(folder, fileOf(namespace("kube-system", { skip: "yes" })))).toEqual([]);
  });

  test("an empty list passes", async () => {
    expect(await findingsIn(fileOf({ apiVersion: "v1", kind: "List", items: [] }))).toEqual([]);
  });
});

describe("a broken file is refused, with its name and line", () => {
  const bomb = (link: (previous: string) => string) =>
    [
      "kind: A",
      "k0: &k0 {a: b}",
      ...Array.from({ length: 40 }, (_, n) => `k${n + 1}: &k${n + 1} ${link(`*k${n}`)}`),
    ].join("\n");

  test.for([
    ["bad indentation", "kind: A\nmetadata:\n  name: a\n labels: {}\n", /:4: is not valid YAML/],
    ["JSON cut short", JSON_TEXT.slice(0, 60), /:3: is not valid YAML or JSON/],
    [
      "YAML cut short",
      CLEAN.slice(0, CLEAN.indexOf("        apiGroups")),
      /:13: .*rules\[0\].apiGroups: expected a list/,
    ],
    ["two objects with no ---", CLEAN + yamlOf(namespace("a")), /:21: a key is repeated/],
    ["a template", "kind: A\nmetadata:\n  name: {{ .Release.Name }}\n", /:3: .*render it first/],
    ["a wrong value", yamlOf(namespace("a"), gate({ failurePolicy: "fail" })), /:26: .*failurePolicy: expected one of/],
    [
      "a fault in an object that is only consulted",
      yamlOf(namespace("kube-system", ["a"]), gate()),
      /:5: Namespace\/kube-system/,
    ],
    ["a Markdown fence", "```yaml\nkind: A\n```\n", /:1: .*remove the Markdown fences/],
    ["no kind", CLEAN.replace(/kind.*\n/, ""), /:1: expected a Kubernetes object/],
    [
      "items that are no list",
      "kind: ValidatingWebhookConfigurationList\nitems: none\n",
      /:2: expected a Kubernetes object/,
    ],
    ["an error message", "Error: chart not found\n", /:1: expected a Kubernetes object/],
    ["nothing", "# no objects\n", /: holds no Kubernetes object/],
    ["UTF-16 without a mark", Buffer.from(CLEAN, "utf16le"), /:1: is not text .* save it as UTF-8/],
    ["the same, big end first", Buffer.from(CLEAN, "utf16le").swap16(), /:1: is not text .* save it as UTF-8/],
    ["bytes", Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0]), /:1: is not text/],
    ["a flat list of millions of items", "- a\n".repeat(3_900_000), /: has over 1,000,000 values or lines/],
    ["as many on one line", `a: [${"1,".repeat(1_100_000)}]`, /: has over 1,000,000 values or lines/],
    ["an alias bomb", bomb((alias) => `[${alias}, ${alias}]`), /:\d+: its aliases expand/],
    ["a merge bomb", bomb((alias) => `{<<: [${alias}, ${alias}]}`), /:\d+: its aliases expand/],
    ["an alias within its anchor", "kind: List\nitems: &a [*a]\n", /:2: an alias names no anchor/],
    ["endless nesting in JSON", `${"[".repeat(50_000)}${"]".repeat(50_000)}`, /nested too deeply/],
    ["endless nesting in YAML", `a: ${"[".repeat(50_000)}${"]".repeat(50_000)}`, /:1: /],
    ["an object under many lists", `${"[".repeat(30)}${JSON_TEXT}${"]".repeat(30)}`, /nested too deeply/],
  ] as const)("%s", async ([, contents, message]) => {
    const file = fileOf(contents);
    const error = await findingsIn(file).catch((error) => error);
    expect(error).toMatchObject({ name: "InputError", message: expect.stringMatching(message) });
    expect(error.message).toContain(file);
  });

  test("one that is too large, or missing", async () => {
    const file = fileOf("");
    truncateSync(file, LARGEST_FILE + 1);
    await expect(findingsIn(file)).rejects.toThrow("larger than 32 MiB");
    await expect(findingsIn(fileOf("#".repeat(LARGEST_FILE / 2 + 1)))).rejects.toThrow(
      "larger than 16 MiB and not JSON",
    );
    await expect(findingsIn(`${file}.gone`)).rejects.toThrow("no such file");
  });

  test.for([
    'password: "hunter2\\q"',
    "password: *hunter2",
    "password: !hunter2!x y",
    "password: |hunter2\n  a",
    "a: b\n@hunter2",
  ])("the message on %j does not quote it", async (text) => {
    const error = await findingsIn(fileOf(`kind: Secret\n${text}\n`)).catch((error) => error);
    expect(error.name).toBe("InputError");
    expect(error.message).not.toContain("hunter2");
  });
});

describe("an exported stack", () => {
  const WEBHOOK = "kubernetes:admissionregistration.k8s.io/v1:ValidatingWebhookConfiguration";
  const resource = (type: string, inputs: object, more = {}) => ({
    urn: `urn:pulumi:prod::shop::${type}::one`,
    type,
    inputs,
    ...more,
  });
  const exported = (...resources: object[]) =>
    fileOf({ version: 3, deployment: { manifest: {}, resources } }, "stack.json");
  const secret = (more: object) => ({
    "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270",
    ...more,
  });

  test("gives the line of the webhook, and judges restarts", async () => {
    const file = exported(
      resource(WEBHOOK, gate()),
      resource("kubearmor:lifecycle:Restart", { policy: { preflight: false } }),
    );
    const findings = await findingsIn(file);
    expect(verdictOf(findings)).toBe(`${BLOCKED} warn:restart-unguarded`);
    const lines = readFileSync(file, "utf8").split("\n");
    expect(lines[findings[0]!.line!]).toContain("hook0.gate.test");
    expect(lines[findings[1]!.line! - 1]).toContain("preflight");
  });

  test("a secret is unknown unless it is shown", async () => {
    const holding = (value: object) => verdictIn(exported(resource(WEBHOOK, { ...gate(), webhooks: secret(value) })));
    expect(await holding({ ciphertext: "v1:abc" })).toBe("warn:unchecked");
    expect(await holding({ plaintext: JSON.stringify(gate().webhooks) })).toBe(BLOCKED);
  });

  test("labels count only on the same provider, and an empty stack passes", async () => {
    const withLabel = (provider: string) =>
      exported(
        resource(WEBHOOK, gate({ namespaceSelector: term("skip", "DoesNotExist") }), { provider: "east" }),
        resource("kubernetes:core/v1:NamespacePatch", namespace("kube-system", { skip: "yes" }), { provider }),
      );
    expect(await verdictIn(withLabel("east"))).toBe("");
    expect(await verdictIn(withLabel("west"))).toBe(BLOCKED);
    expect(await verdictIn(exported())).toBe("");
  });
});

describe("a pack's configuration", () => {
  const under = async (entries: object, object = gate()) => {
    const configuration = await readConfiguration(fileOf(entries, "config.json"));
    return (await audit(await readFiles([fileOf(object)]), { configuration })).findings;
  };

  test.for([
    [{ "system-lockout": "advisory" }, "warn:system-lockout"],
    [{ "system-lockout": "disabled" }, ""],
    [{ all: "advisory", "system-lockout": { enforcementLevel: "mandatory" } }, BLOCKED],
    [{ "system-lockout": { waivers: [{ object: "gate", reason: "Known" }] } }, "note:system-lockout"],
    [{ "system-lockout": { waivers: [{ object: "gate", stack: "prod", reason: "Known" }] } }, BLOCKED],
  ] as const)("%j", async ([entries, verdict]) => {
    expect(verdictOf(await under(entries))).toBe(verdict);
  });

  test("its settings apply, and a misspelt policy is refused", async () => {
    const spared = gate({ namespaceSelector: except("kube-system") });
    expect(verdictOf(await under({ "system-lockout": { criticalNamespaces: ["cni"] } }, spared))).toBe(BLOCKED);
    await expect(under({ "system-lockuot": "disabled" })).rejects.toThrow("system-lockuot: no such field");
    await expect(under({ "a\nPassed": "disabled" })).rejects.toThrow("  a Passed: no such field");
  });
});

describe.concurrent("the command", () => {
  test("prints a table for standard input, with exit 1 for a block and 0 for a warning", async () => {
    const blocked = await command(["audit", "-"], { input: CLEAN.replace("name: gate", 'name: "ga\\e[2Jte"') });
    expect(blocked.stdout).toMatch(
      /^block +system-lockout +\(standard input\):6 +ValidatingWebhookConfiguration\/gate /,
    );
    expect(blocked.stdout).toContain("Blocked: 1 block, 0 warnings");
    expect(blocked.code).toBe(1);
    const warned = await command(["audit", "-"], { input: yamlOf(gate({ rules: [on("UPDATE", "namespaces")] })) });
    expect(warned).toMatchObject({ code: 0, stdout: expect.stringContaining("Passed with warnings") });
  });

  test("a ring of webhooks and a policy that blocks everything fail it, unless the configuration says otherwise", async () => {
    const everything = {
      apiVersion: "security.kubearmor.com/v1",
      kind: "KubeArmorClusterPolicy",
      metadata: { name: "all" },
      spec: { action: "Block", process: { matchDirectories: [{ dir: "/", recursive: true }] } },
    };
    const input = yamlOf(podGate("a"), podGate("b"), everything);
    const advisory = fileOf({ "mutual-lockout": "advisory", "policy-blocks-everything": "advisory" }, "config.json");
    const [plain, configured] = await Promise.all(
      [[], ["--config", advisory]].map((flags) => command(["audit", ...flags, "-"], { input })),
    );
    expect(plain).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(
        /^block +mutual-lockout[^]*\n +\[\{"op":"test"[^]*\nblock +policy-blocks-everything/,
      ),
    });
    expect(configured).toMatchObject({ code: 0, stdout: expect.stringContaining("0 blocks, 2 warnings") });
  });

  test("--strict fails it on what is unchecked, unless that is waived, and on no other warning", async () => {
    const release = { apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease", metadata: { name: "mesh" } };
    const input = yamlOf(gate({ rules: [on("UPDATE", "namespaces")] }), release);
    const waived = fileOf({ unchecked: { waivers: [{ object: "mesh", reason: "Audited apart" }] } }, "config.json");
    const runs = await Promise.all(
      [[], ["--strict"], ["--strict", "--config", waived]].map((flags) =>
        command(["audit", "--json", ...flags, "-"], { input }),
      ),
    );
    expect(runs.map(({ code, stdout }) => [code, verdictOf(JSON.parse(stdout))])).toEqual([
      [0, "note:unchecked warn:system-dependency"],
      [1, "block:unchecked warn:system-dependency"],
      [0, "note:unchecked warn:system-dependency"],
    ]);
    expect([false, true].map((strict) => verdictOf(checkWebhooks([release], { strict })))).toEqual([
      "note:unchecked",
      "block:unchecked",
    ]);
  });

  test("a pass says what it covered, and what it did not", async () => {
    const { stdout } = await command(["audit", "-"], { input: yamlOf(podGate("a"), namespace("a"), LIMITS) });
    expect(stdout).toMatch(
      /^Judged 1 webhook, 0 admission .* the kind of 2 objects.\nNot covered: what controllers register.*\nPassed: /,
    );
  });

  test("prints one patch for each object, with all of its automatic fixes", async () => {
    const slow = validating(
      "slow.test",
      { rules: [on("CREATE", "pods")] },
      { ...gate().webhooks[0], name: "b.c.test", failurePolicy: "Ignore", timeoutSeconds: 30 },
    );
    const nodes = gate({ rules: [on("CREATE", "nodes")] });
    const { code, stdout } = await command(["audit", "--patch", "-"], { input: yamlOf(slow, nodes) });
    const { kind, patches } = JSON.parse(stdout);
    expect({ code, kind }).toEqual({ code: 1, kind: "Component" });
    expect(patches).toMatchObject([
      { target: { group: "admissionregistration.k8s.io", kind: slow.kind, name: "slow\\.test" } },
    ]);
    expect(applyPatch(slow, JSON.parse(patches[0].patch)).webhooks).toMatchObject([
      { namespaceSelector: except("hooks", "kube-system") },
      { timeoutSeconds: 15 },
    ]);
  });

  test("an error shows escape codes, bidirectional marks and line breaks in names as one line of text", async () => {
    const name = "a\u001b[2J\u202e\nPassed: 0 blocks";
    const file = fileOf({ ...gate({ failurePolicy: "fail" }), metadata: { name } }, `${name}.json`);
    const { code, stderr } = await command(["audit", file]);
    expect(code).toBe(2);
    expect(stderr).toMatch(/^error: [ -~]*Configuration\/a Passed: 0 blocks: webhooks\[0\].failurePolicy[ -~]*\n$/);
  });

  test("prints SARIF with a relative path", async () => {
    const cwd = folderOf({ "my hooks/gate.yaml": yamlOf(gate({ namespaceSelector: except("kube-system") })) });
    const { stdout } = await command(["audit", "--sarif", "--critical-namespace", "cni", "."], { cwd });
    const [{ tool, results }] = JSON.parse(stdout).runs;
    const physicalLocation = { artifactLocation: { uri: "my%20hooks/gate.yaml" }, region: { startLine: 6 } };
    expect(results).toMatchObject([{ ruleId: "system-lockout", level: "error", locations: [{ physicalLocation }] }]);
    expect(tool.driver.rules).toContainEqual(expect.objectContaining({ id: "system-lockout" }));
  });

  test.for([
    [["audit", "-"], "(standard input): holds no Kubernetes object"],
    [["audit", "--json", "--sarif", "-"], "cannot be used with"],
    [["audit", "--context", "prod", "-"], "files or a cluster, not both"],
    [["audit", "--critical-namespace", "cni-*", "-"], "exact name"],
  ] as const)("%j exits 2 and prints no verdict", async ([args, message]) => {
    expect(await command([...args])).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
  });

  test("loads neither zod, CEL, Pulumi nor the cluster client for a plain file", async () => {
    const hook = `import { registerHooks } from "node:module";
      registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) });`;
    const { stderr } = await command(["audit", fileOf(CLEAN)], { nodeFlags: ["--import", fileOf(hook, "hook.mjs")] });
    expect(stderr).toContain("/rules/admission/match.js");
    expect(stderr).not.toMatch(/node_modules\/(zod|undici|@pulumi|@marcbachmann)|sdk\/cluster/);
  });

  test("policy init writes into no folder that holds files", async () => {
    const folder = folderOf({ "index.js": "mine" });
    expect(await command(["policy", "init", folder])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("not empty"),
    });
    expect(existsSync(path.join(folder, "package.json"))).toBe(false);
  });
});
