/** `pulumi-kubearmor/provider`. The shim in users' state calls `providerFor`, so it can never change or move. */
import type { Kind, Lifecycle } from "./host/lifecycle.ts";
import { adapt, type Provider } from "./host/provider-adapter.ts";

const LIFECYCLES: Partial<Record<Kind, () => Promise<Lifecycle>>> = {
  Restart: async () => (await import("./restart/restart.ts")).restart,
  Rollout: async () => (await import("./rollout/rollout.ts")).rollout,
  RolloutCleanup: async () => (await import("./rollout/cleanup.ts")).rolloutCleanup,
  Refusal: async () => (await import("./rollout/refusal.ts")).refusal,
  Postures: async () => (await import("./postures/postures.ts")).postures,
  PosturesCleanup: async () => (await import("./postures/cleanup.ts")).posturesCleanup,
  Certificate: async () => (await import("./certificate/certificate.ts")).certificate,
  LogCertificates: async () => (await import("./certificate/log-certificates.ts")).logCertificates,
  Coverage: async () => (await import("./install/coverage.ts")).coverage,
  InjectorProof: async () => (await import("./install/injector-proof.ts")).injectorProof,
  Readiness: async () => (await import("./install/readiness.ts")).readiness,
  Verification: async () => (await import("./install/verification.ts")).verification,
  AgentRelease: async () => (await import("./upgrade/release.ts")).agentRelease,
  AgentUpgrade: async () => (await import("./upgrade/upgrade.ts")).agentUpgrade,
  Installation: async () => (await import("./install/installation.ts")).installation,
};

export async function providerFor(kind: Kind): Promise<Provider> {
  const load = LIFECYCLES[kind];
  if (!load) throw new Error(`A newer pulumi-kubearmor made this ${kind} resource. Upgrade the package to manage it.`);
  return adapt(kind, await load());
}
