import path from "node:path";
import { pathToFileURL } from "node:url";
import type { Audit, AuditFinding } from "../audit/audit.ts";

const LEVELS = { block: "error", warn: "warning", note: "note" } as const;

/** Code scanning matches a path against the repository, so one under the working folder is made relative. */
function uriOf(file: string): string {
  const segments = path.relative(".", file).split(path.sep);
  const inside = segments[0] !== ".." && !path.isAbsolute(segments.join(path.sep));
  return inside ? segments.map(encodeURIComponent).join("/") : pathToFileURL(file).href;
}

function resultOf({ rule, severity, object, webhook, message, file, line }: AuditFinding): object {
  const name = webhook ? `${object} (${webhook})` : object;
  const physicalLocation = file && { artifactLocation: { uri: uriOf(file) }, region: { startLine: line } };
  return {
    ruleId: rule,
    level: LEVELS[severity],
    // SARIF reads square brackets as a link.
    message: { text: `${name}: ${message}`.replace(/\[([^\]]*)\]\(/g, "\\[$1\\](") },
    locations: [{ physicalLocation, logicalLocations: [{ fullyQualifiedName: name, kind: "resource" }] }],
  };
}

/** SARIF 2.1.0. */
export function toSarif({ findings, rules }: Audit, version: string | undefined): object {
  const descriptors = rules.map(({ id, summary, severity }) => ({
    id,
    shortDescription: { text: summary },
    defaultConfiguration: { level: LEVELS[severity] },
  }));
  return {
    $schema: "https://json.schemastore.org/sarif-2.1.0.json",
    version: "2.1.0",
    runs: [
      { tool: { driver: { name: "pulumi-kubearmor", version, rules: descriptors } }, results: findings.map(resultOf) },
    ],
  };
}
