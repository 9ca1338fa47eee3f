import { describe, expect, test } from "vitest";
import { configMap } from "../../../components/objects/agent.ts";
import { agentArgs } from "../../../components/settings/agent.ts";
import {
  liveSettingsWarning,
  poolMoves,
  poolMovesWarning,
  refuseUntriedMoves,
} from "../../../components/support/unstaged.ts";
import { aNode } from "../../support/controller.ts";
import { installObjects } from "../../support/install-objects.ts";

describe("a change of the agents' live settings", () => {
  const installed = configMap(agentArgs.parse({})).data as Record<string, string>;
  const warning = (args: object) => liveSettingsWarning(agentArgs.parse(args), installed);

  test("is said to reach all nodes at once, with each argument", () => {
    expect(warning({ defaultPosture: { network: "block" }, postureRollout: false, visibility: [] })).toContain(
      "defaultPosture.network (from audit to block) and visibility (from process,network to none) reaches all nodes at once",
    );
  });

  test("is not spoken of in a first install, for a posture that is staged, or where only the pods change", () => {
    expect(liveSettingsWarning(agentArgs.parse({ visibility: [] }), undefined)).toBeUndefined();
    expect(warning({ defaultPosture: { network: "block" } })).toBeUndefined();
    expect(warning({ version: "v1.7.3" })).toBeUndefined();
  });
});

describe("a change of the pools", () => {
  const node = (name: string, enforcer: string, pool: string) =>
    aNode(name, enforcer, { labels: { "kubernetes.io/os": "linux", pool } });
  const nodes = [
    node("a", "bpf", "web"),
    node("g1", "bpf", "gpu"),
    node("g2", "apparmor", "gpu"),
    node("down", "bpf-pending", "gpu"),
  ];
  const pool = (name: string, label = "gpu") => ({
    nodePools: [{ name, nodeSelector: { pool: label }, enforcer: "apparmor" }],
  });
  const daemonSets = (args: object): any[] => installObjects(args).filter(({ kind }) => kind === "DaemonSet");
  const moves = (from: object, to: object) => poolMoves(daemonSets(to), daemonSets(from), nodes);

  describe.each([
    ["added", {}, pool("gpu")],
    ["removed", pool("gpu"), {}],
    ["renamed", pool("gpu"), pool("big")],
  ])("in which one is %s", (_, from, to) => {
    test("is allowed, with a warning of the working agents that go at once", () => {
      refuseUntriedMoves(moves(from, to));
      expect(poolMovesWarning(moves(from, to))).toContain("moves g1 and g2 to another pool");
    });

    test.each([{ version: "v1.7.3" }, { agent: { extraArgs: ["-debug"] } }])("is refused together with %j", (more) => {
      expect(() => refuseUntriedMoves(moves(from, { ...to, ...more }))).toThrow(
        /g1 and g2.*change the pools in another/,
      );
    });
  });

  test("is refused while an upgrade is halfway", () => {
    const halfway = daemonSets({}).map((each) => ({
      ...each,
      status: { updatedNumberScheduled: 1, currentNumberScheduled: 4 },
    }));
    expect(() => refuseUntriedMoves(poolMoves(daemonSets(pool("gpu")), halfway, nodes))).toThrow("Finish the upgrade");
  });

  test("may bring a new version to one node, as a canary would", () => {
    const one = moves({}, { ...pool("web", "web"), version: "v1.7.3" });
    expect(one).toHaveLength(1);
    expect(() => refuseUntriedMoves(one)).not.toThrow();
  });

  test("is not seen in a new version alone", () => {
    expect(moves(pool("gpu"), { ...pool("gpu"), version: "v1.7.3" })).toEqual([]);
  });
});
