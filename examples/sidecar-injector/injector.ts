// Stands for any vendor's injector: it adds one native sidecar to each pod that it is sent.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";

interface Review {
  request: { uid: string; object: { spec: { initContainers?: unknown[] } } };
}

const { TLS_DIR, SIDECAR_IMAGE, HOST, PORT = "8443" } = process.env;

// Fit for Pod Security `restricted` and for quotas, or such namespaces would refuse every injected pod.
const sidecar = {
  name: "sidecar",
  image: SIDECAR_IMAGE,
  restartPolicy: "Always",
  resources: { limits: { cpu: "10m", memory: "16Mi" } },
  securityContext: {
    runAsNonRoot: true,
    runAsUser: 65_535,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  },
};

function answer({ request }: Review): string {
  const patch = [
    { op: "add", path: "/spec/initContainers", value: [...(request.object.spec.initContainers ?? []), sidecar] },
  ];
  const encoded = Buffer.from(JSON.stringify(patch)).toString("base64");
  const response = { uid: request.uid, allowed: true, patchType: "JSONPatch", patch: encoded };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response });
}

const identity = { cert: readFileSync(`${TLS_DIR}/tls.crt`), key: readFileSync(`${TLS_DIR}/tls.key`) };
createServer(identity, (request, response) => {
  json(request)
    .then((review) => response.setHeader("content-type", "application/json").end(answer(review as Review)))
    .catch(() => response.writeHead(400).end());
}).listen(Number(PORT), HOST);

// The first process of a container ignores a signal that it does not handle.
process.on("SIGTERM", () => process.exit());
