import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { readManifests, type Sandbox, startSandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack, ENFORCE_PACK } from "../../support/pulumi.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { deployment } from "../../support/workloads.ts";
import { CASES, PROJECTS } from "../../unit/rules/cases.ts";
import { command, fileOf, folderOf } from "../../unit/rules/command.ts";
import { except, mutating, namespace, on, term, validating, verdictOf } from "../../unit/rules/objects.ts";

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0 });
});
afterAll(() => sandbox?.stop());

const json = JSON.stringify;
const stackOf = (body: string) =>
  createStack({
    kubeconfig: sandbox.kubeconfig,
    program: `import * as k8s from "@pulumi/kubernetes";\nconst admission = k8s.admissionregistration.v1;\n${body}`,
  });
const configFile = (file: string, index: number, options = "{}") =>
  `new k8s.yaml.v2.ConfigFile("file${index}", { file: ${json(file)}, skipAwait: true }, ${options});`;
const inUse = (name: string) =>
  sandbox.api.find(`/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${name}`);

/** The violations that the CLI printed. */
function findingsIn(output: string) {
  const violations = output.matchAll(
    /\[(mandatory|advisory)\] +(\S+?)(?:-warning)? .*\n.*\n *(Note on )?([^\s,:]+)(.*)/g,
  );
  return [...violations].map(([, level, rule, note, object, message]) => ({
    severity: level === "mandatory" ? "block" : note ? "note" : "warn",
    rule: rule!,
    object: object!,
    message: message!,
  }));
}

/** These join the objects of cases that share a preview, and have tests of their own. */
const JOINT_RULES = ["mutual-lockout", "timeout-sum"];
const isJoint = ({ rule, message }: { rule: string; message: string }) =>
  JOINT_RULES.some((joint) => rule === joint || message.includes(`It is unchecked for ${joint},`));
const verdictOn = (output: string, ...names: string[]) =>
  verdictOf(
    findingsIn(output).filter((finding) => !isJoint(finding) && names.includes(finding.object.split("/").at(-1)!)),
  );
const namesOf = (objects: any[]) => objects.map(({ metadata }) => metadata.name);

/** Several files share a preview, each judged by its own objects. `FULL=1` gives each a preview to itself. */
async function verdictsOf(files: string[], apart: string[] = []) {
  const preview = async (group: string[]) => {
    // Waits on leases add up within a cluster, so a file that is set apart gets a provider of its own.
    const options = (file: string) =>
      apart.includes(file) ? `{ provider: new k8s.Provider("own${files.indexOf(file)}") }` : "{}";
    const stack = await stackOf(group.map((file, index) => configFile(file, index, options(file))).join("\n"));
    const { code, output } = await stack.preview(`--policy-pack=${ENFORCE_PACK}`);
    const objects = await Promise.all(group.map((file) => readManifests(file)));
    const verdicts = objects.map((ofFile) => verdictOn(output, ...namesOf(ofFile)));
    expect(code === 0, output).toBe(!verdicts.join().includes("block"));
    return verdicts;
  };
  const verdicts = [];
  for (const group of FULL ? files.map((file) => [file]) : [files]) verdicts.push(...(await preview(group)));
  return verdicts;
}

describe("a real preview gives the audit's verdicts", { timeout: 1_800_000 }, () => {
  test("on the cases of single outages", async () => {
    const files = CASES.map(({ objects }) => fileOf(objects.map((object) => json(object)).join("\n---\n")));
    const verdicts = await verdictsOf(files, [files[CASES.findIndex(({ id }) => id === "3 s on leases")]!]);
    expect(verdicts.map((verdict, index) => [CASES[index]!.id, verdict])).toEqual(
      CASES.map(({ id, verdict }) => [id, verdict]),
    );
  });

  test.skipIf(lacksSharedManifests)("on twelve real projects", async () => {
    const names = Object.keys(PROJECTS);
    const verdicts = await verdictsOf(names.map((name) => sharedManifest(`webhooks/${name}.yaml`)));
    expect(Object.fromEntries(verdicts.map((verdict, index) => [names[index], verdict]))).toEqual(PROJECTS);
  });
});

