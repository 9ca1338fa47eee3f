// Learnt lists in a PolicySet. The simulation has their dry runs, and the real node the whole of it.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { IMAGES_LABEL } from "../../../sdk/kubearmor/injection/images-label.ts";
import { textOf } from "../../../sdk/policies/learn/file.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { fails, succeeds } from "../install/support.ts";
import { GROUP, type Scene, startScene } from "./scene.ts";

let scene: Scene;

beforeAll(async () => {
  scene = await startScene();
  await scene.sandbox.deploy("shop", []);
});
afterAll(() => scene?.stop());

/** The lists of `api` and `web` are whole, and that of `db` is not. None of the three is in the cluster. */
async function stackWith(rollout: object | false) {
  const args = JSON.stringify({ files: ["lists.yaml"], rollout });
  const program = `import { PolicySet } from "pulumi-kubearmor"; export const { wave } = new PolicySet("lists", ${args});`;
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program });
  const lists = ["api", "db", "web"].map((app): any => ({
    namespace: "shop",
    labels: { app, [IMAGES_LABEL]: "i1" },
    facts: { workload: `Deployment/${app}`, container: "app", image: "app:1", whole: app !== "db", leftOut: {} },
    programs: new Map([["/usr/bin/server", "run as it starts"]]),
  }));
  writeFileSync(path.join(stack.directory, "lists.yaml"), textOf(lists));
  return stack;
}

test("each whole list has a run of its own, and only audits until its dry run has passed", async () => {
  const stack = await stackWith({ lists: { allowTags: ["shop/*"] } });
  const output = await succeeds(stack.up());
  expect(output).toContain("The list of shop/Deployment/db is not enforced: it is not whole.");
  for (const app of ["api", "web"]) expect(output).toContain(`The cluster has no shop/Deployment/${app}`);
  const stored = await scene.sandbox.api.list(`${GROUP}/namespaces/shop/kubearmorpolicies`);
  expect(stored.map(({ metadata, spec }) => `${metadata.name} ${spec.action}`)).toEqual(
    ["api-other-images", "api.app", "web-other-images", "web.app"].map((name) => `learnt.deployment.${name} Audit`),
  );
  expect(await stack.outputs()).toMatchObject({ wave: { state: "paused", reason: "dry-run" } });
});

test.runIf(FULL)("the preview tells of the restart, and refuses a tag or a list with no rollout", async () => {
  const preview = async (rollout: object | false) => (await stackWith(rollout)).preview();
  expect(await succeeds(preview({ lists: { allowTags: ["shop/*"] } }))).toContain(
    "has a dry run first, which restarts it",
  );
  expect(await fails(preview({}))).toContain("names app:1 by a tag");
  expect(await fails(preview(false))).toContain("A learnt list is enforced only after its dry run.");
});
