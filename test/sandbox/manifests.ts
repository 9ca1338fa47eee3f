import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";

/** The Kubernetes objects in a YAML or JSON file, with lists flattened. */
export function readManifests(file: string): any[] {
  let contents;
  try {
    contents = readFileSync(file, "utf8");
  } catch (error) {
    throw new Error(`${file} cannot be read: ${(error as Error).message}`, { cause: error });
  }
  // kubectl reads YAML 1.1, in which 0644 is octal and `<<` merges.
  return parseAllDocuments(contents, { version: "1.1", uniqueKeys: false }).flatMap((document, index) => {
    if (document.errors[0]) throw new Error(`${file} is not valid YAML: ${document.errors[0].message}`);
    return objectsIn(document.toJS(), `${file}, document ${index + 1},`);
  });
}

function objectsIn(value: any, where: string): any[] {
  if (value === null || value === undefined) return [];
  const items = Array.isArray(value) ? value : String(value.kind).endsWith("List") && value.items;
  if (Array.isArray(items)) return items.flatMap((item) => objectsIn(item, where));
  if (![value.apiVersion, value.kind, value.metadata?.name].every((field) => typeof field === "string")) {
    throw new Error(`${where} is not a Kubernetes object: it needs apiVersion, kind and metadata.name.`);
  }
  return [value];
}
