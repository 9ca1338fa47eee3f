// What can be shown without KubeArmor's images: this test stands in for the agent, and the rest is real.
import { afterAll, beforeAll, expect, test } from "vitest";
import { AGENT_APP } from "../../sdk/model/installation.ts";
import { ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../../sdk/model/names.ts";
import { base64, selfSigned } from "../sandbox/certificate.ts";
import { installObjects } from "../support/install-objects.ts";
import { barePod, daemonSet } from "../support/workloads.ts";
import { APP_IMAGE, application, MARKED, NODE_IMAGE, NODE_NAME, OTHER, profileOf } from "./harness/index.ts";
import { startNode, tryToRun, type RealNode } from "./harness/index.ts";
import { eventually } from "./scenario.ts";

const rulesOf = (profile: string): string =>
  `profile ${profile} flags=(attach_disconnected) { file, network, capability, signal, deny ${MARKED} x, }`;

let node: RealNode;

beforeAll(async () => {
  node = await startNode("apparmor");
  const { cert, key } = await selfSigned("kubearmor-controller-webhook-service.kubearmor.svc");
  const objects = installObjects({ images: { node: NODE_IMAGE }, controller: { replicas: 1 } }, [], base64(cert));
  const agent = daemonSet("kubearmor", {
    labels: { [KUBEARMOR_APP_LABEL]: AGENT_APP },
    container: { image: APP_IMAGE },
  });
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "tls" },
    stringData: { "tls.crt": cert, "tls.key": key },
  };
  await node.api.patch(`/api/v1/nodes/${NODE_NAME}`, { metadata: { labels: { [ENFORCER_LABEL]: "apparmor" } } });
  await node.apply([...objects.filter(({ kind }) => kind !== "DaemonSet"), secret, agent], "kubearmor");
  await node.readyPods("kubearmor", KUBEARMOR_APP_LABEL, 2);
});
afterAll(() => node?.stop());

test("the controller's pod gives a profile, for which the kubelet waits, and which the kernel then enforces", async () => {
  await node.apply([], "shop");
  const dryRun = () => node.api.post("/api/v1/namespaces/shop/pods?dryRun=All", barePod("probe"));
  await eventually(async () => (await dryRun()).spec.containers[0].securityContext).toHaveProperty("appArmorProfile");

  await node.apply([application("web", { replicas: 1 })], "shop");
  const waiting = async () => (await node.pods("shop"))[0]?.status.containerStatuses?.[0].state.waiting?.message;
  await eventually(waiting).toContain("apparmor profile not found kubearmor-shop_web_app_");
  const profile = (await node.pods("shop"))[0].spec.containers[0].securityContext.appArmorProfile.localhostProfile;

  await node.vm.sh(`echo '${rulesOf(profile)}' | apparmor_parser --replace`);
  const [pod] = await node.readyPods("shop", "app=web", 1);
  expect(await profileOf(pod)).toBe(`${profile} (enforce)`);
  expect([await tryToRun(pod, MARKED), await tryToRun(pod, OTHER)]).toEqual(["denied", "ran"]);
  await node.remove(pod);
});
