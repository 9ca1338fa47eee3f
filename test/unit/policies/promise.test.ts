// A policy with `rollout` never starts to block what its trial saw a workload do, unless that was accepted by name.
// The kernel and the agent here are written from upstream's source, and share no code with the trial.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import type { Alert } from "../../../sdk/model/alert.ts";
import { selects } from "../../../sdk/model/security-policy/selects.ts";
import { changesOf, Restrictions } from "../../../sdk/policies/rollout/change.ts";
import { narrowed } from "../../../sdk/policies/rollout/narrowed.ts";
import { planStages } from "../../../sdk/policies/rollout/stages.ts";
import { auditCopies } from "../../../sdk/policies/trial/audit-copy.ts";
import { Findings } from "../../../sdk/policies/trial/findings.ts";
import { needsOf } from "../../../sdk/policies/trial/needs.ts";
import { CONFIG, event, fleetOf, NO_APT, podPolicy } from "./fixtures.ts";

const PATHS = ["/bin/a", "/bin/b", "/bin/x/a", "/etc/a"];
const PROGRAMS = ["/bin/sh", "/main"];
const SOCKETS = { tcp: "stream", udp: "dgram", icmp: "raw" };
const APPS = ["web", "api"];

const optional = <T>(value: T) => fc.constantFrom<T | undefined>(undefined, undefined, value);
const few = <T>(item: fc.Arbitrary<T>) => fc.array(item, { maxLength: 2 });
const common = {
  action: fc.constantFrom("Block", "Block", "Allow", "Audit", undefined),
  fromSource: optional([{ path: "/bin/sh" }]),
};
const path = { path: fc.constantFrom(...PATHS), ...common };
const dir = { dir: fc.constantFrom("/bin/", "/etc/", "/bin/x/"), recursive: fc.boolean(), ...common };
const readOnly = optional(true);
const sections = [
  fc.record({ process: fc.record({ matchPaths: few(fc.record(path)), matchDirectories: few(fc.record(dir)) }) }),
  fc.record({ process: fc.record({ matchPaths: few(fc.record({ execname: fc.constantFrom("a", "b"), ...common })) }) }),
  fc.record({
    file: fc.record({
      matchPaths: few(fc.record({ ...path, readOnly })),
      matchDirectories: few(fc.record({ ...dir, readOnly })),
    }),
  }),
  fc.record({
    network: fc.record({
      matchProtocols: few(fc.record({ protocol: fc.constantFrom(...Object.entries(SOCKETS).flat()), ...common })),
    }),
  }),
];
const spec = fc
  .tuple(few(fc.oneof(...sections)), optional({ matchLabels: { app: "web" } }))
  .map(([parts, selector]) => Object.assign({ selector }, ...parts));

const act = fc.record({
  app: fc.constantFrom(...APPS),
  program: fc.constantFrom(...PROGRAMS),
  what: fc.oneof(
    fc.tuple(fc.constantFrom("run", "read", "write"), fc.constantFrom(...PATHS)),
    fc.tuple(fc.constant("socket"), fc.constantFrom(...Object.keys(SOCKETS))),
  ),
});
type Act = typeof act extends fc.Arbitrary<infer Value> ? Value : never;

const sectionOf = ({ what: [verb] }: Act) => ({ run: "process", socket: "network" })[verb as string] ?? "file";

/** The rules of these specs that are about the act's pod, its program and its target. */
function rulesOn(specs: any[], { app }: Act): any[] {
  return specs
    .filter((each) => each && (each.selector?.matchLabels?.app ?? app) === app)
    .flatMap((each) =>
      ["process", "file", "network"].flatMap((section) =>
        Object.values<any[]>(each[section] ?? {})
          .flat()
          .map((rule) => ({ ...rule, section, action: rule.action ?? each.action ?? "Block" })),
      ),
    );
}

