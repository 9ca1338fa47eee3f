/** What the property must know of each kind of change: how to run it, how it harms, and what being in force means. */

import { expect } from "vitest";
import type { Report } from "../../../sdk/model/report.ts";
import { rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { forecastRollout } from "../../../sdk/policies/rollout/forecast.ts";
import { stepsStatus } from "../../../sdk/engine/status.ts";
import { isAgent } from "../../simulation/agents.ts";
import type { Symptom } from "../../simulation/ailments.ts";
import {
  isInjected,
  policyObject,
  START,
  type RunOptions,
  type Settings,
  type Simulation,
  type WorkloadSpec,
} from "../../simulation/index.ts";
import { workloadOf } from "../../simulation/pods.ts";
import { Releases, versionOf } from "../../simulation/releases.ts";
import type { World } from "./world.ts";

interface Effect {
  symptom: Symptom;
  afterMs: number;
  only: (pod: any) => boolean;
}

export interface Kind {
  name: string;
  replacesPods: boolean;
  /** Its steps are nodes, so it makes promises of its own in place of those about workloads. */
  isByNode?: boolean;
  settings(scenario): Settings;
  prepare?(world: World): void;
  /** Makes the change harm this workload. */
  harmed(world: World, workload, effect: Effect): Partial<WorkloadSpec> | undefined;
  /** Whether the change is in force for this pod. */
  holds(sim: Simulation, pod: any): boolean;
  /** The workloads that a preview says the change will touch. */
  preview(world: World): Promise<{ planned: string[]; report?: Report }>;
  run(world: World, pace: object, options: RunOptions): Promise<Report>;
  /** How many workloads may fail, and whether a failure is undone. */
  tolerance(scenario): { maxFailures: number; rollback: boolean };
  /** Whether the step that has just begun had to wait for a bake of all before it. */
  followsABake(world: World): boolean;
  /** Roughly, so that a fault can be aimed into them. */
  lengths(scenario): { stepMs: number; undoMs: number };
}

export const keyOf = ({ namespace, name }: { namespace: string; name: string }) => `${namespace}/${name}`;

function restartSettings({ pace, scenario, workloads }: World) {
  const { injector: _, ...own } = scenario.restart;
  const named = (property) => workloads.filter((each) => each[property]).map(({ key }) => key);
  return {
    ...pace,
    ...own,
    soak: `${scenario.soakMs}ms`,
    statefulSets: "restart",
    daemonSets: "restart",
    allowDowntime: named("allowDowntime"),
    stopFirst: named("stopFirst"),
  };
}

export const RESTART: Kind = {
  name: "a restart",
  replacesPods: true,
  settings: ({ restart }) => ({ injector: restart.injector }),
  harmed({ sim }, { key, harm }, { symptom, afterMs, only }) {
    if (symptom !== "loses readiness") {
      return { injected: (pod) => (only(pod) ? (harm.fate ?? { crashAfterMs: afterMs }) : {}) };
    }
    const affects = (pod) => workloadOf(pod) === key && isInjected(pod) && only(pod);
    sim.ailments.add({ cause: "change", symptom, afterMs, affects });
  },
  holds: (_, pod) => isInjected(pod),
  async preview(world) {
    const { report } = await world.sim.plan(restartSettings(world));
    return { report, planned: report.workloads.filter(({ outcome }) => outcome === "planned").map(keyOf) };
  },
  run: (world, pace, options) => world.sim.run({ ...restartSettings(world), ...pace }, options),
  tolerance: ({ restart }) => restart,
  followsABake: ({ sim, scenario }) => !scenario.stages && sim.witness.starts.size === 2,
  lengths: ({ soakMs }) => ({ stepMs: soakMs + 10_000, undoMs: 5000 }),
};

export const [OLD_RULE, NEW_RULE] = ["/usr/bin/apt", "/bin/sh"];

function policyOf({ scenario, workloads }: World, programs: string[]) {
  const allButTheLast = { key: "label", operator: "NotIn", values: [`app=${workloads.at(-1).name}`] };
  const scope = {
    "one namespace": { namespace: workloads[0].namespace },
    "all but the last workload": { selector: { matchExpressions: [allButTheLast] } },
  }[scenario.policy.selects as string];
  return policyObject(programs, scope);
}

export const ROLLOUT: Kind = {
  name: "a policy's rollout",
  replacesPods: false,
  settings: ({ policy }) => ({ confined: true, receipts: policy.evidence !== "alerts" }),
  prepare(world) {
    const { evidence, loadMs } = world.scenario.policy;
    world.sim.agents.readsAuditLog = () => evidence === "receipts";
    if (evidence !== "alerts") world.sim.agents.loadMs = (node) => loadMs[Number(node.at(-1)) % loadMs.length];
    if (world.scenario.policy.replacesAnother) world.sim.addObject(policyOf(world, [OLD_RULE]));
  },
  harmed: (_world, _workload, effect) => ({ needs: { program: NEW_RULE, ...effect } }),
  holds: (sim, pod) => sim.agents.blocks(pod, NEW_RULE),
  async preview(world) {
    const { sim, workloads, pace } = world;
    const policy = policyOf(world, [OLD_RULE, NEW_RULE]);
    const request = { name: "policy", policies: [policy], rollout: rolloutSettings.parse(pace) };
    const { summary: text } = await sim.clock.until(forecastRollout(sim.connect(), request));
    // It names each stage's namespaces, and counts the workloads.
    const planned = workloads
      .filter(({ namespace }) => new RegExp(`\\b${namespace}[,;]|\\b${namespace} and`).test(text!))
      .filter(({ key }) => sim.pods(key).some((pod) => sim.witness.isUnderNewRules(pod, [policy])));
    // An owner may scale a workload to zero while the preview reads.
    if (workloads.every(({ edit }) => !edit || START + edit.at > sim.clock.now()))
      expect(Number(/restricts (\d+)/.exec(text!)?.[1] ?? 0), "workloads in the preview").toBe(planned.length);
    return { planned: planned.map(({ key }) => key) };
  },
  run: (world, pace, options) =>
    world.sim.rollOut(policyOf(world, [OLD_RULE, NEW_RULE]), { ...world.pace, ...pace }, options),
  tolerance: () => ({ maxFailures: 0, rollback: true }),
  followsABake: () => true,
  lengths: ({ latencyMs }) => ({ stepMs: latencyMs + 100, undoMs: 5 * latencyMs }),
};

/** Whether a defect that shows `only` so shows on this node. */
export const isOn = (only: string | undefined, node: string) =>
  only === "on node-1" ? node === "node-1" : only === undefined || node !== "node-1";

export const UPGRADE: Kind = {
  name: "an upgrade of the agents",
  replacesPods: false,
  isByNode: true,
  settings: ({ policy }) => ({ confined: true, receipts: policy.evidence !== "alerts" }),
  prepare(world) {
    const { sim, scenario } = world;
    const { kernels, defect } = scenario.upgrade;
    sim.store.all("Node").forEach(({ metadata }, index) => {
      sim.edit("Node", metadata.name, { status: { nodeInfo: { kernelVersion: `6.${index % kernels}` } } });
    });
    sim.addObject(policyObject([OLD_RULE]));
    const releases = (world.releases = new Releases(sim));
    const harms = world.workloads.flatMap(({ key, harm }) =>
      harm?.afterSoaks ? [{ ...harm, applications: (pod) => workloadOf(pod) === key }] : [],
    );
    for (const { only, afterSoaks = 0, ...rest } of [...harms, ...(defect ? [defect] : [])]) {
      const on = (node: string) => isOn(only, node);
      releases.spoil("2", { ...rest, on, afterMs: afterSoaks * scenario.soakMs });
    }
  },
  harmed: () => undefined,
  holds: (sim, { spec }) => sim.store.podsOn(spec.nodeName).some((pod) => isAgent(pod) && versionOf(pod) === "2"),
  async preview(world) {
    const text = await world.releases!.preview("2", upgradeSettings(world));
    return { planned: [...new Set(text!.match(/node-\d+/g))] };
  },
  async run(world, pace, options) {
    const { sim, releases } = world;
    // The update that finds its release halted refuses it, and has no report of its own.
    return releases!.up("2", upgradeSettings(world, pace), options).catch(async (error) => {
      if (!error.message.includes("failed earlier")) throw error;
      const { report } = await sim.clock.until(sim.operate(stepsStatus));
      return report;
    });
  },
  tolerance: () => ({ maxFailures: 0, rollback: true }),
  followsABake: ({ sim }) => sim.witness.starts.size === 2,
  lengths: ({ soakMs }) => ({ stepMs: soakMs + 3000, undoMs: 3000 }),
};

function upgradeSettings({ pace, scenario }: World, more = {}) {
  return {
    maxUnavailable: scenario.upgrade.maxUnavailable,
    rollout: { ...pace, soak: `${scenario.soakMs}ms`, ...more },
  };
}

/** The kinds whose steps are workloads or namespaces. */
export const KINDS = [RESTART, ROLLOUT];
