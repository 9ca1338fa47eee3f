import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { isConfined, startSandbox } from "../../sandbox/index.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment, statefulSet } from "../../support/workloads.ts";
import { restartingNothing, succeeding, watched } from "./support.ts";

const NAMESPACES = ["staging", "shop"];

let sandbox;
let proxy = "istio/proxyv2:1.26.0";

beforeAll(async () => {
  sandbox = await startSandbox({ version: "1.34", nodes: 2 });
  await sandbox.addWebhook({
    namespaces: ["shop"],
    mutate({ metadata, spec }) {
      if (metadata.labels?.["sidecar.istio.io/inject"] === "false") return;
      // A native sidecar, as Istio injects it from 1.27.
      const { securityContext } = spec.containers[0];
      spec.initContainers = [{ name: "istio-proxy", image: proxy, restartPolicy: "Always", securityContext }];
    },
  });
  await Promise.all([
    sandbox.deploy("staging", [deployment("web")]),
    sandbox.deploy("shop", [
      deployment("web"),
      deployment("unmeshed", { labels: { "sidecar.istio.io/inject": "false" } }),
      statefulSet("db", { labels: { "sidecar.istio.io/inject": "false" } }),
    ]),
  ]);
});
afterAll(() => sandbox?.stop());

const example = (name, config) =>
  createStack({ kubeconfig: sandbox.kubeconfig, directory: path.join(ROOT, "examples", name), config });
const up = async (stack) => (await watched(sandbox, NAMESPACES, () => succeeding(stack.up()))).touched.sort();

test("sidecar-upgrade replaces the pods that have the old sidecar, and no others", async () => {
  proxy = "istio/proxyv2:1.27.1";
  const stack = await example("sidecar-upgrade", { proxyVersion: "1.27.1", soak: "0s" });

  expect(await up(stack)).toEqual(["shop/web"]);
  expect(sandbox.pods("shop", "web").map(({ spec }) => spec.initContainers[0].image)).toEqual([proxy, proxy]);
});

test("staged-approval does nothing past `through` until that changes, and starts over with new `triggers`", async () => {
  const config = { rotation: "2027-01", soak: "0s" };
  const stack = await example("staged-approval", config);

  expect(await up(stack)).toEqual(["staging/web"]);
  expect((await stack.outputs()).report).toMatchObject({ state: "paused", reason: "through" });
  await restartingNothing(sandbox, "shop", () => stack.up("--expect-no-changes"));

  stack.setConfig({ ...config, approved: "everything" });
  expect(await up(stack)).toEqual(["shop/unmeshed", "shop/web"]);
  expect((await stack.outputs()).report.state).toBe("complete");

  stack.setConfig({ ...config, rotation: "2027-02" });
  expect(await up(stack)).toEqual(["staging/web"]);
});

test("helm-installed confines the fleet under a webhook that is registered as upstream's chart does it", async () => {
  await sandbox.installKubeArmor({ likeHelm: true });
  const stack = await example("helm-installed", { soak: "0s" });

  expect(await up(stack)).toEqual(["shop/db", "shop/unmeshed", "shop/web", "staging/web"]);
  expect(NAMESPACES.flatMap((namespace) => sandbox.pods(namespace)).map(isConfined)).toEqual(Array(8).fill(true));
});
