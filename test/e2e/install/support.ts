import { expect } from "vitest";
import { newAuthority, newServingCertificate } from "../../../components/lifecycle/certificate/issuer.ts";
import { serviceHost } from "../../../components/objects/controller.ts";
import { ignoring } from "../../sandbox/api.ts";
import { base64 } from "../../sandbox/certificate.ts";
import { waitFor, type Sandbox } from "../../sandbox/index.ts";
import { installObjects } from "../../support/install-objects.ts";

export const WEBHOOK = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kubearmor";
export const AGENTS = "/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor";
export const SCRIPTS = "/api/v1/configmaps?labelSelector=kubearmor-app=kubearmor-scripts";
export const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
export const PROFILE = "container.apparmor.security.beta.kubernetes.io/app";
export const policiesIn = (namespace: string) =>
  `/apis/security.kubearmor.com/v1/namespaces/${namespace}/kubearmorpolicies`;

/** A pace at which an upgrade of the agents takes no longer than a rolling update. */
export const QUICK = { soak: "100ms", bake: "0s" };

/** A program of one `KubeArmor`, named `armor`, whose agents are upgraded quickly, and whatever else is given. */
export const program = (args: any, more = "") =>
  exactProgram({ ...args, agent: { rollout: QUICK, maxUnavailable: "100%", ...args.agent } }, more);

/** The same with no argument added, which an earlier release would refuse. */
export const exactProgram = (args: object, more = "") => `
  import * as k8s from "@pulumi/kubernetes";
  import { KubeArmor, SecurityPolicy } from "pulumi-kubearmor";
  const armor = new KubeArmor("armor", ${JSON.stringify(args)});
  export const { report, enforcers } = armor;
  ${more}
`;

/** Applies the objects of a default install without Pulumi. Gives the function that reissues its Secret, `tls`. */
export async function applyInstall(sandbox: Sandbox): Promise<(notAfter: Date) => Promise<unknown>> {
  const authority = await newAuthority();
  const secretUntil = async (notAfter: Date) => {
    const { certificate, key } = await newServingCertificate(authority, serviceHost("kubearmor"), notAfter);
    return {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "tls" },
      stringData: { "tls.crt": certificate, "tls.key": key },
    };
  };
  const tomorrow = new Date(Date.now() + 86_400_000);
  await sandbox.deploy("kubearmor", [
    installObjects({}, [], base64(authority.certificate)),
    await secretUntil(tomorrow),
  ]);
  return async (notAfter) => sandbox.apply(await secretUntil(notAfter), "kubearmor");
}

/** A Pulumi command's output, once it is seen to have succeeded. */
export async function succeeds(command: Promise<{ code: number | null; output: string }>): Promise<string> {
  const { code, output } = await command;
  expect(code, output).toBe(0);
  return output;
}

export async function fails(command: Promise<{ code: number | null; output: string }>): Promise<string> {
  const { code, output } = await command;
  expect(code, output).not.toBe(0);
  return output;
}

/** The API server refuses to list a kind whose CRD has just been made or changed, until it has filled its cache. */
export function listCustom(sandbox: Sandbox, path: string): Promise<any[]> {
  return waitFor(`${path} to be listed`, () => sandbox.api.list(path).catch(ignoring(404, 429)));
}

export async function podUids(sandbox: Sandbox, namespace: string): Promise<string[]> {
  return (await sandbox.api.list(`/api/v1/namespaces/${namespace}/pods`)).map((pod) => pod.metadata.uid).sort();
}

export async function enforcerLabels(sandbox: Sandbox): Promise<Record<string, string | undefined>> {
  const nodes = await sandbox.api.list("/api/v1/nodes");
  return Object.fromEntries(nodes.map(({ metadata }) => [metadata.name, metadata.labels["kubearmor.io/enforcer"]]));
}

/** The profile that a pod would be given on that node. */
export async function dryRunProfile(
  sandbox: Sandbox,
  namespace: string,
  nodeName: string,
): Promise<string | undefined> {
  const pod = { metadata: { name: "probe" }, spec: { nodeName, containers: [{ name: "app", image: "app:1" }] } };
  return (await sandbox.api.post(`/api/v1/namespaces/${namespace}/pods?dryRun=All`, pod)).metadata.annotations?.[
    PROFILE
  ];
}
