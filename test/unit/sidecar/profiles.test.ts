// The writer of profiles, round by round, on a kernel that is a dictionary.
import { describe, expect, test } from "vitest";
import { profileKey, receiptOf, RECEIPT_ANNOTATION } from "../../../sdk/model/receipt.ts";
import { aPolicy, blocking, evaluate, folderOf, podWith } from "./python.ts";

interface Round {
  /** What is left out stays as it was. */
  pods?: object[];
  policies?: object[];
  offers?: Record<string, string>;
  agentUp?: boolean;
  /** Records of the audit log. */
  audit?: string[];
  /** A listener asks to hear every program. */
  listen?: boolean;
  restart?: boolean;
  lift?: boolean;
}

const ROUNDS = `
import os, pathlib, re, threading, types
import apparmor, audits, denials, host_profile, pods, policies, profiles, receipt
kernel, loads, result = dict(given["kernel"]), [], []

def run_parser(action, file, seconds=0):
    text = file.read_text()
    if "nonsense" in text or ("/one" in text and "/other" in text):
        raise apparmor.ParserError("AppArmor parser error at line 3: syntax error")
    names = re.findall(r'^ *profile "?([^" ]+)', text, re.M)
    for name in names:
        if action == "--replace":
            kernel[name] = text
            loads.append(name)
        elif action == "--remove":
            del kernel[name]
    return "\\n".join(names)

apparmor.run_parser, profiles.loaded_profiles, host_profile.PLACEHOLDER_SECONDS = run_parser, lambda: set(kernel), given["wait"]
watch, writer, rules = types.SimpleNamespace(items={}, changed=threading.Event(), current=True), None, {}
heard = denials.Denials(lambda: writer.state.loaded)
for number, each in enumerate(given["rounds"], 1):
    loads.clear()
    if not writer or each.get("restart"):
        writer = profiles.Profiles(None, watch)
    if "pods" in each:
        watch.items = {pod.uid: pod for pod in map(pods.read_pod, each["pods"])}
    if "policies" in each:
        rules = {policy.uid: policy for policy in map(policies.read_policy, each["policies"])}
    writer.policies[0].items = rules
    for name, text in each.get("offers", {}).items():
        pathlib.Path(os.environ["OFFERS_DIR"], name).write_text(text)
        os.utime(pathlib.Path(os.environ["OFFERS_DIR"], name), (number, number))
    if each.get("listen"):
        writer.audit(frozenset([audits.read_request({"policies": [], "everything": [{"namespace": "shop", "kinds": ["process"]}]})]))
    writer.notice(each.get("agentUp", True))
    writer.lift() if each.get("lift") else writer.reconcile()
    for record in each.get("audit", []):
        heard.hear(record)
    written = receipt.describe_profiles(writer.state) | {"at": 0, "denials": list(map(receipt.describe_denial, heard.current()))}
    files = os.listdir(os.environ["APPARMOR_DIR"])
    result.append({"kernel": dict(kernel), "loads": list(loads), "files": sorted(files), "receipt": json.dumps(written)})`;

async function play(rounds: Round[], { files = {}, kernel = {}, processes = [] as string[], wait = 25 } = {}) {
  const env = {
    APPARMOR_DIR: folderOf(files),
    OFFERS_DIR: folderOf({}),
    PROC_DIR: folderOf(
      Object.fromEntries(processes.map((name, pid) => [`${pid}/attr/current`, `${name} (enforce)\n`])),
    ),
    UNUSED_SECONDS: "0",
    HOST_POLICIES: "true",
  };
  const results: any[] = await evaluate(ROUNDS, { rounds, kernel, wait }, env);
  return results.map(({ receipt, ...node }) => ({
    ...node,
    receipt: receiptOf({ metadata: { annotations: { [RECEIPT_ANNOTATION]: receipt } } }),
  }));
}

const WEB = "kubearmor-shop_web_app_0a";
const web = (name = "a", labels = {}) => podWith(name, WEB, { metadata: { labels } });
const denied = (text = "") => [...text.matchAll(/audit deny "(.*)"/g)].map(([, path]) => path);
const agentsText = (...headings: string[]) =>
  ["Managed by KubeArmor", "PRE START", ...headings].map((heading) => `## == ${heading} == ##\n`).join("");
const placeholder = (name: string, ...more: string[]) => `${agentsText("POLICY START", ...more)}profile ${name} {}`;
const withRules = (name: string, ...more: string[]) =>
  `${agentsText("Dispatcher profile START", ...more)}profile ${name} {}`;

