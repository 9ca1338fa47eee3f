import { ENFORCER_PENDING } from "../../sdk/model/installation.ts";
import { ENFORCER_LABEL } from "../../sdk/model/names.ts";
import type { AgentSettings } from "../settings/agent.ts";
import { image, UNPRIVILEGED, type Container } from "./common.ts";

/**
 * Keeps a node's enforcer label equal to what its agent reports. Upstream's webhook gives a profile to every new pod
 * on a node labelled `apparmor`, and such a pod cannot start until the agent loads it; so while the agent is down, the
 * label says so. It is changed and not removed, because upstream's controller overlooks a removal.
 *
 * It is Python because the agent's image has that, for apparmor-utils, and no other client that verifies TLS.
 */
const SCRIPT = `import json, os, signal, socket, ssl, sys, time, urllib.request
from contextlib import suppress

env = os.environ
ENFORCERS = {"AppArmor": "apparmor", "BPFLSM": "bpf"}
PENDING = "${ENFORCER_PENDING}"
REPAIR_SECONDS = 300

def enforcer():
    try:
        socket.create_connection(("127.0.0.1", int(env["AGENT_PORT"])), 2).close()
    except ConnectionRefusedError:
        with suppress(OSError):  # The next agent may choose otherwise.
            os.remove(env["REPORT_FILE"])
        return PENDING
    except OSError:
        pass  # Busy, not gone.
    try:
        with open(env["REPORT_FILE"]) as report:
            return ENFORCERS.get(json.load(report)["ActiveLSM"], "none")
    except (OSError, ValueError, KeyError):
        return PENDING

def label(value):
    host = env["KUBERNETES_SERVICE_HOST"]
    server = ("[%s]" % host if ":" in host else host) + ":" + env["KUBERNETES_SERVICE_PORT"]
    with open(env["CREDENTIALS_DIR"] + "/token") as token:
        headers = {"Authorization": "Bearer " + token.read().strip(), "Content-Type": "application/merge-patch+json"}
    tls = ssl.create_default_context(cafile=env["CREDENTIALS_DIR"] + "/ca.crt")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The CAs of older clusters lack key identifiers.
    url = "https://%s/api/v1/nodes/%s?fieldManager=kubearmor-labeller" % (server, env["NODE_NAME"])
    body = json.dumps({"metadata": {"labels": {"${ENFORCER_LABEL}": value}}}).encode()
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    client.open(urllib.request.Request(url, body, headers, method="PATCH"), timeout=10).close()

def try_label(value):
    try:
        label(value)
        return True
    except OSError as error:
        print("cannot label the node %s: %s" % (value, error), flush=True)
        return False

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
written, due, failures = None, 0, 0
try:
    while True:
        value = enforcer()
        if value != written or time.monotonic() > due:
            with suppress(OSError):
                if value != written:
                    os.remove(env["READY_FILE"])
            if try_label(value):
                if value != written:
                    print("labelled the node", value, flush=True)
                written, due, failures = value, time.monotonic() + REPAIR_SECONDS, 0
                if value != PENDING:
                    open(env["READY_FILE"], "w").close()
            else:
                written, failures = None, failures + 1
        time.sleep(min(2 ** failures, 30))
finally:
    any(try_label(PENDING) for _ in range(2))
`;

/** The agent writes its report to /tmp, which the two containers share. */
export const SHARED_TMP = { name: "tmp", mountPath: "/tmp" };
const READY_FILE = "/tmp/labelled";

export function labeller(settings: AgentSettings, agentPort: number): Container {
  const env = {
    AGENT_PORT: String(agentPort),
    REPORT_FILE: "/tmp/karmorProbeData.cfg",
    READY_FILE,
    CREDENTIALS_DIR: "/var/run/secrets/kubernetes.io/serviceaccount",
  };
  return {
    name: "labeller",
    ...image(settings, "kubearmor"),
    command: ["python3", "-c", SCRIPT],
    env: [
      { name: "NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } },
      ...Object.entries(env).map(([name, value]) => ({ name, value })),
    ],
    // So a ready agent pod means a labelled node.
    readinessProbe: { exec: { command: ["test", "-e", READY_FILE] }, periodSeconds: 5, timeoutSeconds: 5 },
    resources: { requests: { cpu: "5m", memory: "32Mi" }, limits: { memory: "64Mi" } },
    // Only root can read the agent's report.
    securityContext: { ...UNPRIVILEGED, runAsUser: 0 },
    volumeMounts: [SHARED_TMP],
  };
}