function names(rule: any, { program, what: [, target] }: Act, alsoByType: boolean): boolean {
  if (rule.fromSource && rule.fromSource[0].path !== program) return false;
  if (rule.protocol) return rule.protocol === target || (alsoByType && rule.protocol === SOCKETS[target as "tcp"]);
  if (!rule.dir) return rule.execname ? target.endsWith(`/${rule.execname}`) : rule.path === target;
  return target.startsWith(rule.dir) && (rule.recursive || !target.slice(rule.dir.length).includes("/"));
}

interface World {
  posture: string;
  node: string;
}

function isDenied(specs: any[], done: Act, { posture, node }: World): boolean {
  const [rules, section, [verb]] = [rulesOn(specs, done), sectionOf(done), done.what];
  const matching = rules.filter((rule) => names(rule, done, true));
  const allowing = matching.filter((rule) => rule.action === "Allow" && rule.section === section);
  const isExcepted = (rule: any) =>
    !rule.fromSource &&
    allowing.some(
      (other) => other.fromSource && ["path", "dir", "execname", "protocol"].every((key) => other[key] === rule[key]),
    );
  const stops = (rule: any) => {
    if (rule.readOnly)
      return (
        verb === "write" && (rule.action === "Block" ? !isExcepted(rule) : rule.action === "Allow" && node === "bpf")
      );
    return (
      rule.action === "Block" &&
      !isExcepted(rule) &&
      (rule.section === section || (rule.section === "file" && verb === "run"))
    );
  };
  const isListed = (rule: any) =>
    rule.action === "Allow" &&
    (rule.section === section || (node === "aa" && ![rule.section, section].includes("network")));
  const isLeftOut = rules.some(isListed) && !allowing.some((rule) => !(rule.readOnly && verb === "write"));
  return matching.some(stops) || (posture === "block" && isLeftOut);
}

/** On which feed the agent tells of an act that passed, if on any. */
function feedOf(specs: any[], done: Act, visibility: string[]): "alerts" | "logs" | undefined {
  if (!visibility.includes(sectionOf(done))) return undefined;
  const matching = rulesOn(specs, done).filter((rule) => rule.section === sectionOf(done) && names(rule, done, false));
  if (matching.some((rule) => rule.action === "Audit" && !(rule.readOnly && done.what[0] === "read"))) return "alerts";
  return matching.some((rule) => rule.action === "Allow") ? undefined : "logs";
}

function alertOf({ program, what: [verb, target] }: Act): Alert {
  if (verb === "socket") return event("Network", `domain=AF_INET protocol=${target.toUpperCase()}`, { program });
  return event(verb === "run" ? "Process" : "File", target, {
    program,
    data: verb === "write" ? "O_WRONLY" : "O_RDONLY",
  });
}

const scenario = fc.record({
  before: fc.option(spec, { nil: undefined }),
  after: spec,
  other: spec,
  posture: fc.constantFrom("audit", "block"),
  node: fc.constantFrom("aa", "bpf"),
  acts: fc.array(act, { minLength: 1, maxLength: 3 }),
  accept: fc.constantFrom([], [], ["shop/api"], [{ workload: "shop/*", resource: "/bin/a" }]),
});

