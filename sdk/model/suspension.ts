import { command, printable } from "./wording.ts";

/** Who suspended what, and when. It covers the policies of that name, of any kind, whether or not they exist. */
export interface Suspension {
  /** `NAMESPACE/NAME`, or `NAME` for a cluster-wide policy. */
  policy: string;
  /** The API server's name for the caller. */
  by: string;
  /** By the API server's clock, in ISO 8601. */
  at: string;
}

/** What `suspend` or `resume` did. */
export interface SuspensionReport extends Suspension {
  /**
   * `lifted`: the suspension is over, but its rules were not put back, as they might block something that has not been
   * tried. The policy's owner puts them back.
   */
  state: "suspended" | "restored" | "lifted";
  /** The nodes that were not seen to take the change. */
  unconfirmed: string[];
  /** The nodes that write no receipt for it, where a Ready agent stands in for one. */
  standIns: string[];
  /** For people. Those that must stand out begin with "Warning: ". */
  notes: string[];
}

/** How long the nodes are given to take a suspension, or its end. */
export const SUSPEND_TIMEOUT = "1m";

/** No container has this file. A suspended form blocks it to a program that must keep a profile of its own. */
export const NO_FILE = "/.pulumi-kubearmor/suspended";

/** The agent takes a list with commas. The schema checks only its last word, so the newer ones go first. */
export const EVERY_CAPABILITY = `
  audit_read block_suspend bpf checkpoint_restore perfmon syslog wake_alarm audit_control audit_write chown dac_override
  dac_read_search fowner fsetid ipc_lock ipc_owner kill lease linux_immutable mac_admin mac_override mknod net_admin
  net_bind_service net_broadcast net_raw setfcap setgid setpcap setuid sys_admin sys_boot sys_chroot sys_module sys_nice
  sys_pacct sys_ptrace sys_rawio sys_resource sys_time sys_tty_config`
  .trim()
  .split(/\s+/);

export const resumeCommand = (policy: string): string => command("npx", "pulumi-kubearmor", "resume", policy);

/** The one sentence of `coverage`, `status` and the preview. */
export const suspensionNote = ({ policy, by, at }: Suspension): string =>
  printable(`The policy ${policy} was suspended by ${by} at ${at}. It only audits until ${resumeCommand(policy)}.`);
