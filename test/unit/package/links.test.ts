import { existsSync, globSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";

const ROOT = path.join(import.meta.dirname, "../../..");
const PAGES = globSync(["*.md", "docs/**/*.md", "examples/*.md", "{sdk,test}/*/README.md"], { cwd: ROOT });

const proseOf = (page: string) => readFileSync(path.join(ROOT, page), "utf8").replace(/^ *```.*?^ *```/gms, "");

/** As GitHub makes them. */
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksOf = (page: string) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([text, file, anchor]) => ({
    text,
    file: file ? path.join(path.dirname(page), file) : page,
    anchor,
  }));

test("every link within the manual leads to a file and a heading that exist", () => {
  const links = PAGES.flatMap((page) => linksOf(page).map((link) => ({ page, ...link })));
  const broken = links.filter(
    ({ file, anchor }) => !existsSync(path.join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor)),
  );
  expect(links.length).toBeGreaterThan(PAGES.length);
  expect(broken.map(({ page, text }) => `${page}: ${text}`)).toEqual([]);
});

test("every link in the tarball leads to a file that is in it too", () => {
  const { files } = JSON.parse(readFileSync(path.join(ROOT, "package.json"), "utf8"));
  const patterns = [...files.filter((each: string) => !each.startsWith("!")), "README.md", "LICENSE"];
  const isPacked = (file: string) =>
    patterns.some((each) => path.matchesGlob(file, each) || file.startsWith(`${each}/`));
  const links = PAGES.filter(isPacked).flatMap((page) => linksOf(page).map((link) => ({ page, ...link })));
  expect(isPacked("sdk/index.ts")).toBe(false);
  expect(links.length).toBeGreaterThan(PAGES.length);
  expect(links.filter(({ file }) => !isPacked(file)).map(({ page, text }) => `${page}: ${text}`)).toEqual([]);
});

test.each([
  ["docs/README.md", "docs/**/*.md"],
  ["examples/README.md", "examples/*"],
])("%s lists all of %s", (index, pattern) => {
  const listed = [index, ...linksOf(index).flatMap(({ file }) => [file, path.dirname(file)])];
  expect(globSync(pattern, { cwd: ROOT }).filter((file) => !listed.includes(file))).toEqual([]);
});

test("the tarball is named everywhere as this version makes it", () => {
  const { name, version } = JSON.parse(readFileSync(path.join(ROOT, "package.json"), "utf8"));
  const names = [...PAGES, ...globSync("examples/*/Pulumi.yaml", { cwd: ROOT })].flatMap(
    (file) => readFileSync(path.join(ROOT, file), "utf8").match(/[\w.-]+\.tgz/g) ?? [],
  );
  expect([...new Set(names)]).toEqual([`${name}-${version}.tgz`]);
});
