/** What `policyAuthors` lets a team write, as the API server decides it. */

import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { AUTHOR_GUARDS, authorGuard, authorGuardBinding } from "../../../components/objects/author-guards.ts";
import { policyDefinition } from "../../../components/objects/crds.ts";
import { authorBinding, authorRole } from "../../../components/objects/policy-authors.ts";
import { policyKinds } from "../../../sdk/model/installation.ts";
import { probePolicy } from "../../../sdk/policies/trial/probes.ts";
import { type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { program, succeeds } from "../install/support.ts";
import { GROUP } from "./scene.ts";

const RBAC = "rbac.authorization.k8s.io";
const GROUP_NAME = 'team "pay" || true';
const AUTHORS = { roles: ["admin" as const], groups: [{ name: GROUP_NAME, namespaces: ["pay"] }] };
const SHELL = { process: { matchPaths: [{ path: "/bin/sh" }] } };
const ID = "0123456789";
const copyLabels = (part: string, id = ID) => ({
  "pulumi-kubearmor/rollout": id,
  "pulumi-kubearmor/rollout-part": part,
});

let sandbox: Sandbox;

const policiesOf = (namespace: string) => `${GROUP}/namespaces/${namespace}/kubearmorpolicies`;
const policy = (spec: object, metadata = {}, kind = "KubeArmorPolicy") => ({
  apiVersion: "security.kubearmor.com/v1",
  kind,
  metadata: { name: "mine", ...metadata },
  spec,
});

/** "ok", or the server's reason. Nothing is stored. */
async function ask(user: string, method: string, path: string, body?: object): Promise<string> {
  const headers = {
    "impersonate-user": user,
    ...(user === "member" && { "impersonate-group": GROUP_NAME }),
    ...(method === "PATCH" && { "content-type": "application/merge-patch+json" }),
  };
  const answer = await sandbox.api.request(method, `${path}?dryRun=All`, body, headers);
  return answer.code < 300 ? "ok" : answer.body.message;
}
const create = (user: string, object: object, namespace = "shop") => ask(user, "POST", policiesOf(namespace), object);

function grant(user: string, role: string | object[], namespace?: string) {
  const name = typeof role === "string" ? role : user;
  const common = { apiVersion: `${RBAC}/v1` };
  const binding = {
    ...common,
    kind: namespace ? "RoleBinding" : "ClusterRoleBinding",
    metadata: { name: `${user}-${name}`, namespace },
    roleRef: { apiGroup: RBAC, kind: "ClusterRole", name },
    subjects: [{ kind: "User", name: user }],
  };
  return typeof role === "string"
    ? [binding]
    : [{ ...common, kind: "ClusterRole", metadata: { name }, rules: role }, binding];
}

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0 });
  const onPolicies = (...verbs: string[]) => [
    { apiGroups: ["security.kubearmor.com"], resources: ["kubearmorpolicies"], verbs },
  ];
  // These keep the fields that they do not know.
  await sandbox.apply(policyKinds.map((kind) => policyDefinition(kind, "v1.7.3")));
  await waitFor(
    "the CRDs",
    async () => (await sandbox.api.request("GET", `${GROUP}/kubearmornetworkpolicies`)).code === 200,
  );
  await sandbox.apply([
    ...AUTHOR_GUARDS.flatMap((name) => [authorGuard(name), authorGuardBinding(name)]),
    authorRole(AUTHORS),
    ...AUTHORS.groups.flatMap(({ namespaces }) => namespaces.map((each) => authorBinding(AUTHORS, each))),
    ...["admin", "pipeline"].flatMap((user) => grant(user, "admin", "shop")),
    ...grant("editor", "edit", "shop"),
    ...grant("owner", "cluster-admin", "shop"),
    ...grant("pipeline", onPolicies("unrestricted")),
    ...grant("platform", onPolicies("create", "patch", "delete")),
    policy(SHELL, { name: "taken" }, "KubeArmorClusterPolicy"),
    policy(SHELL, { name: "ours", namespace: "shop" }),
    policy(SHELL, { name: `ours-stage-${ID}`, namespace: "shop", labels: copyLabels("stage") }),
  ]);
  await waitFor("the role", async () => (await create("admin", policy(SHELL))) === "ok");
  for (const refused of [policy({ apparmor: "file," }), policy(SHELL, { name: "taken" })]) {
    await waitFor("the guards", async () => (await create("admin", refused)).includes("denied request"), 60_000);
  }
});
afterAll(() => sandbox?.stop());

