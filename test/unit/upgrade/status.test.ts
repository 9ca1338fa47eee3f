import { describe, expect, test } from "vitest";
import { chooseRun, MEANT } from "../../../sdk/cli/choose-run.ts";
import { requestPause } from "../../../sdk/engine/requests.ts";
import { upgradeStatus } from "../../../sdk/kubearmor/upgrade/status.ts";
import { formatPage } from "../../../sdk/report/html/page.ts";
import { formatStatus } from "../../../sdk/report/status-text.ts";
import type { Simulation } from "../../simulation/index.ts";
import { upgradeFleet } from "../../simulation/upgrade-fleet.ts";

const CRASHES = { symptom: "crashes", afterMs: 60_000 } as const;

/** The text, and the words of the page. */
async function shown(sim: Simulation): Promise<[string, string]> {
  const view = await sim.clock.until(sim.operate(upgradeStatus));
  const subject = { run: "agents", change: "upgrade" } as const;
  const page = formatPage(view, { ...subject, kind: "status", writtenAt: new Date(0) });
  return [formatStatus(view, subject), page.replace(/<style>.*<\/style>|<[^>]*>/gs, " ")];
}

describe("the status of an upgrade", () => {
  test("counts the nodes that it has not begun too, and speaks of no workload or restart", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 5 });
    await releases.up("2", { rollout: { through: "canary" } });
    const [text, page] = await shown(sim);
    expect(text).toMatch(/^NODE +STAGE +OUTCOME +REASON\nnode-\d +canary +upgraded\nnode-\d +- +planned$/m);
    expect(page).toMatch(/Upgrade status: agents.*not begun +4 nodes/s);
    for (const each of [text, page]) {
      expect(each).toContain("The run is paused (through).");
      expect(each).toContain("Nodes: 1 upgraded, 4 planned.");
      expect(each).not.toMatch(/restart|workload|\/Node\//i);
    }
  });

  test("names the node that failed, with the cause, and says that it was reverted", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 5 });
    await releases.spoil("2", CRASHES).up("2");
    const [text, page] = await shown(sim);
    expect(text).toMatch(/Failed, crashed: 1 node\n +node-2 \(reverted\)\n.*crashed after it became Ready/);
    expect(page).toMatch(/node-2 +reverted/);
    expect(text + page).not.toMatch(/restarted|workload|rolled back/i);
  });
});

describe("without --run", () => {
  /** What `plan`, `status`, `pause` and `resume` take. */
  async function chosen(sim: Simulation) {
    const choose = (command: keyof typeof MEANT) =>
      sim.clock.until(chooseRun(sim.connect(), {}, MEANT[command])).then(
        (run) => run?.name,
        (error) => error.message,
      );
    return [await choose("plan"), await choose("status"), await choose("pause"), await choose("resume")];
  }

  async function afterRestart() {
    const fleet = upgradeFleet({ nodes: 3 });
    await fleet.sim.run({}, { name: "armor" });
    return fleet;
  }

  test("a complete upgrade does not stand in for the check of confinement, and can be paused beforehand", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 3 });
    await releases.up("2");
    expect(await chosen(sim)).toEqual([undefined, undefined, "agents", "agents"]);
    await sim.clock.until(sim.operate(requestPause));
    expect(await chosen(sim)).toEqual([undefined, "agents", "agents", "agents"]);
  });

  test("a complete upgrade leaves each command to the restart", async () => {
    const { sim, releases } = await afterRestart();
    await releases.up("2");
    expect(await chosen(sim)).toEqual(["armor", "armor", "armor", "armor"]);
  });

  test("a halted upgrade is shown, but is resumed only by name", async () => {
    const { sim, releases } = await afterRestart();
    await releases.spoil("2", CRASHES).up("2");
    const listing = expect.stringMatching(/--run:(?=.*agents \S+: upgrade, halted)(?=.*armor \S+: restart, complete)/s);
    expect(await chosen(sim)).toEqual(["armor", "agents", "agents", listing]);
  });

  test("a halted upgrade is no longer shown once the program has taken the change back", async () => {
    const { sim, releases } = await afterRestart();
    await releases.spoil("2", CRASHES).up("2");
    await releases.up("1");
    expect(await chosen(sim)).toEqual(["armor", "armor", "armor", "armor"]);
  });
});
