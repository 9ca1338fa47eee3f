import type { Audit, AuditFinding } from "../audit/audit.ts";
import type { Extent } from "../audit/extent.ts";
import { listSome, plural, printable } from "../model/wording.ts";
import { alignColumns } from "./text.ts";

const INDENT = " ".repeat("block  ".length);
const WIDTH = 110;

function wrapped(text: string): string[] {
  const lines = printable(text).match(new RegExp(`\\S.{0,${WIDTH - INDENT.length - 1}}(?= |$)|\\S+`, "g")) ?? [];
  return lines.map((line) => INDENT + line);
}

function cells({ severity, rule, object, webhook, file, line }: AuditFinding): string[] {
  const place = file ? [`${file}:${line}`] : [];
  return [severity.padEnd("block".length), rule, ...place, webhook ? `${object} (${webhook})` : object];
}

/** A patch is not wrapped, so that it can be copied. */
function fixLines({ fix }: AuditFinding): string[] {
  if (!fix) return [];
  const heading = `Patch${fix.automatic ? "" : ", for a person to decide on"} (${fix.description}):`;
  return [...wrapped(heading), INDENT + printable(JSON.stringify(fix.patch))];
}

/** What was judged, and what was not. */
export function describeExtent(extent: Extent): string[] {
  const { webhooks, policyBindings, kubearmor, restarts, unjudged, live } = extent;
  const judged = [
    plural(webhooks, "webhook"),
    plural(policyBindings, "admission policy binding"),
    plural(kubearmor, "KubeArmor object"),
  ];
  if (live)
    judged.push(
      plural(extent.conversionWebhooks, "conversion webhook"),
      plural(extent.aggregatedApis, "aggregated API"),
    );
  if (restarts > 0) judged.push(plural(restarts, "staged restart"));
  const unseen = live
    ? "what backends answer, the certificates that they show, and backends behind a URL"
    : "what controllers register at run time, other webhooks in the cluster, and whether backends are up and trusted; audit the cluster for those";
  const others = unjudged > 0 ? ` No rule judges the kind of ${plural(unjudged, "object")}.` : "";
  return [`Judged ${listSome(judged, Infinity)}.${others}`, `Not covered: ${unseen}.`];
}

/** A row for each finding with its message beneath, and then what was covered and the verdict. */
export function formatFindings(audit: Audit): string {
  const { findings, objects, configurations } = audit;
  const rows = alignColumns(findings.map(cells));
  const count = (severity: string): number => findings.filter((finding) => finding.severity === severity).length;
  const verdict = count("block") > 0 ? "Blocked" : count("warn") > 0 ? "Passed with warnings" : "Passed";
  const tally = [plural(count("block"), "block"), plural(count("warn"), "warning"), plural(count("note"), "note")];
  const read = `${plural(objects, "object")}, ${plural(configurations, "webhook configuration")} among them`;
  return [
    ...findings.flatMap((finding, index) => [rows[index], ...wrapped(finding.message), ...fixLines(finding), ""]),
    ...describeExtent(audit),
    `${verdict}: ${tally.join(", ")}. Read ${read}.`,
  ].join("\n");
}
