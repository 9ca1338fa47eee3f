import type { Audit, AuditFinding } from "../audit/audit.ts";
import { alignColumns, counted, printable } from "./text.ts";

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
  const tally = [counted(count("block"), "block"), counted(count("warn"), "warning"), counted(count("note"), "note")];
  const read = `${counted(objects, "object")}, ${counted(configurations, "webhook configuration")} among them`;
  return [
    ...findings.flatMap(({ message }, index) => [rows[index], ...wrapped(message), ""]),
    `${verdict}: ${tally.join(", ")}. Read ${read}.`,
  ].join("\n");
}
