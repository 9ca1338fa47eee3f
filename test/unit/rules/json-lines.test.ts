import * as fc from "fast-check";
import { expect, test } from "vitest";
import { jsonLines } from "../../../sdk/audit/json-lines.ts";

const MARK = "the marked value";

const pathsIn = (value: any, at: (string | number)[] = []): (string | number)[][] =>
  typeof value === "object" && value !== null
    ? Object.keys(value).flatMap((key) => {
        const path = [...at, Array.isArray(value) ? Number(key) : key];
        return [path, ...pathsIn(value[key], path)];
      })
    : [];

test("any value in any JSON is found on its line, and a path past it gives the same line", async () => {
  const property = fc.property(fc.jsonValue(), fc.nat(), (inner, pick) => {
    const value: any = JSON.parse(JSON.stringify({ before: inner, after: [inner] }));
    const paths = pathsIn(value).filter((path) => !path.includes("__proto__"));
    const path = paths[pick % paths.length]!;
    path.slice(0, -1).reduce((parent, key) => parent[key], value)[path.at(-1)!] = MARK;
    const text = `\n${JSON.stringify(value, undefined, 1)}`;
    const line = text.split("\n").findIndex((line) => line.includes(MARK)) + 1;
    const lineOf = jsonLines("file.json", text);
    expect([lineOf(path), lineOf([...path, "absent"]), lineOf([])]).toEqual([line, line, 2]);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
