import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { format } from "prettier";
import { expect, test } from "vitest";
import { stagedRestartArgs } from "../../../sdk/model/policy.ts";
import { fieldsOf } from "./schema-fields.ts";

const PAGE = fileURLToPath(new URL("../../../docs/arguments.md", import.meta.url));
const HEADING = "## Every field\n";

// The page describes a label selector once, not at each of its uses.
const fields = fieldsOf(stagedRestartArgs).filter(({ path }) => !/selector\./i.test(path));

function row({ path, type, required, fallback, description }) {
  const isEmpty = fallback === undefined || ["[]", "{}"].includes(JSON.stringify(fallback));
  const shown = isEmpty ? "" : `\`${JSON.stringify(fallback)}\``;
  const kind = /selector$/i.test(path) ? "label selector" : type;
  return `| \`${path}\` | ${kind} | ${required ? "required" : shown} | ${description} |`;
}

test("every argument has a description", () => {
  expect(fieldsOf(stagedRestartArgs).filter(({ description }) => !description)).toEqual([]);
});

test("docs/arguments.md lists the schema's fields, types and defaults (`npm run update:api` rewrites the table)", async () => {
  const [prose] = (await readFile(PAGE, "utf8")).split(HEADING);
  const table = ["| field | type | default | meaning |", "|-|-|-|-|", ...fields.map(row)].join("\n");
  await expect(prose + (await format(`${HEADING}\n${table}`, { parser: "markdown" }))).toMatchFileSnapshot(PAGE);
});
