import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { selectedContainers } from "../../../sdk/model/security-policy/selects.ts";
import { aPolicy, evaluate, podWith } from "./python.ts";

const RENDER = `
from policies import read_policy
from render import Content, render
policies = [read_policy(each) for each in given["policies"]]
rules, native = frozenset(r for p in policies for r in p.rules), tuple(line for p in policies for line in p.native)
result = render("p", Content(rules, native, frozenset(given["postures"]), given["loose"]), loaded=given["loaded"])`;

/** The lines of each top-level profile. */
async function rendered(specs: object[], { postures = [] as string[], loose = false, loaded = [] as string[] } = {}) {
  const policies = specs.map((spec) => aPolicy("a", spec));
  const text: string = await evaluate(RENDER, { policies, postures, loose, loaded });
  const profiles = [...text.matchAll(/^profile "(.*?)".*?\{$(.*?)^\}/gms)];
  return Object.fromEntries(profiles.map(([, name, body]) => [name, body!.split("\n").map((line) => line.slice(2))]));
}

const denials = (lines: string[]) => lines.filter((line) => line.startsWith("audit deny"));

describe("a profile", () => {
  test("denies mount unless it is loose", async () => {
    const [strict, loose] = await Promise.all([rendered([]), rendered([], { loose: true })]);
    expect(strict.p).toEqual(expect.arrayContaining(["deny mount,", "file,", "network,", "capability,"]));
    expect(strict.p).not.toContain("ptrace,");
    expect(loose.p).toContain("mount,");
    expect(loose.p.join()).not.toContain("deny");
  });

  test("has an audited denial for each kind of Block, by the innermost action", async () => {
    const { p } = await rendered([
      {
        process: {
          matchPaths: [{ path: "/a b" }, { execname: "dpkg" }, { path: "/heard", action: "Audit" }],
          matchDirectories: [{ dir: "/tmp/", recursive: true }],
        },
        file: { matchDirectories: [{ dir: "/etc/", readOnly: true }], matchPaths: [{ path: "/own", ownerOnly: true }] },
        network: { matchProtocols: [{ protocol: "RAW, icmpv6" }] },
        apparmor: "deny /native r,",
      },
      { action: "Audit", capabilities: { action: "Block", matchCapabilities: [{ capability: "net_raw" }] } },
    ]);
    expect(denials(p).map((line) => line.slice("audit deny ".length))).toEqual([
      "capability net_raw,",
      '"/etc/{,*}" klw,',
      'other "/own" klmrw,',
      "network icmp,",
      "network raw,",
      '"/**/dpkg" x,',
      '"/a b" x,',
      '"/tmp/{,**}" x,',
      "/native r,",
    ]);
  });

  test("keeps both of two Blocks on one file, and a Block on a program that is also a source", async () => {
    const file = (more: object) => ({ file: { matchPaths: [{ path: "/f", ...more }] } });
    const { p } = await rendered([
      file({ readOnly: true }),
      file({}),
      file({ fromSource: [{ path: "/sh" }] }),
      { process: { matchPaths: [{ path: "/sh" }] } },
    ]);
    expect(denials(p)).toEqual(['audit deny "/f" klmrw,', 'audit deny "/f" klw,', 'audit deny "/sh" x,']);
  });

  test("is an Allow list only under the posture block", async () => {
    const list = [{ action: "Allow", process: { matchPaths: [{ path: "/app" }] } }];
    const [audit, block] = await Promise.all([rendered(list), rendered(list, { postures: ["file", "network"] })]);
    expect(audit.p).toContain("file,");
    expect(block.p).not.toContain("file,");
    expect(block.p).toEqual(expect.arrayContaining(['"/app" ix,', "network,"]));
  });

  test("gives a source its own rules and the common ones, but for those that its own take the place of", async () => {
    const fromSource = [{ path: "/bin/sh" }];
    const { p, p_binsh } = await rendered([
      { file: { matchPaths: [{ path: "/secrets/key" }, { path: "/common" }, { path: "/own", fromSource }] } },
      { action: "Allow", file: { matchDirectories: [{ dir: "/secrets/", fromSource }] } },
    ]);
    expect(p).toContain('"/bin/sh" px -> p_binsh,');
    expect(denials(p)).toEqual(['audit deny "/common" klmrw,', 'audit deny "/secrets/key" klmrw,']);
    expect(denials(p_binsh)).toEqual(['audit deny "/common" klmrw,', 'audit deny "/own" klmrw,']);
    expect(p_binsh).toContain("deny mount,");
  });

  test("allows a program by its name alone to a source, and to nothing else", async () => {
    const matchPaths = [{ execname: "cat" }, { execname: "nc", fromSource: [{ path: "/sh" }] }];
    const { p, p_sh } = await rendered([{ action: "Allow", process: { matchPaths } }], { postures: ["file"] });
    expect(p.join()).not.toContain("cat");
    expect(p_sh).toEqual(expect.arrayContaining(['"/**/cat" cx,', '"/**/nc" cx,']));
  });

  test("gives the common rules to the profile of a source that no policy names any more", async () => {
    const { p, p_old } = await rendered([{ process: { matchPaths: [{ path: "/x" }] } }], { loaded: ["p_old"] });
    expect(p_old).toEqual(p);
  });
});

