import type { Audit, AuditFinding } from "../audit/audit.ts";
import { plural } from "../model/wording.ts";
import { alignColumns, printable } from "./text.ts";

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

/** A row for each finding with its message beneath, and then the verdict. */
export function formatFindings({ findings, objects, configurations }: Audit): string {
  const rows = alignColumns(findings.map(cells));
  const count = (severity: string): number => findings.filter((finding) => finding.severity === severity).length;
  const verdict = count("block") > 0 ? "Blocked" : count("warn") > 0 ? "Passed with warnings" : "Passed";
  const tally = [plural(count("block"), "block"), plural(count("warn"), "warning"), plural(count("note"), "note")];
  const read = `${plural(objects, "object")}, ${plural(configurations, "webhook configuration")} among them`;
  return [
    ...findings.flatMap(({ message }, index) => [rows[index], ...wrapped(message), ""]),
    `${verdict}: ${tally.join(", ")}. Read ${read}.`,
  ].join("\n");
}