const onPods = { rules: [on("CREATE", "pods")] };
const lockout = (name: string) => validating(name, { ...onPods, namespaceSelector: except("hooks") });

test("every form of resource is judged, with unknown values, labels from the stack, and restarts", async () => {
  await sandbox.apply(validating("existing", { rules: [on("CREATE", "widgets", "example.test")] }));
  const optOut = (name: string, namespace: string) =>
    validating(name, {
      ...onPods,
      namespaceSelector: term("skip", "DoesNotExist"),
      clientConfig: { service: { namespace, name: "backend" } },
    });
  const chart = folderOf({
    "Chart.yaml": "apiVersion: v2\nname: armor\nversion: 1.0.0\n",
    "templates/controller.yaml": deployment("charted", {
      container: { image: "kubearmor-controller:{{ .Values.tag }}" },
    }),
  });
  const stack = await stackOf(`
    import { StagedRestart } from "pulumi-kubearmor";
    new k8s.apiextensions.CustomResource("custom", ${json(mutating("custom", { rules: [on("DELETE", "jobs", "batch")] }))});
    new admission.ValidatingWebhookConfigurationPatch("patch", {
      metadata: { name: "existing" },
      webhooks: [{ name: "hook0.existing.test", timeoutSeconds: 30 }],
    });

    new k8s.helm.v4.Chart("chart", { chart: ${json(chart)}, values: { tag: "v1.5.2" }, skipAwait: true });

    const unknown = new k8s.core.v1.ConfigMap("unknown", {}).id;
    const hook = ${json(validating("unresolved", { rules: [on("CREATE", "nodes")] }))};
    hook.webhooks[0].failurePolicy = unknown;
    new admission.ValidatingWebhookConfiguration("unresolved", hook);
    const certain = ${json(validating("certain", { rules: [on("CREATE", "nodes")] }))};
    certain.webhooks[0].clientConfig.caBundle = unknown;
    new admission.ValidatingWebhookConfiguration("certain", certain);

    const system = new k8s.core.v1.NamespacePatch("system", { metadata: { name: "kube-system", labels: { skip: "yes" } } });
    new k8s.core.v1.Namespace("labelled", ${json(namespace("labelled", { skip: "yes" }))});
    new k8s.core.v1.Namespace("bare", ${json(namespace("bare"))});
    new admission.ValidatingWebhookConfiguration("exempt", ${json(optOut("exempt", "labelled"))}, { dependsOn: system });
    new admission.ValidatingWebhookConfiguration("exposed", ${json(optOut("exposed", "bare"))}, { dependsOn: system });

    // Its cluster does not exist yet, so a stack policy is shown no outputs.
    const provider = new k8s.Provider("future", { kubeconfig: unknown });
    new admission.ValidatingWebhookConfiguration("future", ${json(validating("future", { rules: [on("UPDATE", "namespaces")] }))}, { provider });
    // A provider that can reach its cluster refuses a list before any policy sees it.
    new admission.ValidatingWebhookConfigurationList("list", { items: [${json(lockout("listed"))}] }, { provider });
    new k8s.helm.v3.Release("operator", {
      chart: "kubearmor-operator",
      values: { kubearmorOperator: { annotateExisting: true } },
    }, { provider });

    new StagedRestart("reckless", { triggers: [1], namespaces: ["*", "kube-system"], allowDowntime: ["*/*"], soak: "0s" });
    new StagedRestart("careful", { triggers: [1], namespaces: ["shop"] });
  `);
  const { code, output } = await stack.preview(`--policy-pack=${ENFORCE_PACK}`);
  const expected = {
    listed: "block:system-lockout",
    custom: "block:mutating-delete",
    charted: "block:kubearmor-controller-restarts",
    existing: "warn:unchecked",
    unresolved: "warn:system-lockout",
    certain: "block:system-lockout",
    exempt: "",
    exposed: "block:self-lockout",
    future: "warn:system-dependency",
    operator: "block:kubearmor-controller-restarts note:unchecked",
    reckless: "block:restart-downtime-everywhere block:restart-system-namespaces warn:restart-unguarded",
    careful: "",
  };
  expect(Object.fromEntries(Object.keys(expected).map((name) => [name, verdictOn(output, name)])), output).toEqual(
    expected,
  );
  expect(output).toContain("webhooks[0].failurePolicy");
  expect(output).not.toContain("can't run policy");
  expect(code).not.toBe(0);
});

