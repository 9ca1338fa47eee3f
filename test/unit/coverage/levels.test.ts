import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { notesOnLevels, summarise } from "../../../sdk/kubearmor/coverage/summary.ts";
import { coverWorkloads } from "../../../sdk/kubearmor/coverage/workloads.ts";
import { kubearmorInjector } from "../../../sdk/kubearmor/injection/injector.ts";
import { reportsKernel } from "../../../sdk/kubearmor/injection/protection.ts";
import { LEVELS } from "../../../sdk/model/coverage.ts";
import { PART_LABEL } from "../../../sdk/model/names.ts";
import { policyKey, profileKey, RECEIPT_LIFETIME } from "../../../sdk/model/receipt.ts";
import { POSTURE_ANNOTATIONS, VISIBILITY_ANNOTATION } from "../../../sdk/model/security-policy/namespace-settings.ts";
import { EVERYTHING, NO_APT } from "../policies/fixtures.ts";
import { NOW, profileOf, type Scene, sceneOf, stored, uidOf, webIn } from "./scene.ts";

const BLOCK = stored(NO_APT, "no-apt");
const PROGRAMS = { process: { matchPaths: [{ path: "/usr/sbin/nginx" }] }, file: EVERYTHING, action: "Allow" };
const AUDIT_FILE = { file: { matchPaths: [{ path: "/etc/passwd" }] }, action: "Audit" };
const TOKEN = "/run/secrets/kubernetes.io/serviceaccount/token";
const PATTERN = { process: { matchPatterns: [{ pattern: "/tmp/*" }] } };
const DNS = { network: { matchDNSQueries: [{ domain: "example.com" }] } };
const STALE = { at: (NOW - RECEIPT_LIFETIME) / 1000 };
const ON_BPF = [{ node: "bpf" }];
const OPERATED = {
  ownerReferences: [{ apiVersion: "jenkins.io/v1", kind: "Jenkins", name: "web", uid: "j", controller: true }],
};

/** The level, and the reasons of the shortfalls. */
function standing(scene: Scene): string {
  const { level, shortfalls } = webIn(scene);
  return [level, ...shortfalls.map(({ reason }) => reason)].join(" ");
}

const blockPostures = (kinds: string[]) =>
  Object.fromEntries(kinds.map((kind) => [POSTURE_ANNOTATIONS[kind], "block"]));

