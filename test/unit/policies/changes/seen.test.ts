/**
 * No change of the program's starts to block what a workload was seen to do, or what its spec says that it does, unless
 * that was accepted. The cluster begins with no policy, and the judge is what its simulated kernels have loaded.
 */
import * as fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { Restrictions } from "../../../../sdk/policies/rollout/change.ts";
import { PostureChange } from "../../../../sdk/policies/rollout/postures.ts";
import { allowedPrograms } from "../../../simulation/selectors.ts";
import { FULL } from "../../../support/long.ts";
import { CAT, CURL, LS, policy, postures, scene } from "./scene.ts";

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? (FULL ? 400 : 25));

/** Only a preStop hook names this one, so no trial hears it. */
const HOOK = "/usr/bin/drain";
const PROGRAMS = [LS, CAT, CURL, HOOK];
const NAMESPACES = ["a", "b"];

const workload = fc.record({ program: fc.constantFrom(LS, CAT), hasHook: fc.constantFrom(false, false, true) });
const list = fc.record({
  action: fc.constant("Allow"),
  programs: fc.oneof(fc.subarray(PROGRAMS, { minLength: 1 }), fc.constant([LS, CAT, HOOK])),
});
const block = fc.record({ action: fc.constant("Block"), programs: fc.tuple(fc.constantFrom(CURL, ...PROGRAMS)) });
const listOrNone = fc.option(list, { freq: 3, nil: undefined });
const rules = fc.oneof(listOrNone, listOrNone, block);
const posture = fc.constantFrom("block", "block", "audit", undefined);
const updateOf = (change: fc.Arbitrary<any>) =>
  fc.record({
    change,
    through: fc.constantFrom(undefined, undefined, undefined, "trial", "canary"),
    killAtWrite: fc.option(fc.integer({ min: 1, max: 50 }), { freq: 2 }),
    isRunAgain: fc.constantFrom(true, true, false),
  });
/** Of two cluster policies and one in `a`. What it lacks is deleted. */
const ofSet = updateOf(fc.record({ set: fc.tuple(rules, rules, rules) }));
const ofLists = updateOf(fc.record({ set: fc.tuple(list, listOrNone, listOrNone) }));
/** Of the default and of the two namespaces. */
const ofPostures = updateOf(fc.record({ postures: fc.tuple(posture, posture, posture) }));
const scenario = fc.record({
  workloads: fc.tuple(workload, workload),
  blocksAtFirst: fc.constantFrom(false, false, true),
  accepted: fc.constantFrom(undefined, undefined, CAT),
  updates: fc.tuple(ofLists, ofPostures, ofSet, fc.oneof(ofSet, ofPostures)),
});

type Scenario = typeof scenario extends fc.Arbitrary<infer Value> ? Value : never;

const PLACES = [undefined, undefined, "a"];
const refs = PLACES.map((namespace, at) => policy(`p${at}`, "Audit", [], namespace));

function wantedBy(change: any) {
  if (change.set) {
    const policies = change.set.flatMap((each: any, at: number) =>
      each ? policy(`p${at}`, each.action, each.programs, PLACES[at]) : [],
    );
    return { name: "set", policies, removed: refs.filter((_, at) => !change.set[at]) };
  }
  const [byDefault, ...own] = change.postures;
  const namespaces = NAMESPACES.flatMap((name, at) => (own[at] ? [[name, { file: own[at] }]] : []));
  return { name: "postures", postures: postures(Object.fromEntries(namespaces), byDefault) };
}

