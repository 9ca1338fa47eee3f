/** The promises of an upgrade of the agents, whose steps are nodes. */

import { expect } from "vitest";
import { isAgent } from "../../simulation/agents.ts";
import { isLive, isServing, isUnreachable, workloadOf } from "../../simulation/pods.ts";
import { versionOf } from "../../simulation/releases.ts";
import { kernelOf } from "../../simulation/upgrade-fleet.ts";
import { isOn, type Kind } from "./kinds.ts";
import { type History, play } from "./pipeline.ts";
import { expectHaltToStand, expectStopsKept, firstLook, REACTION_MS } from "./promises.ts";
import { type Focus, isAccident } from "./scenarios.ts";

/** A new agent: when it first was Ready, and when it or an application under it first fell sick by the release. */
interface Arrival {
  node: string;
  readyAt: number;
  harmAt: number;
  /** When that must have stopped the upgrade. */
  verdictAt: number;
}

const LONGEST_BLIP_MS = 60_000;

export async function checkUpgrade(kind: Kind, scenario, { harmless }: Focus) {
  const arrivals = new Map<string, Arrival>();
  let planned: string[] = [];
  const history = await play(kind, scenario, async (world) => {
    const { sim } = world;
    arrivals.clear();
    ({ planned } = await kind.preview(world));
    expect(sim.witness.writes, "writes of the preview").toEqual([]);
    sim.store.listen("Pod", (pod, before) => {
      const node = pod?.spec.nodeName;
      if (isServing(pod) && isAgent(pod) && versionOf(pod) === "2" && !arrivals.has(node))
        arrivals.set(node, { node, readyAt: sim.clock.now(), harmAt: Infinity, verdictAt: Infinity });
      const arrival = arrivals.get(node);
      if (!arrival || !isLive(pod) || !isServing(before) || isServing(pod) || sim.witness.cause !== "change") return;
      const now = sim.clock.now();
      arrival.harmAt = Math.min(arrival.harmAt, now);
      // Once its node has soaked, one pod's failed probe holds up no other node.
      const mayBeBlip = isLoneProbe(sim, pod) && now > arrival.readyAt + scenario.soakMs;
      arrival.verdictAt = Math.min(arrival.verdictAt, now + (mayBeBlip ? LONGEST_BLIP_MS : 0));
    });
  });
  await expectHaltToStand(history);
  history.sim.clock.advance(600_000);

  expectOnlyAgentsReplaced(history, planned);
  expectCanariesFirst(history, arrivals);
  expectClaimsToBeTrue(history, arrivals);
  expectHarmToStopIt(history, [...arrivals.values()]);
  expectFailureToBeReverted(history);
  if (harmless) expectToComplete(history);
  expectStopsKept(history);
  return history;
}

function isLoneProbe(sim, pod): boolean {
  const others = sim.pods(workloadOf(pod)).filter(({ metadata }) => metadata.uid !== pod.metadata.uid);
  const hasCrashed = pod.status.containerStatuses[0].restartCount > 0;
  return !isAgent(pod) && !hasCrashed && others.length > 0 && others.every(isServing);
}

const hadAccident = ({ landed }: History) => landed.some(({ fault }) => isAccident(fault));
const hasFailed = ({ reports }: History) => reports.some(({ counts }) => counts.failed > 0);
const stopsOf = ({ sim }: History) =>
  [...sim.witness.starts].map(([key, at]) => ({ node: key.slice("node ".length), at }));

function expectOnlyAgentsReplaced(history: History, planned: string[]) {
  const { sim, scenario } = history;
  const { removals, writes } = sim.witness;
  expect(
    removals.filter(({ cause }) => cause === "evict" || cause === "delete"),
    "applications' pods taken",
  ).toEqual([]);
  expect(planned, "the nodes of the preview").toEqual(expect.arrayContaining(stopsOf(history).map(({ node }) => node)));
  const deletions = writes.filter(({ verb, kind }) => verb === "delete" && kind === "Pod");
  const agents = new Set(deletions.map(({ ref }) => ref!.name));
  expect(agents.size, "agents replaced").toBeLessThanOrEqual(stopsOf(history).length * (hasFailed(history) ? 2 : 1));
  const { defect, maxUnavailable = 1 } = scenario.upgrade;
  if (defect?.missing)
    expect(
      stopsOf(history).filter(({ node }) => isOn(defect.only, node)),
      "agents stopped without an image",
    ).toEqual([]);
  if (hadAccident(history) || hasFailed(history) || maxUnavailable === "100%") return;
  expect(sim.witness.mostSilent(), "agents away at once").toBeLessThanOrEqual(maxUnavailable);
}