describe("a policy that has arrived", () => {
  const allow = (rules: object) => ({ ...rules, action: "Allow" });
  const protocol = (name: string) => allow({ network: { matchProtocols: [{ protocol: name }] } });
  // The kinds whose posture is `block`, and then the standing on AppArmor and on BPF-LSM.
  test.for<[string, object, string[], string, string?]>([
    ["a Block rule", NO_APT, [], "blocking"],
    ["no rule at all", {}, [], "confined"],
    ["an Audit rule", { ...NO_APT, action: "Audit" }, [], "audited"],
    ["an Audit rule of a kind that is not visible", AUDIT_FILE, [], "confined unheard"],
    [
      "an Audit rule on /proc",
      { process: { matchDirectories: [{ dir: "/proc/1/" }] }, action: "Audit" },
      [],
      "confined unheard",
    ],
    [
      "a system call that is not visible",
      { syscalls: { matchSyscalls: [{ syscall: ["unlink"] }] } },
      [],
      "confined unheard",
    ],
    ["a Block on the token's link", { file: { matchPaths: [{ path: TOKEN }] } }, [], "confined ignored"],
    ["the same beside a rule that blocks", { ...NO_APT, file: { matchPaths: [{ path: TOKEN }] } }, [], "blocking"],
    ["a Block through /var/run", { file: { matchPaths: [{ path: "/var/run/docker.sock" }] } }, [], "confined ignored"],
    ["a pattern", PATTERN, [], "blocking", "confined ignored"],
    ["an audited pattern", { ...PATTERN, action: "Audit" }, [], "audited"],
    ["a domain", DNS, [], "confined ignored", "blocking"],
    ["a preset", { presets: [{ name: "filelessExec" }] }, [], "confined ignored", "blocking"],
    [
      "a Block with a qualifier that AppArmor drops",
      { process: { matchPaths: [{ path: "/bin/sh", pts: false }] } },
      [],
      "blocking",
    ],
    ["AppArmor's own denial", { apparmor: "audit deny mount," }, [], "blocking", "confined ignored"],
    [
      "AppArmor's own text that only allows",
      { apparmor: "# deny nothing\nsignal," },
      [],
      "confined",
      "confined ignored",
    ],
    ["an Allow list of programs", PROGRAMS, ["file"], "least-privilege"],
    ["the same under the posture audit", PROGRAMS, [], "audited audit-posture"],
    ["the same under another kind's posture", PROGRAMS, ["network"], "audited audit-posture"],
    [
      "the same beside AppArmor's own leave to run all",
      { ...PROGRAMS, apparmor: "audit /** ix," },
      ["file"],
      "confined",
      "least-privilege",
    ],
    ["an Allow list of files", allow(AUDIT_FILE), ["file"], "blocking"],
    ["an Allow list of every file", allow({ file: EVERYTHING }), ["file"], "blocking", "confined"],
    ["an Allow list of every file and program", allow({ file: EVERYTHING, process: EVERYTHING }), ["file"], "confined"],
    ["an Allow list of protocols", protocol("tcp"), ["network"], "blocking"],
    ["an Allow list of all protocols", protocol("all"), ["network"], "confined"],
    [
      "an Allow to read only",
      allow({ file: { matchPaths: [{ path: "/etc/x", readOnly: true }] } }),
      [],
      "confined audit-posture",
      "blocking",
    ],
  ])("%s", ([, spec, kinds, onAppArmor, onBpf = onAppArmor]) => {
    const scene = { policies: [stored(spec)], allowLists: kinds, annotations: blockPostures(kinds) };
    expect([standing(scene), standing({ ...scene, pods: ON_BPF })]).toEqual([onAppArmor, onBpf]);
  });

  test("a Block whose source is the entry point blocks only on BPF-LSM", () => {
    const file = { matchPaths: [{ path: "/etc/shadow", fromSource: [{ path: "/app/server" }] }] };
    const scene = { policies: [stored({ file })], command: ["/app/server"] };
    expect([standing(scene), standing({ ...scene, pods: ON_BPF })]).toEqual(["confined ignored", "blocking"]);
    expect(standing({ ...scene, command: ["/app/launcher"] })).toBe("blocking");
  });

  test("an Audit rule is heard once its namespace has the visibility", () => {
    expect(standing({ policies: [stored(AUDIT_FILE)], annotations: { [VISIBILITY_ANNOTATION]: "file" } })).toBe(
      "audited",
    );
  });

  test("a rule that came after the agents' version does nothing", () => {
    expect(standing({ pods: ON_BPF, policies: [stored(DNS)], config: { version: "v1.6.0" } })).toBe("confined ignored");
  });

  test("a stage's copy counts, and a trial's does not", () => {
    const copy = (part: string, action: string) =>
      stored({ ...NO_APT, action }, part, { labels: { [PART_LABEL]: part } });
    expect(standing({ policies: [copy("stage", "Block")] })).toBe("blocking");
    expect(webIn({ policies: [copy("trial", "Audit")] })).toMatchObject({ level: "confined", policies: [] });
  });
});

