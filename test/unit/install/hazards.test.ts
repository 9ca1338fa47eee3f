import { expect, test } from "vitest";
import { findHazards } from "../../../sdk/kubearmor/install/hazards.ts";

const PROFILE = "container.apparmor.security.beta.kubernetes.io/app";
const PRIVILEGED = { privileged: true };

function hazardsOf(
  { apiVersion = "apps/v1", kind = "DaemonSet", securityContext = {}, profile = undefined, own = {}, pod = {} },
  exempt = [],
): Promise<string[]> {
  const ownerReferences = [{ apiVersion, kind, name: "agent", controller: true }];
  const annotations = profile === undefined ? own : { [PROFILE]: profile };
  const objects = {
    Namespace: [{ metadata: { name: "shop" } }],
    Pod: [
      {
        metadata: { namespace: "shop", name: "agent-x2k4p", ownerReferences, annotations },
        spec: { containers: [{ name: "app", securityContext }], ...pod },
      },
    ],
  };
  const cluster: any = { list: async (type, _query, keep = (it) => it) => objects[type.kind].map(keep) };
  return findHazards(cluster, { enabled: true, namespaceSelector: {}, exempt });
}

test.each([
  [{ securityContext: PRIVILEGED }, "privileged node agents"],
  [{ securityContext: { capabilities: { add: ["NET_ADMIN"] } } }, "privileged node agents"],
])("%j is warned of, by the name that exempts it", async (pod, warning) => {
  expect(await hazardsOf(pod)).toEqual([expect.stringMatching(`${warning}.*shop/DaemonSet/agent`)]);
  expect(await hazardsOf(pod, [{ namespace: "shop", kind: "DaemonSet", name: "agent" }])).toEqual([]);
});

test.each([
  { own: { "kubearmor-policy": "audited" } },
  { profile: "" },
  { profile: "runtime/default" },
  { pod: { securityContext: { appArmorProfile: { type: "Unconfined" } } } },
  { apiVersion: "apps.kruise.io/v1alpha1", securityContext: PRIVILEGED },
  { kind: "StatefulSet", securityContext: PRIVILEGED },
  { securityContext: { ...PRIVILEGED, appArmorProfile: { type: "Unconfined" } } },
  { securityContext: PRIVILEGED, profile: "unconfined" },
  { securityContext: { capabilities: { add: ["NET_BIND_SERVICE"] } } },
  { profile: "localhost/own" },
  { own: { "kubearmor-policy": "enabled" } },
])("%j is not", async (pod) => {
  expect(await hazardsOf(pod)).toEqual([]);
});
