import { randomUUID } from "node:crypto";
import { once } from "node:events";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { admissionHandler, type Mutate } from "../../sandbox/admission.ts";
import { base64 } from "../../sandbox/certificate.ts";
import { type Sandbox, waitFor } from "../../sandbox/index.ts";
import { on } from "../../unit/rules/objects.ts";

/** Serves any number of webhooks on loopback, and registers configurations so that they are known to be in force. */
export async function startBackend(sandbox: Sandbox) {
  const { certificate } = sandbox.controlPlane;
  const handlers = new Map<string, () => Mutate | false>();
  const server = https.createServer({ ...certificate, keepAliveTimeout: 0 }, (request, response) => {
    const handler = handlers.get(request.url!.slice(1).replace(/\?.*/, ""))?.();
    if (handler) void admissionHandler(handler)(request, response);
    else response.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  /** A `clientConfig`. Without a handler, or while `isUp` is false, the backend is down. */
  function serve(handler?: Mutate, isUp = () => true) {
    const path = randomUUID();
    if (handler) handlers.set(path, () => isUp() && handler);
    const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}/${path}`;
    return { url, caBundle: base64(certificate.cert) };
  }

  const collection = ({ kind }: any) => `/apis/admissionregistration.k8s.io/v1/${kind.toLowerCase()}s`;

  /** The API server learns of one kind's changes in order, so a marker written last shows that all have arrived. */
  async function inForce(kind: string) {
    let called = false;
    const name = `marker-${randomUUID()}`;
    const labels = { marker: name };
    const marker = {
      name: "marker.example.test",
      clientConfig: serve(() => (called = true)),
      rules: [on("CREATE", "podtemplates")],
      objectSelector: { matchLabels: labels },
      failurePolicy: "Ignore",
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
    await sandbox.api.post(collection({ kind }), { metadata: { name }, webhooks: [marker] });
    const template = { spec: { containers: [{ name: "app", image: "app" }] } };
    await waitFor(`${kind}s to be in force`, async () => {
      const body = { metadata: { name, labels }, template };
      await sandbox.api.request("POST", "/api/v1/namespaces/kube-public/podtemplates?dryRun=All", body);
      return called;
    });
    await sandbox.api.delete(`${collection({ kind })}/${name}`);
  }

  async function remove(configuration: any) {
    await sandbox.api.request("DELETE", `${collection(configuration)}/${configuration.metadata.name}`);
  }

  return {
    serve,
    inForce,
    /** Creates or replaces it. */
    async register(configuration: any) {
      const path = `${collection(configuration)}/${configuration.metadata.name}`;
      if (await sandbox.api.find(path)) await sandbox.api.patch(path, { webhooks: configuration.webhooks });
      else await sandbox.api.post(collection(configuration), configuration);
      await inForce(configuration.kind);
    },
    async unregister(configuration: any) {
      await remove(configuration);
      await inForce(configuration.kind);
    },
    stop: () => void server.close().closeAllConnections(),
  };
}

export type Backend = Awaited<ReturnType<typeof startBackend>>;

/** A request's status, or "timed out": when its time is up, the API server either answers 504 or hangs up. */
export async function outcomeOf(request: Promise<{ code: number }>) {
  const { code } = await request.catch((error) =>
    error.code === "ECONNRESET" ? { code: 504 } : Promise.reject(error),
  );
  return code === 504 ? "timed out" : code;
}
