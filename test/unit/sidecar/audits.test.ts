// What a listener to the kernel's feed adds to a profile, as the sandbox's reading of AppArmor judges it.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { type Act, decide, isAudited, parseProfiles } from "../../sandbox/profile-text.ts";
import { aPolicy, evaluate } from "./python.ts";

const RENDER = `
from audits import EVERYTHING
from policies import read_policy
from render import Content, render
result = []
for case in given:
    policies = [read_policy(each) for each in case["policies"]]
    content = Content(frozenset(r for p in policies for r in p.rules), (), frozenset(case["postures"]))
    audited = frozenset([*(r for p in policies for r in p.audited), *map(EVERYTHING.get, case["kinds"])])
    result.append([render("p", content), render("p", content._replace(audited=audited))])`;

interface Case {
  specs: object[];
  postures?: string[];
  kinds?: string[];
}

/** For each case, its profile's text without a listener and with one. */
const rendered = (cases: Case[]): Promise<[string, string][]> =>
  evaluate(
    RENDER,
    cases.map(({ specs, postures = [], kinds = [] }) => ({
      policies: specs.map((spec) => aPolicy("a", spec)),
      postures,
      kinds,
    })),
  );

const added = async (each: Case) => {
  const [before, after] = (await rendered([each]))[0]!.map((text) => text.split("\n").map((line) => line.trim()));
  return after!.filter((line) => !before!.includes(line));
};

const PATHS = ["/a", "/d/a", "/d/b", "/d/e/a", "/de/a", "/proc/1/status"];
const ACTS = PATHS.flatMap((path): Act[] => [{ run: path }, { read: path }, { write: path }]);

const flags = { readOnly: fc.boolean() };
const entries = fc.oneof(
  fc.record({ path: fc.constantFrom(...PATHS), ...flags }).map((rule) => ({ matchPaths: [rule] })),
  fc
    .record({ dir: fc.constantFrom("/", "/d/", "/d/e/", "/proc/"), recursive: fc.boolean(), ...flags })
    .map((rule) => ({ matchDirectories: [rule] })),
  fc.constantFrom("/d*/a", "/**/a", "/{a,d/b}").map((pattern) => ({ matchPatterns: [{ pattern }] })),
);
const rules = fc.tuple(fc.constantFrom("process", "file"), entries).map(([section, lists]: [string, any]) => {
  if (section === "process") delete Object.values<any>(lists)[0][0].readOnly;
  return { [section]: lists };
});
const withAction = (...actions: string[]) =>
  fc.tuple(rules, fc.constantFrom(...actions)).map(([spec, action]) => ({ ...spec, action }));

test("an Audit rule changes no verdict, and logs whatever is permitted of what it would block", async () => {
  const cases = await fc.sample(
    fc.record({
      others: fc.array(withAction("Allow", "Allow", "Block"), { maxLength: 5 }),
      audit: withAction("Audit"),
      postures: fc.constantFrom([], ["file"]),
    }),
    300,
  );
  const texts = await rendered(
    cases.flatMap(({ others, audit, postures }) => [
      { specs: [...others, audit], postures },
      { specs: [{ ...audit, action: "Block" }] },
    ]),
  );
  let logged = 0;
  for (const [index, each] of cases.entries()) {
    const [plain, audited, blocking] = [...texts[2 * index]!, texts[2 * index + 1]![0]].map(
      (text) => parseProfiles(text)[0]!,
    );
    const verdicts = ACTS.map((act) => decide(plain!, act));
    expect(
      ACTS.map((act) => decide(audited!, act)),
      JSON.stringify(each),
    ).toEqual(verdicts);
    const due = ACTS.filter((act, at) => verdicts[at] === "permitted" && decide(blocking!, act) === "denied");
    expect(
      due.filter((act) => !isAudited(audited!, act)),
      JSON.stringify(each),
    ).toEqual([]);
    logged += due.length;
  }
  expect(logged).toBeGreaterThan(100);
});

test("to hear every program under an Allow list, only the listed ones are audited", async () => {
  const list = {
    process: { matchPaths: [{ path: "/bin/sh" }] },
    file: { matchDirectories: [{ dir: "/", recursive: true }] },
    action: "Allow",
  };
  expect(await added({ specs: [list], postures: ["file"], kinds: ["process"] })).toEqual(['audit "/bin/sh" ix,']);
});

test("a source is audited by the rule that moves it to its profile, since a second way to run it would clash", async () => {
  const block = { file: { matchPaths: [{ path: "/x", fromSource: [{ path: "/bin/cat" }] }] } };
  const audit = { process: { matchPaths: [{ path: "/bin/cat" }] }, action: "Audit" };
  const [[, text]] = (await rendered([{ specs: [block, audit] }])) as [[string, string]];
  const [main] = parseProfiles(text);
  const ways = main!.rules.filter(({ words }) => words[0] === '"/bin/cat"');
  expect(ways.map(({ qualifiers, words }) => [...qualifiers, words[1]].join(" "))).toEqual(["px", "audit px"]);
});

test("a capability is audited only where it is permitted; a protocol, or a path that ends its quotes, never", async () => {
  const capabilities = (action: string, ...names: string[]) => ({
    capabilities: { matchCapabilities: names.map((capability) => ({ capability })) },
    action,
  });
  const others = {
    network: { matchProtocols: [{ protocol: "tcp" }] },
    file: { matchPaths: [{ path: '/x" r, mount, "/y' }] },
    action: "Audit",
  };
  const specs = [capabilities("Allow", "chown"), capabilities("Audit", "chown", "kill"), others];
  expect(await added({ specs, postures: ["capabilities"] })).toEqual(["audit capability chown,"]);
  expect(await added({ specs })).toEqual(["audit capability chown,", "audit capability kill,"]);
});
