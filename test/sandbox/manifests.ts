import { readDocuments } from "../../sdk/audit/documents.ts";

/** The Kubernetes objects in a YAML or JSON file, with lists flattened. */
export async function readManifests(file: string): Promise<any[]> {
  const documents = await readDocuments(file);
  return documents.flatMap(({ value, lineOf }) => objectsIn(value, () => `${file}:${lineOf([])}`));
}

function objectsIn(value: any, place: () => string): any[] {
  if (value === null) return [];
  const items = String(value.kind).endsWith("List") ? (value.items ?? []) : value;
  if (Array.isArray(items)) return items.flatMap((item) => objectsIn(item, place));
  if (typeof value.apiVersion !== "string" || typeof value.kind !== "string") {
    throw new Error(`${place()}: expected a Kubernetes object, with an apiVersion and a kind`);
  }
  return [JSON.parse(JSON.stringify(value), readModeAsOctal)];
}

/** kubectl takes a file mode of 0644 as octal, where YAML 1.2 gives 644, which the API server refuses. */
const readModeAsOctal = (key: string, value: unknown) =>
  ["defaultMode", "mode"].includes(key) && typeof value === "number" && value > 0o777 ? parseInt(`${value}`, 8) : value;
