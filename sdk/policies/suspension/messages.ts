import { command, printable } from "../../model/wording.ts";
import type { Suspension } from "./record.ts";

export const resumeCommand = (policy: string): string => command("npx", "pulumi-kubearmor", "resume", policy);

/** The one sentence of `coverage`, `status` and the preview. */
export function suspensionNote({ policy, by, at }: Suspension): string {
  return printable(
    `The policy ${policy} was suspended by ${by} at ${at}. It only audits until ${resumeCommand(policy)}.`,
  );
}
