/** Our controller and its peers, each a process that the API server calls directly, for a namespace of its own. */
import { mkdirSync } from "node:fs";
import path from "node:path";
import { CONTROLLER_RULES } from "../../sdk/kubearmor/controller/access.ts";
import { crdName, POLICY_GROUP, POLICY_KINDS, policyKinds } from "../../sdk/model/installation.ts";
import { base64 } from "../sandbox/certificate.ts";
import { waitFor, WEBHOOK_CONFIGURATION, type Sandbox } from "../sandbox/index.ts";
import { reservePorts } from "../sandbox/ports.ts";
import { startController, writeCertificate } from "../support/controller.ts";
import { startProcess, temporaryDirectory, type RunningProcess } from "../support/processes.ts";

export interface Webhook {
  namespace: string;
  url: string;
  authority: string;
  /** The user name under which the API server knows the webhook. */
  user?: string;
}

const CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/** Ours, the empty one, and upstream's if KUBEARMOR_CONTROLLER names it. */
export async function startWebhooks(sandbox: Sandbox) {
  // The install provides the agents and the nodes' labels, which the controllers read.
  await sandbox.installKubeArmor();
  await sandbox.api.delete(`${CONFIGURATIONS}/${WEBHOOK_CONFIGURATION}`);

  const { token, username } = await sandbox.user("controller", CONTROLLER_RULES);
  const { server, ca } = sandbox.endpoint;
  const ours = await startController({ authority: ca, port: Number(new URL(server).port), token });
  await ours.ready();
  const empty = startProcess(process.execPath, [
    path.join(import.meta.dirname, "children", "empty-webhook.ts"),
    ours.folder,
  ]);
  const running: Pick<RunningProcess, "kill">[] = [ours, empty];
  const ports: Record<string, number> = {
    ours: ours.port,
    empty: await waitFor("the empty webhook", () => Number(empty.output())),
  };

  const binary = process.env.KUBEARMOR_CONTROLLER;
  if (binary) {
    const [port, healthPort] = (await reservePorts()).ports;
    const folder = temporaryDirectory("upstream");
    const certificates = path.join(folder, "k8s-webhook-server", "serving-certs");
    mkdirSync(certificates, { recursive: true });
    writeCertificate(certificates, ours.certificate);
    await sandbox.apply(policyKinds.map(anyShapeCrd));
    const env = { PATH: process.env.PATH, TMPDIR: folder, KUBECONFIG: (await sandbox.user("upstream")).kubeconfig };
    const flags = [
      `--webhook-port=${port}`,
      `--health-probe-bind-address=127.0.0.1:${healthPort}`,
      "--annotateExisting=false",
    ];
    const upstream = startProcess(binary, flags, { env });
    running.push(upstream);
    await waitFor(
      () => `upstream's controller: ${upstream.output()}`,
      () => upstream.output().includes("Serving webhook server"),
    );
    ports.upstream = port!;
  }

  const webhooks = Object.entries(ports).map(([namespace, port]): Webhook => ({
    namespace,
    url: `https://127.0.0.1:${port}/mutate-pods`,
    authority: ours.certificate.cert,
    ...(namespace === "ours" && { user: username }),
  }));
  for (const webhook of webhooks) await register(sandbox, webhook);
  // The API server learns of registrations in order.
  await (await sandbox.addWebhook({ namespaces: [], mutate() {} })).remove();
  return { webhooks, stop: () => Promise.all(running.map((each) => each.kill())) };
}

/** The registration fails closed, so that a call which was lost cannot pass for a quick one. */
async function register(sandbox: Sandbox, { namespace, url, authority }: Webhook): Promise<void> {
  await sandbox.apply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "any" } }, namespace);
  const webhook = {
    name: `${namespace}.bench.test`,
    clientConfig: { url, caBundle: base64(authority) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    failurePolicy: "Fail",
    timeoutSeconds: 30,
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
  await sandbox.api.post(CONFIGURATIONS, { metadata: { name: namespace }, webhooks: [webhook] });
}

function anyShapeCrd(kind: (typeof policyKinds)[number]) {
  const { plural, scope } = POLICY_KINDS[kind];
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: crdName(kind) },
    spec: {
      group: POLICY_GROUP,
      scope,
      names: { kind, plural },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  };
}