describe("a profile", () => {
  test("is first loaded with its rules, follows the policies alone, and is loaded only when it changes", async () => {
    const rounds = await play([
      { pods: [web()], policies: [blocking("p", "/x")], agentUp: false },
      { offers: { [WEB]: placeholder(WEB) } },
      { restart: true, pods: [web(), web("b")] },
      { policies: [], agentUp: false },
    ]);
    expect(rounds.map(({ kernel }) => denied(kernel[WEB]))).toEqual([["/x"], ["/x"], ["/x"], []]);
    expect(rounds.map(({ loads }) => loads.length)).toEqual([1, 0, 0, 1]);
    expect(rounds[2].receipt).toMatchObject({
      policies: ["p.1"],
      groups: [{ policies: "1", profiles: [profileKey(WEB)] }],
    });
  });

  test("is loaded again after a sidecar was killed in a load", async () => {
    const scene = [{ pods: [web()] }];
    const [{ kernel }] = await play(scene);
    const [round] = await play(scene, { kernel, files: { ...kernel, ".pulumi-kubearmor": "" } });
    expect(round).toMatchObject({ loads: [WEB], files: [WEB] });
  });

  test("goes when no pod names it and no process has it", async () => {
    const others = ["kubearmor-shop-gone-app", "kubearmor-shop-forced-app"].map((name) => podWith(name, name));
    const done = { ...podWith("done", "kubearmor-shop-job-app"), status: { phase: "Succeeded" } };
    const [, last] = await play([{ pods: [web(), ...others] }, { pods: [web(), done] }], {
      processes: ["kubearmor-shop-forced-app"],
    });
    const left = ["kubearmor-shop-forced-app", WEB];
    expect([Object.keys(last.kernel).sort(), last.files]).toEqual([left, left]);
  });

  test("is emptied, and stays, when the last agent leaves", async () => {
    const [, { kernel, files }] = await play([{ pods: [web()], policies: [blocking("p", "/x")] }, { lift: true }]);
    expect([denied(kernel[WEB]), files]).toEqual([[], [WEB]]);
  });

  test("has no policy in an init container, or in a pod that is only audited", async () => {
    const { spec } = podWith("init", "kubearmor-shop-init-app");
    const pods = [
      podWith("a", WEB, { spec: { initContainers: [{ ...spec.containers[0], name: "init" }] } }),
      podWith("b", "kubearmor-shop-b-app", { metadata: { annotations: { "kubearmor-policy": "audited" } } }),
    ];
    const [{ kernel }] = await play([{ pods, policies: [blocking("p", "/x")] }]);
    expect([WEB, "kubearmor-shop-init-app", "kubearmor-shop-b-app"].map((name) => denied(kernel[name]))).toEqual([
      ["/x"],
      [],
      [],
    ]);
  });
});

describe("pods that share a profile", () => {
  const policies = [blocking("p", "/x", { tier: "shop" })];

  test("keep their rules when the oldest loses a label, across a restart too", async () => {
    const [a, b] = ["a", "b"].map((name) => web(name, { tier: "shop" }));
    const rounds = await play([
      { pods: [a!, b!], policies },
      { pods: [web("a"), b!] },
      { restart: true },
      { pods: [web("a")] },
    ]);
    expect(rounds.map(({ kernel }) => denied(kernel[WEB]))).toEqual([["/x"], ["/x"], ["/x"], []]);
    expect(rounds.map(({ receipt }) => receipt.conflicts)).toEqual([[], ["a"], ["a"], []]);
  });

  test("do not get the rules of another namespace's pod that named it first, privileged or not", async () => {
    const first = podWith("a", WEB, { metadata: { namespace: "other" }, security: { privileged: true } });
    const [, { kernel, receipt }] = await play([
      { pods: [first], policies },
      { pods: [first, web("b", { tier: "shop" })] },
    ]);
    expect([denied(kernel[WEB]), receipt.conflicts]).toEqual([["/x"], ["a"]]);
    expect(kernel[WEB]).toContain("deny mount,");
  });
});

test("an added capability keeps the loose profile only in a pod that ran under it", async () => {
  const name = "kubearmor-shop-web-app";
  const capable = (pod: string) => podWith(pod, name, { security: { capabilities: { add: ["NET_BIND_SERVICE"] } } });
  const old = { [name]: placeholder(name, "For privileged workloads") };
  const rounds = await play(
    [{ pods: [capable("old")] }, { restart: true, pods: [capable("old"), capable("new")] }, { pods: [capable("new")] }],
    {
      files: old,
      kernel: old,
    },
  );
  expect(rounds.map(({ kernel }) => kernel[name].includes("deny mount,"))).toEqual([false, false, true]);
  expect(rounds.map(({ receipt }) => receipt.loose)).toEqual([["old"], ["new", "old"], []]);
});

