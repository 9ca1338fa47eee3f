import type { Verification } from "../model/verification.ts";
import { printable } from "../model/wording.ts";

const HEADLINES = {
  passed: "A policy blocks on every node that was tried.",
  failed: "KubeArmor does not work as it should.",
  unproven: "It could not be proved that a policy blocks.",
};

const ENFORCERS = { apparmor: "AppArmor", bpf: "BPF-LSM" };

export function formatVerification({ outcome, proofs, notes }: Verification): string {
  const lines = proofs.map(
    (proof) =>
      `  ${proof.outcome} on ${proof.node} (${ENFORCERS[proof.enforcer]}, pool ${proof.pool}): ${proof.detail}`,
  );
  return [HEADLINES[outcome], ...lines, ...notes.map((note) => `  ${note}`)].map(printable).join("\n");
}