test("an update is blocked before the webhook is applied; advise only warns; the export gives the same verdict", async () => {
  // Nothing in these tests creates a certificate request, so it can be applied without harm.
  const signer = validating("signer", { rules: [on("CREATE", "certificatesigningrequests", "certificates.k8s.io")] });
  const stack = await stackOf(`new admission.ValidatingWebhookConfiguration("signer", ${json(signer)});`);
  const blocked = await stack.up(`--policy-pack=${ENFORCE_PACK}`);
  expect(verdictOn(blocked.output, "signer"), blocked.output).toBe("block:system-lockout");
  expect(blocked.code).not.toBe(0);
  expect(await inUse("signer")).toBeUndefined();

  const advised = await stack.up(`--policy-pack=${path.join(ROOT, "policy-packs", "advise")}`);
  expect(verdictOn(advised.output, "signer"), advised.output).toBe("warn:system-lockout");
  expect(advised.code).toBe(0);
  expect(await inUse("signer")).toBeDefined();

  const audited = await command(["audit", "--json", "-"], { input: (await stack.run("stack", "export")).stdout });
  expect(JSON.parse(audited.stdout)).toMatchObject([{ rule: "system-lockout", severity: "block" }]);
});

test("the pack of policy init runs on its declared dependencies alone, with its settings and waivers", async () => {
  const pack = path.join(temporaryDirectory("pack"), "Acme Policies");
  expect(await command(["policy", "init", pack])).toMatchObject({ code: 0 });
  const { dependencies } = JSON.parse(readFileSync(path.join(pack, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies)) {
    mkdirSync(path.dirname(path.join(pack, "node_modules", name)), { recursive: true });
    symlinkSync(path.join(ROOT, "node_modules", name), path.join(pack, "node_modules", name));
  }
  const waivers = [
    { object: "waived", stack: "test", reason: "Retired in March", expires: "2999-01-01" },
    { object: "expired", reason: "Retired in March", expires: "2020-01-01" },
    { object: "elsewhere", stack: "staging", reason: "Retired in March" },
  ];
  const configuration = { "system-lockout": { criticalNamespaces: ["cni"], waivers } };
  writeFileSync(path.join(pack, "config.json"), json(configuration));
  const matchConditions = [{ name: "spare", expression: "request.namespace != 'kube-system'" }];
  const objects = [
    ...waivers.map(({ object }) => lockout(object)),
    validating("cni", { ...onPods, namespaceSelector: except("hooks"), matchConditions }),
  ];
  const stack = await stackOf(
    objects.map((object) => `new admission.${object.kind}("${object.metadata.name}", ${json(object)});`).join("\n"),
  );
  const { output } = await stack.preview(`--policy-pack=${pack}`);
  expect(output).toContain("acme-policies@v1.0.0");
  expect(
    findingsIn(output).toSorted((a, b) => a.object.localeCompare(b.object)),
    output,
  ).toMatchObject([
    { object: "ValidatingWebhookConfiguration/cni", message: expect.stringContaining("CREATE pods in cni") },
    { object: "ValidatingWebhookConfiguration/elsewhere", severity: "block" },
    { object: "ValidatingWebhookConfiguration/expired", message: expect.stringContaining("expired on 2020-01-01") },
  ]);

  const configured = (configuration: object) =>
    stack.preview(`--policy-pack=${ENFORCE_PACK}`, `--policy-pack-config=${fileOf(configuration, "config.json")}`);
  // The audit's own rule is no policy, but may share the file.
  const shared = await configured({ ...configuration, "backend-down": "advisory" });
  expect(new Set(findingsIn(shared.output))).toEqual(new Set(findingsIn(output)));
  const refused = await configured({ "system-lockout": { waivers: [{ object: "waived" }] } });
  expect(refused.output).toContain("reason is required");
  expect(refused.code).not.toBe(0);
});
