import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { readFleet } from "../../../scripts/demo/fleet.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { deployment } from "../../support/workloads.ts";

function save(contents, name = "shop.yaml") {
  const file = path.join(temporaryDirectory("fleet"), name);
  writeFileSync(file, contents);
  return file;
}

const web = stringify(deployment("web"));
const objectsOf = async (contents) => (await readFleet([save(contents)]))[0].objects;

test.each([
  ["a BOM and CRLF", `\uFEFF${web.replaceAll("\n", "\r\n")}`],
  ["UTF-16, as PowerShell writes it", Buffer.from(`\uFEFF${web}`, "utf16le")],
  ["empty documents", `---\n# nothing\n---\n${web}---\n`],
  ["a JSON list", JSON.stringify({ kind: "List", items: [deployment("web")] }, null, "\t")],
  ["an export from another cluster", stringify(deployment("web", { metadata: { namespace: "prod", uid: "1" } }))],
])("reads %s", async (_, contents) => {
  expect(await objectsOf(contents)).toEqual(await objectsOf(web));
  expect(await objectsOf(contents)).toMatchObject([
    { kind: "Deployment", metadata: { name: "web", namespace: "shop" } },
  ]);
});

test("each file gets a valid namespace of its own, in which pods may be restarted", async () => {
  const files = ["My App.v2.yaml", "my_app.v2.yml", "kube-system.yaml", "kubearmor.yaml", "商店.yaml"];
  expect((await readFleet(files.map((name) => save(web, name)))).map(({ namespace }) => namespace)).toEqual([
    "my-app-v2",
    "my-app-v2-2",
    "app-kube-system",
    "app-kubearmor",
    "app",
  ]);
});

test("a file mode is read as kubectl reads it", async () => {
  const volumes = [{ name: "a", secret: { defaultMode: 1 } }];
  const [{ spec }] = await objectsOf(
    stringify(deployment("web", { pod: { volumes } })).replace("Mode: 1", "Mode: 0644"),
  );
  expect(spec.template.spec.volumes[0].secret.defaultMode).toBe(0o644);
});

test("a file's webhooks are not applied", async () => {
  const webhook =
    "{ apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: { name: a } }";
  expect(await readFleet([save(`${web}---\n${webhook}`)])).toMatchObject([
    { objects: [{ kind: "Deployment" }], leftOut: ["MutatingWebhookConfiguration"] },
  ]);
});

test.each([
  ["", /no workload in .*shop.yaml/],
  [web.replace("Deployment", "deployment"), /shop.yaml: apps\/v1 has no kind "deployment"/],
  ["kind: [", /shop.yaml:1: is not valid YAML/],
  [`${web}---\n${web}`, /shop.yaml holds Deployment web twice/],
])("refuses %#, naming the file", async (contents, message) => {
  await expect(objectsOf(contents)).rejects.toThrow(message);
});
