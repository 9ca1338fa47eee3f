/** The alerts. docs/monitoring.md has a section for each. No rule names a job, so any scrape configuration will do. */
import { HOUR, milliseconds, SECOND } from "../../../sdk/model/duration.ts";
import type { MonitoringSettings } from "../../settings/monitoring.ts";

export interface AlertingRule {
  alert: string;
  expr: string;
  for: string;
  labels: { severity: "warning" | "critical" };
  annotations: { summary: string; description: string; runbook_url: string };
}

/** One series for all replicas, so that an alert outlasts the pod that reported it. */
export const anyReplica = (series: string): string => `max without (instance, pod) (${series})`;

type Alert = Pick<AlertingRule, "expr" | "for"> & AlertingRule["labels"] & { summary: string; description: string };

const ALERTS: Record<string, Alert> = {
  MonitorDown: {
    expr: "absent(kubearmor_monitor_up)",
    for: "10m",
    severity: "warning",
    summary: "KubeArmor's monitor is not scraped, so nothing is known.",
    description: "Most of KubeArmor's alerts cannot fire. Check the Deployment kubearmor-monitor, and its target.",
  },
  StateUnknown: {
    expr: `${anyReplica("kubearmor_monitor_up")} == 0`,
    for: "10m",
    severity: "warning",
    summary: "KubeArmor's monitor cannot read part of the cluster.",
    description: "The alerts on {{ $labels.source }} cannot fire. The log of kubearmor-monitor says why.",
  },
  ControllerDown: {
    expr: "absent(kubearmor_controller_ready == 1)",
    for: "10m",
    severity: "warning",
    summary: "No replica of KubeArmor's controller is known to be ready.",
    description: "It is down, or is not scraped. Check the Deployment kubearmor-controller, and its targets.",
  },
  InjectionOff: {
    expr: `${anyReplica("kubearmor_injection_off")} == 1`,
    for: "5m",
    severity: "critical",
    summary: "New pods start unconfined.",
    description: "`npx pulumi-kubearmor coverage` gives the cause and the way out.",
  },
  PodsStartedUnconfined: {
    expr: `${anyReplica("kubearmor_pods_started_unconfined")} > 0`,
    for: "5m",
    severity: "warning",
    summary: "Pods have started without their profile.",
    description:
      "No policy is enforced on {{ $value }} pods in {{ $labels.namespace }}. `npx pulumi-kubearmor coverage` names them; restart them once new pods would be confined.",
  },
  ProtectionLost: {
    expr: `${anyReplica('kubearmor_unprotected_pods{reason=~"lost-profile|stuck-profile|no-agent"}')} > 0`,
    for: "15m",
    severity: "warning",
    summary: "Pods lack the profile or the agent that they should have.",
    description:
      "{{ $value }} pods in {{ $labels.namespace }} are not protected: {{ $labels.reason }}. `npx pulumi-kubearmor coverage` names them, with the way out.",
  },
  AgentDown: {
    expr: `${anyReplica("kubearmor_agent_down")} == 1`,
    for: "10m",
    severity: "warning",
    summary: "KubeArmor's agent is down on a node.",
    description: "No policy can be relied on at {{ $labels.node }}. Read the events and the log of its agent's pod.",
  },
  NodeStranded: {
    expr: `${anyReplica("kubearmor_controller_stranded_nodes")} > 0`,
    for: "5m",
    severity: "warning",
    summary: "The startup taint keeps workloads off a node.",
    description: "{{ $value }} nodes have kept the taint. `npx pulumi-kubearmor coverage` names them, with the cause.",
  },
  PolicyNotInForce: {
    expr: `${anyReplica('kubearmor_workload_shortfalls{reason=~"awaited|unconfirmed|no-receipt|refused|conflict|too-many-rules"}')} > 0`,
    for: "15m",
    severity: "warning",
    summary: "A policy is not known to have reached its pods.",
    description:
      "{{ $value }} workloads in {{ $labels.namespace }} fall short: {{ $labels.reason }}. `npx pulumi-kubearmor coverage` names them, with the way out.",
  },
  PolicySuspended: {
    expr: `${anyReplica("kubearmor_policy_suspended")} == 1`,
    for: "1h",
    severity: "warning",
    summary: "A policy is still suspended.",
    description: "{{ $labels.policy }} blocks nothing until `npx pulumi-kubearmor resume` names it.",
  },
  ChangeHalted: {
    expr: `${anyReplica('kubearmor_change_state{state=~"halted|unreadable"}')} == 1`,
    for: "5m",
    severity: "warning",
    summary: "A staged change cannot go on.",
    description:
      "The {{ $labels.kind }} {{ $labels.change }} is {{ $labels.state }}. `npx pulumi-kubearmor status` says why.",
  },
};

/** A certificate is renewed halfway, so a short-lived one is late only in its last quarter. */
function certificateExpiring(validity: string): Alert {
  const margin = Math.min(30 * 24 * HOUR, milliseconds(validity) / 4);
  return {
    expr: `min without (instance, pod) (kubearmor_controller_certificate_expiry_timestamp_seconds) - time() < ${margin / SECOND}`,
    for: "5m",
    severity: "warning",
    summary: "The certificate of KubeArmor's webhook is about to expire, or has.",
    description: "Once it has, new pods start unconfined. `pulumi up` renews it, unless cert-manager should have.",
  };
}

export function alertingRules({ monitoring, certificateValidity }: MonitoringSettings): AlertingRule[] {
  const all = { ...ALERTS, CertificateExpiring: certificateExpiring(certificateValidity) };
  return Object.entries(all).map(([name, { severity, summary, description, ...rule }]) => {
    const alert = `KubeArmor${name}`;
    const annotations = { summary, description, runbook_url: `${monitoring.runbookUrl}#${alert.toLowerCase()}` };
    return { alert, ...rule, labels: { severity }, annotations };
  });
}
