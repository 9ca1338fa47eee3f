import { createHash } from "node:crypto";
import path from "node:path";
import { pathToFileURL } from "node:url";
import type { LineCounter } from "yaml";
import type { Audit, AuditFinding } from "../audit/audit.ts";
import { countLines } from "../audit/json-lines.ts";
import type { Located } from "../audit/scope.ts";
import { textEdits } from "../audit/text-edits.ts";
import { displayName, STANDARD_INPUT } from "../audit/text-file.ts";
import { cached } from "../model/cached.ts";
import type { Fix } from "../model/finding.ts";
import { printable } from "../model/wording.ts";
import type { Rule } from "../rules/rule.ts";
import { describeExtent } from "./findings-table.ts";

const LEVELS = { block: "error", warn: "warning", note: "note" } as const;

/** GitHub refuses a run with more. */
const MOST_RESULTS = 25_000;

const relativeUri = (segments: string[]): string =>
  segments.map((segment) => encodeURIComponent(segment.toWellFormed())).join("/");

/**
 * Code scanning refuses a result that has no file, so standard input and a cluster's objects get a made-up path. It
 * matches a real path against the repository, so one under the working folder is made relative.
 */
function uriOf({ file, object }: AuditFinding): string {
  if (file === undefined) return relativeUri(["cluster", ...object.split("/")]);
  if (file === displayName(STANDARD_INPUT)) return "standard-input";
  const segments = path.relative(".", file).split(path.sep);
  const inside = segments[0] !== ".." && !path.isAbsolute(segments.join(path.sep));
  return inside ? relativeUri(segments) : pathToFileURL(file).href;
}

/** SARIF reads square brackets as a link. */
const plain = (text: string): { text: string } => ({ text: printable(text).replace(/\[([^\]]*)\]\(/g, "\\[$1\\](") });

/** The line counter of each file's text, which the documents of that file share. */
type Lines = Map<string, LineCounter>;

function fixesOf(
  { description, patch }: Fix,
  { subject, document }: Located,
  uri: string,
  known: Lines,
): object[] | undefined {
  const syntax = document?.syntax();
  const edits = syntax && textEdits(syntax, subject.path, patch);
  if (!edits) return undefined;
  const lines = cached(known, syntax.text, () => countLines(syntax.text));
  const replacements = edits.map(({ start, end, text }) => {
    const [from, to] = [lines.linePos(start), lines.linePos(end)];
    const deletedRegion = { startLine: from.line, startColumn: from.col, endLine: to.line, endColumn: to.col };
    return { deletedRegion, insertedContent: { text } };
  });
  return [{ description: plain(description), artifactChanges: [{ artifactLocation: { uri }, replacements }] }];
}

function resultsOf({ findings, rules, sources }: Audit): object[] {
  const lines: Lines = new Map();
  const seen = new Map<string, number>();
  return findings.slice(0, MOST_RESULTS).map((finding) => {
    const { rule, severity, object, webhook, message, fix, line = 1 } = finding;
    const name = webhook ? `${object} (${webhook})` : object;
    const uri = uriOf(finding);
    // By this fingerprint, code scanning knows an alert again when its lines move or it has no file.
    const hash = createHash("sha256").update(`${rule} ${name}`).digest("hex").slice(0, 16);
    seen.set(uri + hash, (seen.get(uri + hash) ?? 0) + 1);
    const source = sources.get(finding);
    return {
      ruleId: rule,
      ruleIndex: rules.findIndex(({ id }) => id === rule),
      level: LEVELS[severity],
      message: plain(`${name}: ${message}`),
      locations: [
        {
          physicalLocation: { artifactLocation: { uri }, region: { startLine: line } },
          logicalLocations: [{ fullyQualifiedName: printable(name), kind: "resource" }],
        },
      ],
      partialFingerprints: { primaryLocationLineHash: `${hash}:${seen.get(uri + hash)}` },
      fixes: fix && source && fixesOf(fix, source, uri, lines),
      properties: fix && { fix },
    };
  });
}

function descriptorOf({ id, summary, help, severity }: Rule): object {
  return {
    id,
    shortDescription: { text: summary },
    fullDescription: { text: help },
    help: { text: `${summary} ${help}`, markdown: `**${summary}**\n\n${help}` },
    defaultConfiguration: { level: LEVELS[severity] },
    properties: { tags: ["reliability", "kubernetes"] },
  };
}

/** SARIF 2.1.0, within what GitHub's code scanning takes. */
export function toSarif(audit: Audit, version: string | undefined): object {
  const omitted = audit.findings.length - MOST_RESULTS;
  const notes = [
    ...describeExtent(audit),
    ...(omitted > 0 ? [`The ${omitted} least severe findings are left out.`] : []),
  ];
  const run = {
    tool: { driver: { name: "pulumi-kubearmor", version, rules: audit.rules.map(descriptorOf) } },
    invocations: [
      {
        executionSuccessful: true,
        toolExecutionNotifications: notes.map((text) => ({ level: "note", message: { text } })),
      },
    ],
    columnKind: "utf16CodeUnits",
    results: resultsOf(audit),
  };
  return { $schema: "https://json.schemastore.org/sarif-2.1.0.json", version: "2.1.0", runs: [run] };
}
