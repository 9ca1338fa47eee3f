import { expect, test } from "vitest";
import { SECOND } from "../../../sdk/model/duration.ts";
import { PREFLIGHT_LABEL } from "../../../sdk/model/names.ts";
import { fleetOf, ONE_STAGE } from "./fleets.ts";

/** The simulation finds a pod's fate by its `app` label. */
const POLICY = { ...ONE_STAGE, preflight: { labels: { app: "w01" } } };

const profileLateBy = (errorMs?: number) =>
  fleetOf(1, () => ({
    fate: (pod: any) => (pod.metadata.labels[PREFLIGHT_LABEL] ? { error: "CreateContainerError", errorMs } : {}),
  }));

test("the preflight Job waits for an agent that takes minutes to load its profile", async () => {
  expect(await profileLateBy(180 * SECOND).run(POLICY)).toMatchObject({ state: "complete", counts: { restarted: 1 } });
});

test("a profile that never comes is blamed on the agent, and not on the image", async () => {
  const message = await profileLateBy().run(POLICY).catch(String);
  expect(message).toContain("agent has not loaded the profile");
  expect(message).not.toContain("preflight.image");
});

test.for([
  ["never turns Ready", { neverReady: true }, true],
  ["runs and then crashes", { crashAfterMs: SECOND }, false],
] as const)("the advice on a preflight pod that %s follows from the pod's state", async ([, fate, blamesImage]) => {
  const sim = fleetOf(1, () => ({ fate: (pod: any) => (pod.metadata.labels[PREFLIGHT_LABEL] ? fate : {}) }));
  const message = await sim.run(POLICY).catch(String);
  expect(message).toContain("The preflight Job failed.");
  expect(String(message).includes("preflight.image")).toBe(blamesImage);
  expect(sim.store.all("Job")).toEqual([]);
});
