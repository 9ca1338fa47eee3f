import { symlinkSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { type LoadOptions, loadPolicies } from "../../../sdk/policies/files/load.ts";
import { fileOf, folderOf } from "../rules/command.ts";
import { POLICY, REFUSED } from "../rules/policy-files.ts";

const { apiVersion, ...LOADED } = parse(POLICY);
const named = (name: string) => POLICY.replace("no-apt", name);
const CLUSTER_POLICY = named("wide")
  .replace("KubeArmorPolicy", "KubeArmorClusterPolicy")
  .replace(/ {2}selector:[^]*web\n/, "");

const load = (file: string, options?: LoadOptions) =>
  loadPolicies([file], options).policies.map(({ policy }) => policy);
const keysIn = (file: string, options?: LoadOptions) =>
  load(file, options).map(({ metadata }) => `${metadata.namespace ?? ""}/${metadata.name}`);

/** Each line of the error but its first, with the folder left out. */
function problemsIn(folder: string, options?: LoadOptions): string[] {
  try {
    loadPolicies([folder], options);
  } catch (error: any) {
    expect(error.name).toBe("InputError");
    return error.message.replaceAll(`${folder}/`, "").split("\n  ").slice(1);
  }
  return [];
}

const FROM_KUBECTL = {
  ...parse(POLICY),
  metadata: {
    ...LOADED.metadata,
    annotations: { "kubectl.kubernetes.io/last-applied-configuration": "{}" },
    creationTimestamp: "2030-01-01T00:00:00Z",
    generation: 3,
    resourceVersion: "17",
    uid: "u",
    managedFields: [{ manager: "kubectl", fieldsV1: { "f:spec": { ".": {} } } }],
  },
  status: { status: "OK" },
};

test.for<[string, string | Buffer]>([
  ["as it is", POLICY],
  ["with a byte order mark and CRLF", `\uFEFF${POLICY.replaceAll("\n", "\r\n")}`],
  ["in UTF-16, as PowerShell writes it", Buffer.from(`\uFEFF${POLICY.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["among empty documents and comments", `# ours\n---\n---\n${POLICY}---\n# end\n...\n`],
  ["with empty keys", POLICY.replace("spec:", "  labels:\nspec:\n  file:\n  tags: ~")],
  ["with a boolean of YAML 1.1", POLICY.replace("true", "yes")],
  ["as JSON", JSON.stringify(parse(POLICY), undefined, "\t")],
  ["as kubectl get prints one", stringify(FROM_KUBECTL)],
  ["as kubectl get prints many", stringify({ apiVersion: "v1", items: [FROM_KUBECTL], kind: "List", metadata: {} })],
  [
    "in the API server's own list",
    JSON.stringify({ apiVersion, kind: "KubeArmorPolicyList", items: [{ ...LOADED, kind: undefined }] }),
  ],
  ["given twice", `${POLICY}---\n${POLICY}`],
])("a policy is the same %s", ([, text]) => {
  expect(load(fileOf(text))).toEqual([LOADED]);
});

test("anchors and merge keys are resolved, and labels and annotations are kept", () => {
  const text = `
kind: List
items:
  - &first
    apiVersion: ${apiVersion}
    kind: KubeArmorPolicy
    metadata: { name: a, namespace: shop }
    spec: { process: { matchPaths: [{ path: /usr/bin/apt }] } }
  - <<: *first
    metadata: { name: b, namespace: shop, labels: { team: x }, annotations: { why: because } }`;
  const [a, b] = load(fileOf(text));
  expect(b).toEqual({
    ...a,
    metadata: { name: "b", namespace: "shop", labels: { team: "x" }, annotations: { why: "because" } },
  });
});

describe("a folder", () => {
  const folder = () =>
    folderOf({
      "a.yaml": named("a"),
      "deep/er/B.YML": `kind: Deployment\napiVersion: apps/v1\nmetadata: { name: web }\n---\n${named("b")}`,
      "README.md": "# KubeArmor: policies\n\t{",
      "metadata.yaml": "policyRules:\n  - yaml: kubearmor/a.yaml\n",
      "chart/service.yaml": "{{ if .Values.on }}\n: [",
      "empty.yaml": "",
      ".hidden/c.yaml": named("c"),
      "._a.yaml": Buffer.from([0, 5, 22, 7]),
      "a.yaml.orig": named("old"),
    });

  test("gives its policies with their places, and says what it passed over", () => {
    const root = folder();
    symlinkSync(root, path.join(root, "loop"));
    symlinkSync(path.join(root, "a.yaml"), path.join(root, "link.yaml"));
    symlinkSync(fileOf(named("elsewhere")), path.join(root, "z.yaml"));
    const { policies, notes } = loadPolicies([root, path.join(root, "a.yaml")]);
    expect(policies.map(({ policy, place }) => [policy.metadata.name, path.relative(root, place)])).toEqual([
      ["a", "a.yaml:1"],
      ["b", "deep/er/B.YML:5"],
      ["elsewhere", "z.yaml:1"],
    ]);
    expect(notes).toEqual([expect.stringContaining("1 object (Deployment)")]);
  });

  test("can be named by a glob", () => {
    expect(keysIn(path.join(folder(), "*"))).toEqual(["default/a", "default/b"]);
    expect(() => load(path.join(folder(), "*.yml"))).toThrow(/\*\.yml: cannot be read: there is no such file/);
  });

  test("with no policy is refused, since an empty set would delete them all", () => {
    expect(() => load(folderOf({ "README.md": POLICY }))).toThrow(/holds no KubeArmor policy/);
    expect(() => loadPolicies(["-"], { standardInput: "" })).toThrow(/standard input\): holds no/);
  });
});

describe("namespaces", () => {
  test("that are named take the place of a template's own, even of a placeholder", () => {
    const root = folderOf({
      "a.yaml": named("a"),
      "b.yaml": named("b").replace("default", "<your namespace>"),
      "c.yaml": named("c").replace("  namespace: default\n", ""),
      "d.yaml": CLUSTER_POLICY,
    });
    const options = { namespaces: ["shop", "pay", "shop"] };
    expect(keysIn(root, options)).toEqual(["shop/a", "pay/a", "shop/b", "pay/b", "shop/c", "pay/c", "/wide"]);
    expect(loadPolicies([root], options).notes).toEqual([expect.stringMatching(/own selector.*d\.yaml:1/)]);
  });

  test("are never guessed", () => {
    const root = folderOf({ "a.yaml": POLICY.replace("  namespace: default\n", "") });
    expect(problemsIn(root)).toEqual([expect.stringMatching(/^a.yaml:3: metadata.namespace: it is not given/)]);
    expect(keysIn(root, { defaultNamespace: "mine" })).toEqual(["mine/no-apt"]);
  });

  test("can bring two policies of one name together, which is refused once", () => {
    const root = folderOf({ "a.yaml": POLICY, "b.yaml": POLICY.replace("default", "pay").replace("/opt/", "/srv/") });
    expect(keysIn(root)).toEqual(["default/no-apt", "pay/no-apt"]);
    expect(problemsIn(root, { namespaces: ["x", "y"] })).toEqual([
      expect.stringMatching(/^b.yaml:1: the KubeArmorPolicy at a.yaml:1 is named no-apt too.* Rename one/),
    ]);
  });
});

test("a cluster policy may not share its name with a pod policy, which the agent would take it for", () => {
  expect(problemsIn(folderOf({ "a.yaml": named("wide"), "b.yaml": CLUSTER_POLICY }))).toEqual([
    expect.stringMatching(/^b.yaml:1: the KubeArmorPolicy at a.yaml:1 has the same name/),
  ]);
});

test.for(REFUSED)("%s is refused, with its line", ([, from, to, line, message]) => {
  expect(problemsIn(folderOf({ "p.yaml": POLICY.replace(from, to) }))).toEqual([
    expect.stringContaining(`p.yaml:${line}: ${message}`),
  ]);
});

test("every problem is told at once, whichever file or document it is in", () => {
  const root = folderOf({
    "a.yaml": `${POLICY.replace("  action", "\taction")}---\n${named("b").replace("Block", "block")}`,
    "b.yaml": named("c").replace("app: web", "app:"),
    "c.yaml": named("d").replace("/opt/", "/"),
    "d.yaml": named("e").replace("name: e", "generateName: e-"),
    "e.yaml": named("f").replace("kind: KubeArmorPolicy\n", ""),
    "f.yaml": named("g").replace("default", "5"),
    "g.yaml": `${named("h")}${named("i")}`,
    "h.yaml": Buffer.from(named("j"), "utf16le"),
  });
  symlinkSync("gone", path.join(root, "i.yaml"));
  expect(problemsIn(root)).toEqual(
    [
      /^i.yaml: cannot be read/,
      /^a.yaml:14: is not valid YAML/,
      /^e.yaml:1: expected a Kubernetes object, with a kind/,
      /^g.yaml:15: a key is repeated; remove one, or put --- between/,
      /^h.yaml:1: is not text in UTF-8/,
      /^a.yaml:29: spec.action: expected one of/,
      /^b.yaml:9: spec.selector.matchLabels.app: it has no value.* would select more/,
      /^c.yaml:12: .* blocks every program.*policy-blocks-everything/,
      /^d.yaml:4: metadata.generateName: a name is needed/,
      /^f.yaml:5: metadata.namespace: /,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test("a warning of several policies is given once", () => {
  const empty = (name: string) => named(name).replace(/ {2}process:[^]*true\n/, "");
  const { warnings } = loadPolicies([folderOf({ "a.yaml": empty("a"), "b.yaml": empty("b") })], {
    namespaces: ["x", "y"],
  });
  expect(warnings).toEqual([expect.stringMatching(/a.yaml:6 and .*b.yaml:6: It does nothing.*policy-no-rules/)]);
});

test("what is past a limit is refused, with the limit", () => {
  const namespaces = Array.from({ length: 10_001 }, (_, index) => `n${index}`);
  expect(() => load(fileOf(POLICY), { namespaces })).toThrow(/over 10,000 policies/);
  expect(() => load(fileOf(`${POLICY}  message: ${"x".repeat(2 ** 20)}\n`))).toThrow(/spec: it is larger than 1 MiB/);
  const padding = Buffer.alloc(17 * 2 ** 20, "#");
  expect(() => load(folderOf({ "a.yaml": padding, "b.yaml": padding }))).toThrow(/holds over 32 MiB/);
  const laughs = Array.from({ length: 9 }, (_, n) => `k${n + 1}: &a${n + 1} [${`*a${n}, `.repeat(9)}]\n`);
  expect(() => load(fileOf(`k0: &a0 x\n${laughs.join("")}`))).toThrow(/aliases expand to over/);
});