/** No second node of a kernel is touched until one has had the new agent for a whole bake, and has shown a denial. */
function expectCanariesFirst(history: History, arrivals: Map<string, Arrival>) {
  const { sim, landed, bakeMs, releases } = history;
  // A canary on such a node shows nothing, and another is taken.
  if (landed.some(({ fault }) => ["a lost node", "silent agents", "stalled sidecars"].includes(fault.what))) return;
  for (const [canary, second] of Map.groupBy(stopsOf(history), ({ node }) => kernelOf(sim, node)).values()) {
    if (!second) continue;
    expect(second.at - (arrivals.get(canary.node)?.readyAt ?? Infinity), "a canary's time").toBeGreaterThan(bakeMs);
    expect(releases!.proofs, "a canary's denial").toContainEqual({ node: canary.node, version: "2", passed: true });
  }
}

/** Each node that a complete run says has passed has the new agent, which has been up for a bake. */
function expectClaimsToBeTrue({ sim, claims, reports, bakeMs }: History, arrivals: Map<string, Arrival>) {
  const claim = claims.find(({ what }) => what === "complete");
  if (!claim) return;
  const { workloads } = reports.find(({ state }) => state === "complete")!;
  for (const { name } of workloads.filter(({ outcome }) => outcome === "restarted")) {
    const { readyAt = Infinity } = arrivals.get(name) ?? {};
    expect(claim.at - readyAt, `the time of the new agent on ${name}`).toBeGreaterThan(bakeMs);
    const isUp = claim.pods.some((pod) => isAgent(pod) && isServing(pod) && pod.spec.nodeName === name);
    const isNews = sim.witness.silences.some(({ node, from }) => node === name && from > claim.at - REACTION_MS);
    expect(isUp || isNews, `the agent on ${name} is up`).toBe(true);
  }
  const old = claim.pods.filter((pod) => isAgent(pod) && isLive(pod) && versionOf(pod) === "1");
  const skipped = workloads.filter(({ outcome }) => outcome === "skipped").map(({ name }) => name);
  expect(skipped, "the nodes that a complete run says it left").toEqual(
    expect.arrayContaining(old.map(({ spec }) => spec.nodeName)),
  );
}

/** Harm that nothing else could explain ends the upgrade, under whichever run it shows. */
function expectHarmToStopIt(history: History, arrivals: Arrival[]) {
  const { workloads, reports } = history;
  if (hadAccident(history) || workloads.some(({ edit, dependency }) => edit ?? dependency)) return;
  const harmAt = Math.min(...arrivals.map((each) => each.harmAt));
  if (firstLook(history, harmAt) === Infinity) return;
  expect(reports.at(-1), "the state after harm").toMatchObject({ state: "halted", counts: { failed: 1 } });
  const verdictAt = Math.min(...arrivals.map((each) => each.verdictAt));
  expect(
    stopsOf(history).filter(({ at }) => at > verdictAt + REACTION_MS),
    "starts after harm",
  ).toEqual([]);
}

function expectFailureToBeReverted(history: History) {
  const { sim, releases } = history;
  if (!hasFailed(history)) return;
  const isUp = (node: string) => !isUnreachable(sim.get("Node", node));
  expect([releases!.templates(), releases!.nodesWith("2").filter(isUp)], "what is left after a revert").toEqual([
    ["1"],
    [],
  ]);
}

function expectToComplete({ scenario, releases, reports, sim }: History) {
  expect(
    reports.flatMap(({ workloads }) => workloads).filter(({ outcome }) => outcome === "failed"),
    "failures where nothing failed",
  ).toEqual([]);
  if (scenario.gateClosed?.forMs === Infinity) return;
  const { state } = sim.store.all("ConfigMap").map(({ data }) => JSON.parse(data.record))[0];
  expect([state, releases!.nodesWith("2").length]).toEqual(["complete", scenario.nodes]);
}