test("a trial is clean only if nothing that a workload did, and that was not accepted, would be denied", async () => {
  const tally = { clean: 0, hit: 0 };
  const property = fc.property(scenario, ({ before, after, other, acts, accept, ...world }) => {
    const pods = Object.fromEntries(APPS.map((app) => [`shop/${app}`, { node: world.node }]));
    const postures = { "kubearmor-file-posture": world.posture, "kubearmor-network-posture": world.posture };
    const fleet = fleetOf(pods, { shop: postures });
    const stored = [podPolicy(other, "shop", "other"), ...(before ? [podPolicy(before)] : [])];
    const changes = changesOf([podPolicy(after)], stored);
    const reach = new Restrictions(changes, stored, fleet, CONFIG);
    const restrictions = reach.affected().flatMap((each) => each.pods.flatMap((pod) => pod.restrictions));
    const needs = needsOf(restrictions, { hasKernel: false });
    const feeds = needs.logs === "list" ? ["alerts", "logs"] : ["alerts"];
    const during = [other, before, ...auditCopies(changes, restrictions, { id: "id" }).map(({ spec }) => spec)];

    const findings = new Findings(accept as never);
    const passed = acts.filter((done) => !isDenied([other, before], done, world));
    for (const done of passed) {
      expect(isDenied(during, done, world), "the trial itself denied it").toBe(false);
      const restriction = reach.of(fleet.get("Pod", `shop/${done.app}`)!, "app");
      const feed = feedOf(during, done, needs.agent);
      if (restriction && feed && feeds.includes(feed))
        findings.see({ workload: `shop/Pod/${done.app}` }, [restriction], alertOf(done));
    }

    tally[findings.hasHits ? "hit" : "clean"] += 1;
    const isAccepted = ({ app, what }: Act) =>
      accept.some((entry) => (typeof entry === "string" ? app === "api" : what[1] === "/bin/a"));
    const harmed = passed.filter((done) => isDenied([other, after], done, world) && !isAccepted(done));
    if (!findings.hasHits) expect(harmed).toEqual([]);
  });
  await fc.assert(property, { seed: 14, numRuns: process.env.FULL ? 50_000 : 2000 });
  // A trial that always stopped would keep the promise too.
  expect(tally.clean).toBeGreaterThan(tally.hit);
  expect(tally.hit).toBeGreaterThan(100);
});

test("a workload that is scaled to zero is named, since no trial can hear it", () => {
  const fleet = fleetOf({ "shop/web": {} });
  const template = { metadata: { labels: { app: "batch" } }, spec: { containers: [{ name: "app" }] } };
  fleet.set("Deployment", {
    metadata: { name: "batch", namespace: "shop", uid: "batch" },
    spec: { replicas: 0, template },
  });
  expect(new Restrictions(changesOf([podPolicy(NO_APT)], []), [], fleet, CONFIG).idle()).toEqual([
    "shop/Deployment/batch",
  ]);
});

const NAMESPACES = ["a", "b", "c", "d"];
const some = fc.subarray(NAMESPACES);

test("in any stage, a namespace is under the old policy or under the new one's copy, never both or neither", () => {
  const expression = fc.record({
    key: fc.constant("namespace"),
    operator: fc.constantFrom("In", "NotIn"),
    values: some,
  });
  const property = fc.property(few(expression), some, (expressions, staged) => {
    const picked = (matchExpressions: object[]) =>
      NAMESPACES.filter((namespace) =>
        selects({ metadata: {}, spec: { selector: { matchExpressions } } }, { namespace, containers: ["app"] }),
      );
    const whole = picked(expressions);
    expect(picked(narrowed(expressions, "inside", staged))).toEqual(whole.filter((name) => staged.includes(name)));
    expect(picked(narrowed(expressions, "outside", staged))).toEqual(whole.filter((name) => !staged.includes(name)));
  });
  return fc.assert(property, { seed: 14, numRuns: 300 });
});

test("stages begin with the smallest namespace, and leave none out", () => {
  const sizes = new Map(Object.entries({ big: 90, dev: 1, mid: 9, "qa-1": 4, "qa-2": 5 }));
  const names = (stages?: any) =>
    planStages(sizes, stages).map(({ name, namespaces }) => `${name}: ${namespaces.join(" ")}`);
  expect(names()).toEqual(["canary: dev", "half: qa-1 qa-2", "rest: mid big"]);
  expect(
    names([
      { name: "none", namespaces: ["x"] },
      { name: "qa", namespaces: ["qa-*"] },
    ]),
  ).toEqual(["qa: qa-1 qa-2", "rest: dev mid big"]);
});