test.for<[string, Scene, string]>([
  ["the receipt lacks the policy", { loaded: () => [] }, "confined awaited"],
  ["the receipt has an earlier version of it", { receipt: { policies: ["uid-no-apt.0"] } }, "confined awaited"],
  ["the receipt lacks the profile", { receipt: { groups: [] } }, "confined awaited"],
  ["no receipt has been written", { receipt: "" }, "confined awaited"],
  ["the receipt is old", { receipt: STALE }, "confined awaited"],
  ["the pod's process was not found", { receipt: { seen: [] } }, "confined unconfirmed"],
  ["the pod has another's rules", { receipt: { conflicts: [uidOf(0)] } }, "confined conflict"],
  ["the agent writes no receipts", { receipt: null }, "confined no-receipt"],
  [
    "the agent wrote the profile",
    { receipt: { groups: [], passedThrough: [profileKey(profileOf(0))] } },
    "confined no-receipt",
  ],
  [
    "an operator's pod on BPF-LSM gets no resync",
    { pods: [{ node: "bpf", metadata: OPERATED }] },
    "confined no-resync",
  ],
])("a Block does not count, and is not said to be absent, where %s", ([, scene, expected]) => {
  expect(standing({ policies: [BLOCK], ...scene })).toBe(expected);
  expect(summarise([webIn({ policies: [BLOCK], ...scene })]).headline).toBe("No workload is known to be blocking.");
});

test("an Allow list counts on AppArmor only once the receipt says that the rest is denied", () => {
  expect(standing({ policies: [stored(PROGRAMS)], annotations: blockPostures(["file"]) })).toBe("confined awaited");
});

test("a policy that the parser refused is named with its message, and another one still counts", () => {
  const bad = stored({ apparmor: "deny nonsense," }, "bad");
  const scene = { loaded: () => [], receipt: { refused: { [policyKey(bad.metadata)]: "syntax error" } } };
  expect(webIn({ ...scene, policies: [bad] })).toMatchObject({
    level: "confined",
    shortfalls: [{ reason: "refused", detail: expect.stringMatching(/policy bad.*syntax error/) }],
  });
  // Its earlier version may still be in force.
  expect(summarise([webIn({ ...scene, policies: [bad] })]).headline).toBe("No workload is known to be blocking.");
  expect(standing({ ...scene, policies: [bad, BLOCK], loaded: () => [BLOCK] })).toBe("blocking refused");
});

test("more rules than BPF-LSM holds are not relied on", () => {
  const matchPaths = Array.from({ length: 300 }, (_, index) => ({ path: `/bin/${index}` }));
  expect(standing({ pods: ON_BPF, policies: [stored({ process: { matchPaths } })] })).toBe("confined too-many-rules");
});

test("a pod that has yet to start is under the rules of its profile", () => {
  const status = { phase: "Pending", containerStatuses: [{ name: "app", state: { waiting: {} } }] };
  expect(webIn({ pods: [{ status }], policies: [BLOCK], receipt: { seen: [] } })).toMatchObject({
    level: "blocking",
    evidence: "spec",
  });
});

test("a workload has the level of its weakest pod and container, and those pods are named", () => {
  const selecting = (matchLabels: object) => [stored({ ...NO_APT, selector: { matchLabels } })];
  expect(webIn({ pods: [{ labels: { role: "a" } }, {}], policies: selecting({ role: "a" }) })).toMatchObject({
    level: "confined",
    shortfalls: [{ reason: "uneven", pods: [{ name: "web-1", node: "aa" }] }],
  });
  const policies = selecting({ "kubearmor.io/container.name": "[app]" });
  expect([standing({ policies }), standing({ policies, containers: ["app", "proxy"] })]).toEqual([
    "blocking",
    "confined uneven",
  ]);
});

test("a pod with the loose profile keeps its level, and is told to restart", () => {
  expect(webIn({ pods: [{}, {}], policies: [BLOCK], receipt: { loose: [uidOf(1)] } })).toMatchObject({
    level: "blocking",
    shortfalls: [{ reason: "loose", detail: expect.stringContaining("Restart it"), pods: [{ name: "web-1" }] }],
  });
});

