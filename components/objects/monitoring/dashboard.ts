/** Grafana's dashboard. A figure that has no series reads "unknown". */
import { anyReplica } from "./rules.ts";

const DATASOURCE = { type: "prometheus", uid: "${datasource}" };
const GRID_WIDTH = 24;

/** The label `cluster` is there only where several clusters share a store. "All" matches its absence too. */
const series = (name: string, ...matchers: string[]): string =>
  `kubearmor_${name}{${['cluster=~"$cluster"', ...matchers].join(",")}}`;
const gauge = (name: string, ...matchers: string[]): string => anyReplica(series(name, ...matchers));

/** For series that exist only while something is wrong. No series is zero only while their source is being read. */
const total = (source: string, expr: string): string =>
  `sum(${expr}) or (min(${gauge("monitor_up", `source="${source}"`)}) == 1) - 1`;

const share = (levels: string): string =>
  `sum(${gauge("workloads", `level=~"${levels}"`)}) / sum(${gauge("workloads")})`;

const rate = (name: string): string => `rate(${series(`controller_${name}`)}[$__rate_interval])`;

interface Panel {
  title: string;
  expr: string;
  unit?: string;
  legend?: string;
  /** Anything above zero is red. */
  isFault?: boolean;
}

const fault = (title: string, expr: string): Panel => ({ title, expr, isFault: true });

const ROWS: { type: "stat" | "timeseries" | "table"; height: number; panels: Panel[] }[] = [
  {
    type: "stat",
    height: 4,
    panels: [
      { title: "Workloads blocking", expr: share("blocking|least-privilege"), unit: "percentunit" },
      { title: "Workloads confined", expr: share("confined|audited|blocking|least-privilege"), unit: "percentunit" },
      {
        title: "Certificate expires in",
        expr: `min(${series("controller_certificate_expiry_timestamp_seconds")}) - time()`,
        unit: "s",
      },
      fault("Sources that cannot be read", `sum(1 - ${gauge("monitor_up")})`),
    ],
  },
  {
    type: "stat",
    height: 4,
    panels: [
      fault("Injection off", `sum(${gauge("injection_off")})`),
      fault("Pods that started unconfined", total("coverage", gauge("pods_started_unconfined"))),
      fault("Agents down", total("coverage", gauge("agent_down"))),
      fault("Policy shortfalls", total("coverage", gauge("workload_shortfalls"))),
      fault("Suspended policies", total("suspensions", gauge("policy_suspended"))),
      fault("Halted changes", total("changes", gauge("change_state", 'state=~"halted|unreadable"'))),
    ],
  },
  {
    type: "timeseries",
    height: 8,
    panels: [
      { title: "Workloads by level", expr: `sum by (level) (${gauge("workloads")})`, legend: "{{level}}" },
      { title: "Unprotected pods", expr: `sum by (reason) (${gauge("unprotected_pods")})`, legend: "{{reason}}" },
      { title: "Nodes", expr: `sum by (enforcer, agent) (${gauge("nodes")})`, legend: "{{enforcer}}, agent {{agent}}" },
    ],
  },
  {
    type: "table",
    height: 8,
    panels: [
      {
        title: "Workloads that block nothing",
        expr: `sum by (cluster, namespace, level) (${gauge("workloads", 'level=~"unconfined|confined|audited"')}) > 0`,
      },
      { title: "Changes", expr: `max by (cluster, change, kind, state) (${series("change_state")})` },
    ],
  },
  {
    type: "timeseries",
    height: 8,
    panels: [
      { title: "Reviews", expr: `sum by (outcome) (${rate("decisions_total")})`, legend: "{{outcome}}", unit: "reqps" },
      {
        title: "Review time, 99th percentile",
        expr: `histogram_quantile(0.99, sum by (kind, le) (${rate("review_duration_seconds_bucket")}))`,
        legend: "{{kind}}",
        unit: "s",
      },
    ],
  },
];

function panelOf(type: string, { title, expr, unit = "none", legend, isFault }: Panel): object {
  // A figure is of this moment. Over a range, Grafana would show the last one that was known.
  const instant = type !== "timeseries";
  const steps = [{ color: "text", value: null }, ...(isFault ? [{ color: "red", value: 1 }] : [])];
  return {
    type,
    title,
    datasource: DATASOURCE,
    targets: [
      { refId: "A", expr, instant, range: !instant, legendFormat: legend, ...(type === "table" && { format: type }) },
    ],
    fieldConfig: {
      defaults: { unit, thresholds: { mode: "absolute", steps }, ...(type === "stat" && { noValue: "unknown" }) },
      overrides: [],
    },
  };
}

export function dashboard(): object {
  const panels = ROWS.flatMap(({ type, height: h, panels: row }, index) => {
    const y = ROWS.slice(0, index).reduce((sum, { height }) => sum + height, 0);
    const w = GRID_WIDTH / row.length;
    return row.map((panel, column) => ({ ...panelOf(type, panel), gridPos: { x: column * w, y, w, h } }));
  });
  const cluster = {
    name: "cluster",
    type: "query",
    datasource: DATASOURCE,
    query: "label_values(kubearmor_monitor_up, cluster)",
    refresh: 2,
    includeAll: true,
    allValue: ".*",
    current: { text: "All", value: "$__all" },
  };
  return {
    uid: "pulumi-kubearmor",
    title: "KubeArmor",
    tags: ["kubearmor"],
    schemaVersion: 39,
    time: { from: "now-24h", to: "now" },
    refresh: "1m",
    templating: { list: [{ name: "datasource", type: "datasource", query: "prometheus" }, cluster] },
    panels: panels.map((panel, index) => ({ id: index + 1, ...panel })),
  };
}