test("a namespace's admin and a named group write policies there, and nobody else, nor anywhere else", async () => {
  const mine = policy(SHELL);
  const forbidden = expect.stringContaining("cannot create resource");
  expect(await create("member", mine, "pay")).toBe("ok");
  expect(await ask("admin", "PATCH", `${policiesOf("shop")}/ours`, { spec: { action: "Audit" } })).toBe("ok");
  expect(await ask("admin", "DELETE", `${policiesOf("shop")}/ours`)).toBe("ok");
  expect([await create("admin", mine, "pay"), await create("member", mine), await create("editor", mine)]).toEqual([
    forbidden,
    forbidden,
    forbidden,
  ]);
  const everywhere = policy(SHELL, {}, "KubeArmorClusterPolicy");
  expect(await ask("admin", "POST", `${GROUP}/kubearmorclusterpolicies`, everywhere)).toEqual(forbidden);
});

test("ordinary policies pass, however long", async () => {
  const fromSource = [{ path: "/usr/bin/python3.12" }];
  const spec = {
    selector: { matchLabels: { app: "web" }, matchExpressions: [{ key: "label", operator: "NotIn", values: ["a=b"] }] },
    message: 'Says "no" {\n}',
    tags: ["MITRE", "suspended?"],
    apparmor: "",
    process: {
      matchPaths: [{ execname: "g++" }, { path: "/usr/bin/python*", fromSource }],
      matchDirectories: [{ dir: "/" }],
    },
    file: {
      matchPaths: Array.from({ length: 1000 }, (_, index) => ({
        path: `/usr/share/données/@scope/${index}.json`,
        fromSource,
      })),
      matchDirectories: [{ dir: "/home/*/.ssh/", recursive: true, readOnly: true }],
      matchPatterns: ["/run/secrets/*/*.key", "/**/*.log", "/home/*/.ssh/**", "/lib/python?/a"].map((pattern) => ({
        pattern,
      })),
    },
    network: { matchProtocols: [{ protocol: "tcp, udp" }], matchDNSQueries: [{ domain: "example.com" }] },
    capabilities: { matchCapabilities: [{ capability: "net_raw" }] },
    syscalls: { matchSyscalls: [{ syscall: ["unlink"] }] },
    presets: [{ name: "exec", action: "Audit" }],
  };
  expect([await create("admin", policy(spec)), await create("admin", { ...policy({}), spec: undefined })]).toEqual([
    "ok",
    "ok",
  ]);
});

test("no text that is copied into a profile can be more than one word of it, or keep the parser busy", async () => {
  const specs = (text: string): object[] => [
    ...["process", "file"].flatMap((section) => [
      { [section]: { matchPaths: [{ path: `/a${text}b` }] } },
      { [section]: { matchDirectories: [{ dir: `/a${text}b/` }] } },
      { [section]: { matchPatterns: [{ pattern: `/a${text}b` }] } },
      { [section]: { matchPaths: [{ path: "/a", fromSource: [{ path: `/a${text}b` }] }] } },
    ]),
    { process: { matchPaths: [{ execname: `a${text}b` }] } },
    { network: { matchProtocols: [{ protocol: `a${text};tcp` }] } },
    { capabilities: { matchCapabilities: [{ capability: `a${text};chown` }] } },
  ];
  for (const text of [" ", "\t", "\n", '"', ",", "{", "}", "#", "\\", "[", "*?", "*a*", "**/**", "/*/*/*/*/"]) {
    const answers = await Promise.all(specs(text).map((spec) => create("admin", policy(spec))));
    // The CRD itself refuses a few.
    expect(
      answers.filter((answer) => !/denied request: spec\.\w+\.match|should match/.test(answer)),
      text,
    ).toEqual([]);
  }
});

