import { writeFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { temporaryDirectory } from "../../support/processes.ts";
import { deployment } from "../../support/workloads.ts";
import { CLI, measureInTurns, succeed } from "../measure.ts";
import { atMost, time, type Row } from "../result.ts";

export const harmlessWebhook = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  metadata: { name: "injector" },
  webhooks: [
    {
      name: "injector.example.com",
      clientConfig: { service: { namespace: "injector", name: "injector" } },
      rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
      namespaceSelector: { matchLabels: { inject: "true" } },
      failurePolicy: "Ignore",
      timeoutSeconds: 1,
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    },
  ],
};

const PRINT_MODULES = `data:text/javascript,${encodeURIComponent(`
  import { registerHooks } from "node:module";
  registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });`)}`;

export const startup: Row = async function* ({ quick }) {
  const file = path.join(temporaryDirectory("startup"), "injector.yaml");
  writeFileSync(file, [harmlessWebhook, deployment("injector")].map((object) => stringify(object)).join("---\n"));
  const commands = { "`--help`": ["--help"], "`audit` of one file": ["audit", file] };
  const [bare, ...ours] = await measureInTurns(quick ? 3 : 21, [
    [process.execPath, "--eval", ""],
    ...Object.values(commands).map((args) => [...CLI, ...args]),
  ]);
  for (const [index, [what, args]] of Object.entries(commands).entries()) {
    yield atMost(5, what, { ours: ours[index]!.ms, peer: bare!.ms, peerName: "bare `node`", format: time });
    const output = await succeed([process.execPath, `--import=${PRINT_MODULES}`, CLI[1]!, ...args]);
    const modules = output.split("\n").filter((line) => line.startsWith("file:"));
    const client = modules.filter((url) => /\/sdk\/cluster\/|\/undici\//.test(url));
    yield {
      what: `${what}: modules of the Kubernetes client`,
      ours: `${client.length} of ${modules.length} loaded`,
      goal: "none",
      met: modules.length > 0 && client.length === 0,
    };
  }
};
