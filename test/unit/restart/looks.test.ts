import { expect, test, vi } from "vitest";
import { Waiters } from "../../../sdk/engine/live/waiters.ts";
import { Fleet, isRoutine } from "../../../sdk/fleet/fleet.ts";
import { injectorFor } from "../../../sdk/kubearmor/injection/injector-for.ts";
import { VirtualClock } from "../../simulation/clock.ts";
import { Simulation } from "../../simulation/index.ts";

function waitingOn(subject: string) {
  const clock = new VirtualClock(0);
  const waiters = new Waiters(clock);
  const askedAt: number[] = [];
  void waiters.until((wait) => {
    askedAt.push(wait.now);
    wait.only([subject]);
  });
  return { clock, waiters, askedAt };
}

test("changes that are not pressing share one look, which further ones do not put off", () => {
  const { clock, waiters, askedAt } = waitingOn("web");
  for (let change = 0; change < 5; change++) {
    waiters.wakeSoon("web");
    clock.advance(30);
  }
  clock.advance(1000);
  expect(askedAt).toEqual([0, 100, 220]);
});

test("a pressing change does not wait for them", () => {
  const { clock, waiters, askedAt } = waitingOn("web");
  waiters.wakeSoon("web");
  clock.advance(10);
  waiters.wake("web");
  clock.advance(1);
  expect(askedAt).toEqual([0, 10]);
});

test("a run that ends leaves no timer for them", () => {
  const cancel = vi.fn();
  const waiters = new Waiters({ now: () => 0, after: () => cancel });
  waiters.wakeSoon("web");
  waiters.fail(new Error("The run has ended."));
  expect(cancel).toHaveBeenCalledOnce();
});

const pod = (ready: string, metadata = {}, phase = "Running"): any => ({
  metadata,
  status: { phase, conditions: [{ type: "Ready", status: ready }] },
});
const controller = (generation: number): any => ({ metadata: { generation } });
const gone = pod("False");

test.each([
  ["a pod that is created", "Pod", pod("False"), undefined, true],
  ["a pod that is still starting", "Pod", pod("False"), pod("False"), true],
  ["a controller's status", "Deployment", controller(1), controller(1), true],
  ["a pod that turns Ready", "Pod", pod("True"), pod("False"), false],
  ["a pod that stops being Ready", "Pod", pod("False"), pod("True"), false],
  ["a pod that fails", "Pod", pod("False", {}, "Failed"), pod("False"), false],
  ["a pod that starts to terminate", "Pod", pod("False", { deletionTimestamp: "now" }), pod("False"), false],
  ["a pod that is gone", "Pod", gone, gone, false],
  ["a controller's spec", "Deployment", controller(2), controller(1), false],
  ["a budget's status", "PodDisruptionBudget", controller(1), controller(1), false],
] as const)("whether a run's look may wait after %s", (_, kind, object, previous, mayWait) => {
  expect(isRoutine(kind, object, previous)).toBe(mayWait);
});

test("a pod that has not changed is judged again when its node has", () => {
  const sim = new Simulation({ nodes: 1 }).add({ name: "web", replicas: 1 }).install();
  const fleet = new Fleet();
  for (const kind of ["Node", "DaemonSet", "Pod"] as const) {
    for (const object of sim.store.all(kind)) fleet.set(kind, object);
  }
  const { statusOf } = injectorFor(sim.policy(), { cluster: sim.connect(), fleet });
  const [web] = sim.pods("apps/web");
  expect(statusOf(web)).toBe("stale");
  fleet.set("Node", sim.edit("Node", "node-1", { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } }));
  expect(statusOf(web)).toBe("current");
});