test("a privileged container's profile has the ABI from before user namespaces, if the node has ABIs", async () => {
  const name = "kubearmor-shop-builder-app";
  const rounds = [{ pods: [web(), podWith("b", name, { security: { privileged: true } })] }];
  const [[recent], [old]] = await Promise.all([play(rounds, { files: { "abi/3.0": "" } }), play(rounds)]);
  const texts = [recent!.kernel[name], recent!.kernel[WEB], old!.kernel[name]];
  expect(texts.map((text) => text.includes("abi <abi/3.0>,\n#include"))).toEqual([true, false, false]);
});

describe("a policy that the parser refuses", () => {
  test("is left out and named, and holds up no other", async () => {
    const policies = [blocking("a", "/one"), blocking("b", "/nonsense"), blocking("c", "/other"), blocking("d", "/x")];
    const [{ kernel, receipt }] = await play([{ pods: [web()], policies }]);
    expect(denied(kernel[WEB])).toEqual(["/one", "/x"]);
    expect(receipt).toMatchObject({
      policies: ["a.1", "d.1"],
      refused: { "b.1": "syntax error", "c.1": "syntax error" },
    });
  });

  test("is one that declares another's profile, by our text or by the agent's", async () => {
    const own = "kubearmor-other-job-app";
    const policy = aPolicy("p", { apparmor: `}\nprofile ${WEB} {` }, { namespace: "other" });
    const pods = [web(), podWith("b", own, { metadata: { namespace: "other" } }), podWith("c", "by-hand")];
    const offers = { "by-hand": `${withRules("by-hand")}\nprofile ${WEB} {}` };
    const [{ kernel, receipt }] = await play([{ pods, policies: [blocking("x", "/x"), policy], offers }]);
    expect([Object.keys(kernel).sort(), denied(kernel[WEB])]).toEqual([[own, WEB], ["/x"]]);
    expect(receipt.refused).toEqual({ "p.1": expect.stringContaining("declares another") });
  });

  test("is one whose source would give the agent's profile for it the name of another workload's", async () => {
    const [named, taken] = ["kubearmor-shop_deployment_web", "kubearmor-shop_deployment_web_app"];
    const pods = [podWith("a", taken), podWith("b", named, { metadata: { namespace: "other" } })];
    const offers = { [named]: `${withRules(named)}\nprofile ${taken} {}` };
    const [{ kernel }] = await play([{ pods, policies: [blocking("x", "/x")], offers }]);
    expect([Object.keys(kernel), denied(kernel[taken])]).toEqual([[taken], ["/x"]]);
  });

  test("is not vouched for through another pod of the profile", async () => {
    const policies = ["a", "b"].map((name) => blocking(name, "/nonsense", { name }));
    const [{ receipt }] = await play([{ pods: ["a", "b"].map((name) => web(name, { name })), policies }]);
    expect(receipt.policies).toEqual([]);
  });

  test("leaves its earlier version in force", async () => {
    const [, { kernel, receipt }] = await play([
      { pods: [web()], policies: [blocking("p", "/x")] },
      { policies: [blocking("p", "/nonsense", {}, { generation: 2 })] },
    ]);
    expect([denied(kernel[WEB]), receipt.policies, Object.keys(receipt.refused)]).toEqual([["/x"], ["p.1"], ["p.2"]]);
  });
});

describe("the agent's own text", () => {
  test("is loaded untouched if it has a section that is not known, or a policy has such a field", async () => {
    const [newer, usual] = [withRules(WEB, "Newer START"), withRules(WEB)];
    const rounds = await play([
      { pods: [web()], policies: [blocking("p", "/x")], offers: { [WEB]: newer } },
      { offers: { [WEB]: usual } },
      { policies: [aPolicy("p", { newer: {} })] },
    ]);
    expect(rounds.map(({ kernel }) => kernel[WEB])).toEqual([newer, expect.stringContaining('"/x"'), usual]);
    expect(rounds.map(({ receipt }) => receipt.passedThrough.length)).toEqual([1, 0, 1]);
  });

  test("is not taken for a newer agent's because of a comment in a policy", async () => {
    const offers = { [WEB]: withRules(WEB, "Native Policy START", "my rules", "Native Policy END") };
    const [{ receipt }] = await play([{ pods: [web()], offers }]);
    expect(receipt.passedThrough).toEqual([]);
  });

  test("is loaded under a name given by hand, but never over somebody else's profile", async () => {
    const names = ["by-hand", "cri-containerd.apparmor.d", "kubearmor-theirs"];
    const offers = Object.fromEntries(names.map((name) => [name, withRules(name)]));
    const [{ loads }] = await play([{ pods: names.map((name) => podWith(name, name)), offers }], {
      kernel: { "cri-containerd.apparmor.d": "" },
      files: { "kubearmor-theirs": "profile kubearmor-theirs {}" },
    });
    expect(loads).toEqual(["by-hand"]);
  });

  test("for the host stays while an agent stops and starts, and goes if the next has no host policy", async () => {
    const host = "kubearmor.host";
    const [rules, empty] = [{ [host]: withRules(host) }, { [host]: placeholder(host) }];
    const rounds = [{ offers: rules }, { offers: empty }, { restart: true, agentUp: false }, { agentUp: true }];
    const isInForce = ({ kernel }: any) => kernel[host] === rules[host];
    expect((await play(rounds)).map(isInForce)).toEqual([true, true, true, true]);
    expect((await play([rounds[0]!, { ...rounds[1], agentUp: false }, {}], { wait: -1 })).map(isInForce)).toEqual([
      true,
      true,
      false,
    ]);
  });
});