test.each<[string, object, string]>([
  ["apparmor rules", policy({ apparmor: "deny /a r," }), "spec.apparmor: only the platform"],
  ["a pattern that is no path", policy({ file: { matchPatterns: [{ pattern: "mount" }] } }), "must begin with /"],
  ["an unknown field", policy({ file: { matchPaths: [{ path: "/a", newer: "x" }] } }), "does not know"],
  ["namespaces in its selector", policy({ selector: { namespaceList: ["pay"] } }), "does not know"],
  ["a cluster policy's name", policy(SHELL, { name: "taken" }), "a cluster policy has this name"],
  ["the name of a stage's copy", policy(SHELL, { name: `other-stage-${ID}` }), "are the platform's"],
  ["the labels of a stage's copy", policy(SHELL, { labels: copyLabels("stage") }), "are the platform's"],
  ["the labels of a trial's copy", policy(SHELL, { labels: copyLabels("trial") }), "are the platform's"],
  [
    "a rollout's annotation",
    policy(SHELL, { annotations: { "pulumi-kubearmor/superseded": "{" } }),
    "are the platform's",
  ],
])("a policy with %s is refused to a team, and not to the platform", async (_, object, reason) => {
  const answers = await Promise.all(["admin", "owner", "platform", "pipeline"].map((user) => create(user, object)));
  expect(answers).toEqual([expect.stringContaining(reason), expect.stringContaining(reason), "ok", "ok"]);
});

test("a team cannot bring such a field in by an edit, nor change or delete a stage's copy", async () => {
  const [ours, copy] = ["ours", `ours-stage-${ID}`].map((name) => `${policiesOf("shop")}/${name}`);
  const attempts = (user: string) =>
    Promise.all([
      ask(user, "PATCH", ours, { spec: { apparmor: "file," } }),
      ask(user, "PATCH", copy, { metadata: { labels: null } }),
      ask(user, "DELETE", copy),
    ]);
  const inUse = expect.stringContaining("A rollout is using this policy");
  expect(await attempts("admin")).toEqual([expect.stringContaining("spec.apparmor"), inUse, inUse]);
  expect(await attempts("platform")).toEqual(["ok", "ok", "ok"]);
});

test("an author can make the copies of `trial FILE` as long as they only audit, and apply what `learn` wrote", async () => {
  const copy = (spec: object, part = "trial", id = `file-${ID}`) =>
    policy(spec, { name: `mine-trial-file-${ID}-0`, labels: copyLabels(part, id) });
  const auditing = { ...SHELL, action: "Audit" };
  const blocking = { action: "Audit", file: { matchPaths: [{ path: "/a", action: "Block" }] } };
  const answers = (...objects: object[]) => Promise.all(objects.map((each) => create("admin", each)));
  const { spec, metadata } = probePolicy(`file-${ID}`, "shop", ["process", "file", "network"]);
  const probe = policy(spec, { ...metadata, labels: copyLabels("trial", `file-${ID}`) });
  const learnt = policy(SHELL, { annotations: { "pulumi-kubearmor/learnt": "starts: 1" } });
  expect(await answers(copy(auditing), probe, learnt)).toEqual(["ok", "ok", "ok"]);
  const refused = await answers(copy(blocking), copy(SHELL), copy(auditing, "stage"), copy(auditing, "trial", ID));
  expect(refused).toEqual(Array(4).fill(expect.stringContaining("are the platform's")));
});

test.runIf(FULL)("an install brings the guards and the rights, and a refresh finds them unchanged", async () => {
  const own = await startSandbox({ nodes: 1 });
  onTestFinished(() => own.stop());
  await own.api.post("/api/v1/namespaces", { metadata: { name: "pay" } });
  const stack = await createStack({
    kubeconfig: own.kubeconfig,
    program: program({ policyAuthors: AUTHORS, verify: "off" }),
  });
  await succeeds(stack.up());
  await own.apply([policy(SHELL, { name: "taken" }, "KubeArmorClusterPolicy")]);
  const headers = { "impersonate-user": "member", "impersonate-group": GROUP_NAME };
  const codeOf = async (object: object) =>
    (await own.api.request("POST", `${policiesOf("pay")}?dryRun=All`, object, headers)).code;
  await waitFor("the guard of names", async () => (await codeOf(policy(SHELL, { name: "taken" }))) === 422, 60_000);
  expect([await codeOf(policy(SHELL)), await codeOf(policy({ apparmor: "file," }))]).toEqual([201, 422]);
  await succeeds(stack.preview("--refresh", "--expect-no-changes"));
});
