import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { temporaryDirectory } from "../../support/processes.ts";
import { deployment } from "../../support/workloads.ts";
import { mutating, NAME, namespace, on, podGate, service, term } from "../../unit/rules/objects.ts";
import { CLI, measureInTurns } from "../measure.ts";
import { atMost, count, time, type Row } from "../result.ts";

const withBackend = (name: string, configuration: object) => [
  configuration,
  namespace(name),
  { ...service(), metadata: { name: "backend", namespace: name } },
  deployment("backend", { metadata: { namespace: name } }),
];

/** The inputs on which every webhook bears on every other, each with the rule that must then speak. */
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

export const audit: Row = async function* ({ quick }) {
  const sizes = quick ? [40, 160] : [500, 2000];
  const folder = temporaryDirectory("audit");
  // Nothing blocks, so that the command exits 0.
  const config = path.join(folder, "config.json");
  writeFileSync(config, JSON.stringify({ all: "advisory" }));
  for (const [shape, { rule, make }] of Object.entries(SHAPES)) {
    const commands = sizes.map((total) => {
      const file = path.join(folder, `${total}.yaml`);
      const objects = Array.from({ length: total }, (_, index) => make(index, total)).flat();
      writeFileSync(file, objects.map((object) => stringify(object)).join("---\n"));
      return [...CLI, "audit", "--json", "--config", config, file];
    });
    const [few, many] = await measureInTurns(quick ? 1 : 3, commands);
    const rules = new Set(JSON.parse(readFileSync(many!.output, "utf8")).map((finding: any) => finding.rule));
    if (!rules.has(rule) || rules.has("unchecked"))
      throw new Error(`The webhooks ${shape} gave ${[...rules].join(", ")}.`);
    yield atMost(4, `\`audit\` of ${count(sizes[1]!)} webhooks ${shape}`, {
      ours: many!.ms,
      peer: few!.ms,
      peerName: `${count(sizes[0]!)} of them`,
      format: time,
    });
  }
};