describe("the kernel's word", () => {
  test.for<[string, Scene["receipt"], string, boolean]>([
    ["is given where a recent receipt has the pod", {}, "kernel", true],
    ["is not given where the sidecar cannot find the process", { seen: [] }, "spec", true],
    ["is not given where the sidecar's writes have been refused since", STALE, "spec", false],
    ["is not given where its first write was refused", "", "spec", false],
    ["is not given by a sidecar that only reports losses", null, "spec", true],
  ])("%s", ([, receipt, evidence, reports]) => {
    expect(webIn({ receipt })).toMatchObject({ protected: true, evidence });
    const { nodes, receipts } = sceneOf({ receipt });
    expect(reportsKernel("aa", nodes, receipts)).toBe(reports);
    // Plans and `status` have these as notes.
    expect(kubearmorInjector(nodes).caveats!(NOW)).toEqual(
      reports ? [] : [expect.stringMatching(/^On aa .* spec decides/)],
    );
  });
});

describe("the summary", () => {
  test("of confined workloads with no policy says that nothing is blocked, and leads to a policy", () => {
    expect(summarise(Array(31).fill(webIn({})))).toEqual({
      headline: "Nothing is blocked.",
      nextSteps: [expect.stringMatching(/^Give 31 workloads a policy/)],
      summary: {
        ...{ inScope: 31, protected: 31, percent: 100, blocking: 0, blockingPercent: 0 },
        levels: { unconfined: 0, confined: 31, audited: 0, blocking: 0, "least-privilege": 0 },
      },
    });
  });

  test("counts least privilege as blocking, and points to what a block cannot stop", () => {
    const scenes = [
      { policies: [BLOCK] },
      { policies: [stored(PROGRAMS)], allowLists: ["file"] },
      { policies: [stored({ ...NO_APT, action: "Audit" })] },
    ];
    expect(summarise(scenes.map(webIn))).toMatchObject({
      headline: expect.stringMatching(
        /^2 of 3 workloads blocking \(66%\)\. .*confinement.md#what-a-block-does-not-stop/,
      ),
      nextSteps: [expect.stringContaining('action: "Block"'), expect.stringContaining("Allow list of programs")],
    });
  });

  test("leads to a suspended policy's resume, and not to a Block that it already has", () => {
    const web = webIn({ policies: [stored({ ...NO_APT, action: "Audit" })] });
    const policy = `shop/${web.policies![0]!.name}`;
    expect(summarise([web], [{ policy, by: "", at: "" }]).nextSteps).toEqual([
      `Correct the suspended policy ${policy}, and run \`npx pulumi-kubearmor resume ${policy}\`.`,
    ]);
    expect(summarise([web], [{ policy: web.policies![0]!.name, by: "", at: "" }]).nextSteps).toEqual([
      expect.stringContaining("Go from auditing to blocking"),
    ]);
  });

  test.each([
    ["no-profile", /^Confine 1 workload: `restart/],
    ["agent-down", /^Repair KubeArmor's agent on aa /],
    ["untracked", /^See to the gaps of 1 workload \(untracked\)/],
  ])("leads to a restart only where that would help: %s", (reason, step) => {
    const unprotectedPods = [{ name: "web-1", node: "aa", reason }];
    const web = { ...webIn({}), level: "unconfined", reason, unprotectedPods } as const;
    expect(summarise([web]).nextSteps).toEqual([expect.stringMatching(step)]);
  });

  test("does not say that nothing is blocked where the policies cannot be read", () => {
    const unread = coverWorkloads(sceneOf({})).filter(({ namespace }) => namespace === "shop");
    expect(summarise(unread)).toMatchObject({ headline: expect.stringContaining("not known"), nextSteps: [] });
  });

  test("says what stands in for a receipt on BPF-LSM", () => {
    expect(notesOnLevels([webIn({ policies: [BLOCK] })])).toEqual([]);
    expect(notesOnLevels([webIn({ policies: [BLOCK], pods: ON_BPF })])).toEqual([
      expect.stringContaining("no receipts"),
    ]);
  });
});

describe("for any pods, policies and receipt", () => {
  const SPECS = {
    block: NO_APT,
    audit: { ...NO_APT, action: "Audit" },
    programs: PROGRAMS,
    pattern: PATTERN,
    dns: DNS,
  };
  const mostly = <const T>(usual: T, ...others: T[]) => fc.constantFrom(usual, usual, usual, usual, ...others);
  const cases = fc.record({
    pods: fc.array(
      fc.record({
        node: mostly("aa", "bpf", "bpf"),
        role: mostly("a", "b"),
        fault: mostly("none", "unseen", "conflict", "disabled"),
      }),
      { minLength: 1, maxLength: 3 },
    ),
    policies: fc.array(
      fc.record({
        kind: fc.constantFrom(...Object.keys(SPECS)),
        role: mostly(undefined, "a"),
        loaded: mostly(true, false),
        trial: mostly(false, true),
      }),
      { maxLength: 4, size: "max" },
    ),
    blockPosture: fc.boolean(),
    receipt: mostly("recent", "stale", "none"),
  });
  type Case = typeof cases extends fc.Arbitrary<infer T> ? T : never;

  function sceneFor(drawn: Case): Scene {
    const policies = drawn.policies.map(({ kind, role, trial }, index) =>
      stored(
        { ...SPECS[kind], selector: { matchLabels: role && { role } } },
        `p${index}`,
        trial ? { labels: { [PART_LABEL]: "trial" } } : {},
      ),
    );
    const uids = (wanted: (fault: string) => boolean) =>
      drawn.pods.flatMap(({ fault }, index) => (wanted(fault) ? uidOf(index) : []));
    const lists = { seen: uids((fault) => fault !== "unseen"), conflicts: uids((fault) => fault === "conflict") };
    const kinds = drawn.blockPosture ? ["file"] : [];
    return {
      pods: drawn.pods.map(({ node, role, fault }) => ({
        node,
        labels: { role },
        metadata: { annotations: { "kubearmor-policy": fault } },
      })),
      ...{ policies, allowLists: kinds, annotations: blockPostures(kinds) },
      loaded: () => policies.filter((_, index) => drawn.policies[index]!.loaded),
      receipt: { recent: lists, stale: { ...lists, ...STALE }, none: null }[drawn.receipt],
    };
  }

  /** Promise 9, written from the drawn facts and not from the product's code. It is an index into `LEVELS`. */
  function rankOf(pod: Case["pods"][number], { policies, blockPosture, receipt }: Case): number {
    if (pod.fault === "disabled") return 0;
    const selecting = policies.filter(({ role = pod.role, trial }) => role === pod.role && !trial);
    const isVouchedFor = receipt === "recent" && pod.fault === "none";
    const reached = selecting
      .filter(({ loaded }) => pod.node === "bpf" || (isVouchedFor && loaded))
      .map(({ kind }) => kind);
    if (blockPosture && reached.includes("programs")) return 4;
    if (reached.includes("block") || reached.includes(pod.node === "bpf" ? "dns" : "pattern")) return 3;
    return selecting.some(({ kind }) => kind === "audit" || (kind === "programs" && !blockPosture)) ? 2 : 1;
  }

  test("the level is that of the weakest pod, and only a rule that has reached it makes it blocking", async () => {
    const met = new Set();
    const property = fc.property(cases, (drawn) => {
      const ranks = drawn.pods.map((pod) => rankOf(pod, drawn));
      const workload = webIn(sceneFor(drawn));
      expect(workload.level).toBe(LEVELS[Math.min(...ranks)]);
      expect(workload.protected).toBe(workload.level !== "unconfined");
      if (Math.max(...ranks) >= 3) expect(summarise([workload]).headline).not.toBe("Nothing is blocked.");
      met.add(workload.level);
    });
    await fc.assert(property, { seed: 21, numRuns: 1000 });
    expect(met).toEqual(new Set(LEVELS));
  });
});
