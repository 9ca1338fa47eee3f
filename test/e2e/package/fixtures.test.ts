// What each release stored, which every later one must open. `npm run update:fixtures` writes this release's, and must
// never be run for a version that is already published.
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { isConfined, startSandbox, workloadOf } from "../../sandbox/index.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { failing, succeeding } from "../pulumi/support.ts";
import { manifest, run } from "./installed.ts";

const RELEASES = path.join(ROOT, "test", "fixtures", "releases");
const PROGRAM = path.join(ROOT, "test", "fixtures", "release-program.ts");
const CLUSTER_UID = "00000000-0000-4000-8000-000000000000";
const BUNDLE = "controller.mjs";
const UPDATING = Boolean(process.env.UPDATE_FIXTURES);

let sandbox, clusterUid;
const fleet = () =>
  Promise.all([
    sandbox.deploy("shop", [deployment("web"), deployment("fragile", { replicas: 1 })]),
    sandbox.deploy("blog", [deployment("posts")]),
  ]);

beforeEach(async () => {
  sandbox = await startSandbox({ nodes: 2 });
  clusterUid = (await sandbox.api.get("/api/v1/namespaces/kube-system")).metadata.uid;
  await fleet();
});
afterEach(() => sandbox?.stop());

const stackOf = (program: string) =>
  createStack({ kubeconfig: sandbox.kubeconfig, program: readFileSync(program, "utf8") });

test.runIf(UPDATING)("writes this release's state and records: one run complete, and one halted", async () => {
  sandbox.behave((pod) => isConfined(pod) && workloadOf(pod).name === "fragile" && { crashAfterMs: 0 });
  const stack = await stackOf(PROGRAM);
  await failing(stack.up());
  await succeeding(stack.up());

  const folder = path.join(RELEASES, manifest.version);
  const local = ["sourcePosition", "stackTrace", "managedFields", "plugins"];
  const save = (name: string, value: object) => {
    // The controller's bundle is large, and every later release has another, under another name.
    const kept = (key: string, inner: unknown) => (key === BUNDLE ? "// An earlier bundle." : inner);
    const text = JSON.stringify(value, (key, inner) => (local.includes(key) ? undefined : kept(key, inner)))
      .replaceAll(/kubearmor-controller-[0-9a-f]{10}\b/g, "kubearmor-controller-0000000000")
      .replaceAll('{"urn":', '\n{"urn":');
    expect([ROOT, `${os.tmpdir()}/pulumi`].filter((place) => text.includes(place))).toEqual([]);
    writeFileSync(path.join(folder, name), `${text.replaceAll(clusterUid, CLUSTER_UID)}\n`);
  };
  mkdirSync(folder, { recursive: true });
  copyFileSync(PROGRAM, path.join(folder, "index.ts"));
  save("state.json", { version: 3, deployment: await stack.state() });
  const records = await sandbox.api.list("/api/v1/configmaps?labelSelector=pulumi-kubearmor/run-record");
  save(
    "records.json",
    records.map(({ metadata: { name, namespace, labels, annotations }, data, binaryData }) => ({
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name, namespace, labels, annotations },
      data,
      binaryData,
    })),
  );
});

/** The preview of an update is a dry run on the live object. A Secret's data is encrypted, so it is left empty. */
async function restoreObjects(resources) {
  for (const { type, inputs: stored, outputs } of resources) {
    if (!type.startsWith("kubernetes:")) continue;
    const inputs = stored.kind === "Secret" ? { ...stored, data: { "tls.crt": "", "tls.key": "" } } : stored;
    const collection = await sandbox.api.collectionOf(inputs);
    await sandbox.api.patch(
      `${collection}/${inputs.metadata.name}?fieldManager=${outputs.__fieldManager}`,
      inputs,
      "apply",
    );
  }
}

const releases = existsSync(RELEASES) ? readdirSync(RELEASES) : [];

test.skipIf(UPDATING).each([...new Set([...releases, manifest.version])])(
  "what %s stored opens with no replacement and no new run",
  async (version) => {
    const stored = (name: string) =>
      readFileSync(path.join(RELEASES, version, name), "utf8").replaceAll(CLUSTER_UID, clusterUid);
    const stack = await stackOf(path.join(RELEASES, version, "index.ts"));
    const state = path.join(temporaryDirectory("fixture"), "state.json");
    // Another release's shim may read differently, which must count as no change.
    writeFileSync(state, stored("state.json").replaceAll('"__provider":"', '"__provider":"/* earlier */ '));
    await succeeding(stack.run("stack", "import", "--file", state));
    for (const record of JSON.parse(stored("records.json"))) await sandbox.apply([record], record.metadata.namespace);
    await restoreObjects(JSON.parse(stored("state.json")).deployment.resources);

    const { steps, diagnostics } = JSON.parse((await stack.preview("--json", "--show-sames")).stdout);

    expect(diagnostics.filter(({ severity }) => severity === "error")).toEqual([]);
    // A later release may add resources, and change them in place. Only its controller's code is a new object.
    const lost = steps.filter(({ op, oldState }) => /replace|delete/.test(op) && !oldState?.inputs?.data?.[BUNDLE]);
    expect(lost.map(({ op, urn }) => `${op} ${urn}`)).toEqual([]);
    expect(steps.filter(({ urn }) => urn.includes("kubearmor:Restart::")).map(({ op }) => op)).toEqual([
      "same",
      "same",
    ]);
    const said = diagnostics.map(({ message }) => message).join("\n");
    expect(said).toContain("Nothing will be restarted: the last run is complete.");
    expect(said).toMatch(/still halted[^]*shop\/Deployment\/fragile/);

    // A refresh or a delete runs the shim that is stored, not today's.
    const rotation = steps.find(({ urn }) => urn.endsWith("kubearmor:Restart::rotation")).urn;
    await succeeding(stack.refresh("--target", rotation));

    const status = [process.execPath, "dist/sdk/cli/main.js", "status", "--json", "--run", "test/test/rotation"];
    expect(JSON.parse(await succeeding(run(ROOT, status, stack.env))).state).toBe("complete");
  },
);
