import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ENVIRONMENTS } from "../../../components/settings/environments.ts";
import { INFRASTRUCTURE_NAMESPACES } from "../../../sdk/model/infrastructure.ts";

const page = (name: string) => readFileSync(new URL(`../../../docs/${name}.md`, import.meta.url), "utf8");

test("the manual lists the namespaces that are left alone, and each environment's socket", () => {
  expect(page("controller").replaceAll("\n", " ")).toContain(
    `  ${INFRASTRUCTURE_NAMESPACES.map((name) => `\`${name}\``).join(", ")}  `,
  );
  const rows = page("nodes").split("\n");
  for (const [name, { socket }] of Object.entries(ENVIRONMENTS)) {
    expect(rows.find((line) => line.startsWith("| `") && line.includes(`\`${name}\``))).toContain(`\`${socket}\``);
  }
});