describe("the receipt's denials", () => {
  const record = (fields: string) => `audit(1.0:1): apparmor="DENIED" profile="${WEB}" pid=7 comm="sh" ${fields}`;
  const exec = (path: string) => record(`operation="exec" name="${path}" requested_mask="x" denied_mask="x"`);
  const resources = ({ receipt }: any) => receipt.denials.map(({ resource }: any) => resource);

  test("have the first by each rule, for as long as that rule stands", async () => {
    const tmp = aPolicy("tmp", { process: { matchDirectories: [{ dir: "/tmp/", recursive: true }] } });
    const flood = Array.from({ length: 50 }, (_, n) => exec(`/tmp/a/${n}`));
    const rounds = await play([
      { pods: [web()], policies: [tmp, blocking("p", "/x")], audit: [...flood, exec("/x")] },
      { policies: [tmp] },
    ]);
    expect(rounds.map(resources)).toEqual([["/tmp/a/0", "/x"], ["/tmp/a/0"]]);
  });

  test("outlive a new version of their policy that has the same rules, which loads nothing", async () => {
    const spec = { apparmor: "audit deny /x x," };
    const [, { loads, receipt }] = await play([
      { pods: [web()], policies: [aPolicy("p", spec)], audit: [exec("/x")] },
      { policies: [aPolicy("p", { ...spec, tags: ["checked"] }, { generation: 2 })] },
    ]);
    expect([loads, receipt.policies, resources({ receipt })]).toEqual([[], ["p.2"], ["/x"]]);
  });

  test("outlive their pod, and are not held up by a glob of many wildcards", async () => {
    const path = `/tmp/${"a".repeat(200)}`;
    const policies = [aPolicy("p", { process: { matchPatterns: [{ pattern: `/tmp/${"*a".repeat(12)}*b` }] } })];
    const rounds = await play([{ pods: [web()], policies, audit: [exec(path)] }, { pods: [] }]);
    expect(rounds.map(resources)).toEqual([[path.slice(0, 200)], [path.slice(0, 200)]]);
  });

  test("tell files, sockets and capabilities, and nothing that no policy can deny", async () => {
    const audit = [
      record(`operation="mknod" name=${Buffer.from("/a b").toString("hex").toUpperCase()} denied_mask="c"`),
      record('operation="create" family="inet" sock_type="raw" protocol=1 denied_mask="create"'),
      record('operation="capable" capability=13 capname="net_raw"'),
      record('operation="ptrace" requested_mask="read" denied_mask="read" peer="unconfined"'),
      record('operation="mount" name="/mnt/" flags="rw"'),
    ];
    const [{ receipt }] = await play([{ pods: [web()], audit }]);
    expect(receipt.denials).toMatchObject([
      { profile: profileKey(WEB), operation: "write", resource: "/a b", command: "sh" },
      { operation: "network", resource: "inet raw 1" },
      { operation: "capability", resource: "net_raw" },
    ]);
  });
});

test("a change of rules is loaded before what only a listener has asked for", async () => {
  const pods = ["a", "b"].map((app) => podWith(app, `kubearmor-shop-${app}`, { metadata: { labels: { app } } }));
  const [, { loads }] = await play([
    { pods, policies: [blocking("p", "/x", { app: "b" })] },
    { policies: [], listen: true },
  ]);
  expect(loads.filter((name) => name.startsWith("kubearmor-shop"))).toEqual(["kubearmor-shop-b", "kubearmor-shop-a"]);
});
