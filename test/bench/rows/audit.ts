import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { temporaryDirectory } from "../../support/processes.ts";
import { deployment } from "../../support/workloads.ts";
import { mutating, NAME, namespace, on, podGate, service, term } from "../../unit/rules/objects.ts";
import { GROWING, growingCluster } from "../audit-inputs.ts";
import { CLI, measureInTurns } from "../measure.ts";
import { atMost, count, time, type Row } from "../result.ts";

const withBackend = (name: string, configuration: object) => [
  configuration,
  namespace(name),
  { ...service(), metadata: { name: "backend", namespace: name } },
  deployment("backend", { metadata: { namespace: name } }),
];

/** The inputs on which every webhook bears on every other, each with the rule that must report it. */
const SHAPES: Record<string, { rule: string; make(index: number, total: number): object[] }> = {
  "each catching all the others' backends": {
    rule: "mutual-lockout",
    make: (index) => withBackend(`n${index}`, podGate(`n${index}`)),
  },
  "in one ring": {
    rule: "mutual-lockout",
    make: (index, total) => [podGate(`n${index}`, { namespaceSelector: term(NAME, "In", `n${(index + 1) % total}`) })],
  },
  "in one sum of timeouts": {
    rule: "timeout-sum",
    make: (index) => [
      mutating(`n${index}`, { failurePolicy: "Ignore", timeoutSeconds: 1, rules: [on("CREATE UPDATE", "*", "*")] }),
    ],
  },
};

/** Audits a small and a large input in turns. The large one must give findings of `rule`, and leave nothing unchecked. */
async function timeAudits(inputs: object[][], rule: string, quick: boolean): Promise<{ ours: number; peer: number }> {
  const folder = temporaryDirectory("audit");
  // Nothing blocks, so that the command exits 0.
  const config = path.join(folder, "config.json");
  writeFileSync(config, JSON.stringify({ all: "advisory" }));
  const commands = inputs.map((objects, index) => {
    const file = path.join(folder, `${index}.yaml`);
    writeFileSync(file, objects.map((object) => stringify(object)).join("---\n"));
    return [...CLI, "audit", "--json", "--config", config, file];
  });
  const [few, many] = await measureInTurns(quick ? 1 : 3, commands);
  const rules = new Set(JSON.parse(readFileSync(many!.output, "utf8")).map((finding: any) => finding.rule));
  if (!rules.has(rule) || rules.has("unchecked"))
    throw new Error(`Expected ${rule}, and got ${[...rules].join(", ")}.`);
  return { ours: many!.ms, peer: few!.ms };
}

const moreWebhooks: Row = async function* ({ quick }) {
  const [few, many] = quick ? [40, 160] : [500, 2000];
  for (const [shape, { rule, make }] of Object.entries(SHAPES)) {
    const inputs = [few, many].map((total) => Array.from({ length: total }, (_, index) => make(index, total)).flat());
    yield atMost(4, `\`audit\` of ${count(many)} webhooks ${shape}`, {
      ...(await timeAudits(inputs, rule, quick)),
      peerName: `${count(few)} of them`,
      format: time,
    });
  }
};

const moreOfBoth: Row = async function* ({ quick }) {
  const [few, many] = quick ? [8, 80] : [100, 1000];
  for (const [shape, growing] of Object.entries(GROWING)) {
    const inputs = [few, many].map((webhooks) => growingCluster(growing, webhooks));
    yield atMost(12, `\`audit\` of ${count(4 * many)} workloads and ${count(many)} webhooks ${shape}`, {
      ...(await timeAudits(inputs, growing.rule, quick)),
      peerName: "a tenth of both",
      format: time,
    });
  }
};

export const audit: Row = async function* (options) {
  yield* moreOfBoth(options);
  yield* moreWebhooks(options);
};