async function check({ workloads, blocksAtFirst, accepted, updates }: Scenario, seen = new Set<string>()) {
  const hooked = { containers: [{ name: "app", image: "app", lifecycle: { preStop: { exec: { command: [HOOK] } } } }] };
  const specs = workloads.map(({ program, hasHook }, at) => ({
    namespace: NAMESPACES[at],
    name: "web",
    replicas: 1,
    runs: { program, everyMs: 3000 },
    ...(hasHook && { podSpec: hooked }),
  }));
  const { sim, up, writePostures, blockedIn } = scene(specs, { nodes: 1 });
  if (blocksAtFirst) writePostures(postures({}, "block"));
  const pods = NAMESPACES.map((namespace) => sim.install().pods(`${namespace}/web`)[0]);
  const broken = new Set<string>();
  sim.agents.listen(() =>
    workloads.forEach(({ program, hasHook }, at) => {
      const needed = [program, ...(hasHook ? [HOOK] : [])].filter((each) => each !== accepted);
      for (const each of needed) if (sim.agents.blocks(pods[at], each)) broken.add(`${NAMESPACES[at]} ${each}`);
    }),
  );
  const accept = accepted ? [{ workload: "*/web", resource: accepted }] : [];
  for (const { change, through, killAtWrite, isRunAgain } of updates) {
    const wanted = wantedBy(change);
    // Kubernetes cannot take all of a pod's lists away at one stroke, as the manual says.
    const stored = refs.flatMap(({ kind, metadata }) => sim.store.get(kind, metadata) ?? []);
    const losesAll = (pod: any) =>
      stored.filter((each) => allowedPrograms([{ ...each, spec: { ...each.spec, selector: {} } }], pod)).length > 1 &&
      !allowedPrograms(wanted.policies, pod);
    if (change.set && pods.some(losesAll)) continue;
    const settings = { trial: "6s", bake: "4s", accept };
    const client = sim.connect();
    client.killAtWrite = killAtWrite ?? Infinity;
    const before = PROGRAMS.flatMap(blockedIn).length;
    let { outcome } = await up(wanted, { ...settings, through }, client);
    if (isRunAgain && outcome !== "complete") {
      seen.add(`${outcome}, and again`);
      ({ outcome } = await up(wanted, settings));
    }
    const blocksMore = PROGRAMS.flatMap(blockedIn).length > before;
    seen.add(`${wanted.name} ${outcome}${blocksMore ? " and blocks more" : ""}`);
    expect([...broken], "what a workload does, and was blocked").toEqual([]);
  }
}

const search = (seen?: Set<string>, numRuns = RUNS) =>
  fc.assert(
    fc.asyncProperty(scenario, (each) => check(each, seen)),
    { seed: SEED, numRuns, endOnFailure: true, plugins: [fc.unbiased()] },
  );

test(
  "nothing that a workload does or declares is newly blocked, whatever is changed, paused or killed",
  { timeout: 1_800_000 },
  async () => {
    const seen = new Set<string>();
    await search(seen);
    // A product that never blocked anything would keep the promise too.
    const expected = ["set", "postures"].flatMap((name) => [`${name} complete and blocks more`, `${name} failed`]);
    expect([...seen]).toEqual(expect.arrayContaining([...expected, "killed, and again", "through, and again"]));
  },
);

describe("the search finds a broken promise in a product that", { timeout: 600_000 }, () => {
  afterEach(() => void vi.restoreAllMocks());

  test.each<[string, () => unknown]>([
    ["does not try postures", () => vi.spyOn(PostureChange.prototype, "tightened").mockReturnValue([])],
    ["hears no workload", () => vi.spyOn(Restrictions.prototype, "affected").mockReturnValue([])],
    [
      "takes no Allow list for a restriction",
      () => {
        const { of } = Restrictions.prototype;
        vi.spyOn(Restrictions.prototype, "of").mockImplementation(function (this: Restrictions, ...args) {
          const found = of.apply(this, args);
          return found?.blocking.length ? found : undefined;
        });
      },
    ],
  ])("%s", async (_, sabotage) => {
    sabotage();
    const failure = await search(undefined, 100).catch((error: Error) => error.cause);
    expect(String(failure)).toContain("what a workload does, and was blocked");
  });
});