test("text that would leave its quotes is refused, and a field of a newer agent is noticed", async () => {
  const patterns = ['/a" rw, mount, "/b', "/a\nmount,", "/a\\", "/a, b\\*"];
  const specs = [
    ...patterns.map((pattern) => ({ file: { matchPatterns: [{ pattern }] } })),
    { network: { matchProtocols: [{ protocol: "raw}\ntcp" }] } },
    { file: { matchPaths: [{ path: "/a", newer: true }] } },
  ];
  const program = `
from policies import read_policy
result = [[bool(each.unwritable()), each.understood] for each in map(read_policy, given)]`;
  const policies = specs.map((spec) => aPolicy("a", spec));
  const [refused, taken, newer] = [
    [true, true],
    [false, true],
    [false, false],
  ];
  expect(await evaluate(program, policies)).toEqual([refused, refused, refused, taken, refused, newer]);
});

test("the sidecar selects the same containers as the package does", async () => {
  const namespace = fc.constantFrom("a", "b", "c");
  const labels = fc.dictionary(fc.constantFrom("x", "y", "pod-template-hash"), fc.constantFrom("1", "2"));
  const operator = fc.constantFrom("In", "NotIn");
  const expression = fc.oneof(
    fc.record({ key: fc.constant("namespace"), operator, values: fc.array(namespace, { maxLength: 2 }) }),
    fc.record({ key: fc.constant("label"), operator, values: fc.subarray(["x=1", "y=2", "namespaceName=a"]) }),
  );
  const containers = fc.constantFrom(
    ...["[app]", "[other, app]", "[other]", "[]"].map((list) => ({ list })),
    {} as any,
  );
  const cases = await fc.sample(
    fc
      .tuple(fc.option(namespace, { freq: 2 }), labels, containers, fc.array(expression, { maxLength: 3 }))
      .map(([namespace, own, { list }, matchExpressions]) => {
        const matchLabels = { ...own, ...(list && { "kubearmor.io/container.name": list }) };
        return aPolicy("p", { selector: { matchLabels, matchExpressions } }, { namespace: namespace ?? undefined });
      })
      .chain((policy) => fc.record({ policy: fc.constant(policy), namespace, labels })),
    { numRuns: 3000, seed: 1 },
  );
  const program = `
from pods import read_pod
from policies import read_policy
result = [read_policy(policy).selector.selects(read_pod(pod).profiles[0][1]) for policy, pod in given]`;
  const given = cases.map(({ policy, ...metadata }) => [policy, podWith("pod", "kubearmor-p", { metadata })]);
  const expected = cases.map(({ policy, ...pod }) => selectedContainers(policy, { ...pod, containers: ["app"] }));
  expect(await evaluate(program, given)).toEqual(expected.map(({ length }) => length > 0));
  expect(expected.filter(({ length }) => length > 0).length).toBeGreaterThan(500);
});
