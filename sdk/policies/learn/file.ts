/** One file for each workload, for review and for git. */
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { Document, isMap, isSeq, visit } from "yaml";
import { digest } from "../../model/digest.ts";
import { InputError, messageOf } from "../../model/errors.ts";
import type { WorkloadRef } from "../../model/glob.ts";
import { policyType } from "../../model/security-policy/flatten.ts";
import { loadPolicies } from "../files/load.ts";
import { fromPolicy, imagesOf, keyOf, LEFT_OUT, type LeftOutReason, type ProgramList, toPolicy } from "./list.ts";

const fileOf = (folder: string, { namespace, kind, name }: WorkloadRef): string =>
  path.join(folder, namespace, `${kind.toLowerCase()}-${name}.yaml`);

function commentOn(list: ProgramList): string {
  const { container, whole, leftOut } = list.facts;
  const reasons = [...new Set<LeftOutReason>(Object.values(leftOut))].sort();
  return [
    `The programs that the container ${container} of ${keyOf(list)} runs, as \`pulumi-kubearmor learn\` heard them.`,
    whole
      ? "PolicySet allows these and no others, after a dry run, and makes them read-only."
      : "This list is not whole, and PolicySet does not enforce it. See `missing`.",
    ...reasons.map((reason) => `Left out as "${reason}": ${LEFT_OUT[reason]}.`),
  ]
    .map((line) => ` ${line}`)
    .join("\n");
}

/** Each program takes one line, so that a diff shows it with its reason. */
function documentOf(list: ProgramList): string {
  const policy = toPolicy(list);
  const document = new Document({ apiVersion: policyType(policy.kind).apiVersion, ...policy });
  document.commentBefore = commentOn(list);
  visit(document, {
    Map(_, node, ancestors) {
      if (isMap(node) && isSeq(ancestors.at(-1))) node.flow = true;
    },
  });
  // kubectl reads YAML 1.1, in which a label's value such as `on` must be quoted.
  document.setSchema("1.2", { compat: "yaml-1.1" });
  return document.toString({ lineWidth: 0 });
}

export const textOf = (lists: ProgramList[]): string => lists.map(documentOf).join("---\n");

/** What an earlier run and its reviewers left. */
export function readLists(file: string): ProgramList[] {
  if (!existsSync(file)) return [];
  return loadPolicies([file]).policies.map(({ policy, place }) => {
    const list = fromPolicy(policy);
    if (list) return list;
    throw new InputError(
      `${place}: learn would write over this policy, which it did not make. Move it to another file.`,
    );
  });
}

/** A kill leaves the old text or the new. */
function writeText(file: string, text: string): void {
  const part = path.join(path.dirname(file), `.${path.basename(file)}.part`);
  try {
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(part, text);
    renameSync(part, file);
  } catch (error) {
    throw new InputError(`${file} cannot be written; choose another folder. ${messageOf(error)}`);
  }
}

const areWhole = (lists: ProgramList[]): boolean => lists.length > 0 && lists.every(({ facts }) => facts.whole);
const imagesIn = ([list]: ProgramList[]): string | undefined => list && imagesOf(list);

/**
 * A workload's file. A whole list may be in force, and `PolicySet` would delete it if one that is not whole took its place.
 * So the list of other images stays in a draft beside it, which `PolicySet` does not read, until it is whole too.
 */
export class ListFile {
  readonly #file: string;
  readonly #draft: string;
  readonly #before: { file: ProgramList[]; draft: ProgramList[] };
  /** The images of the file's lists, while those are whole. */
  #wholeFor?: string;
  /** A digest of the lists that were last written. */
  #written?: string;

  constructor(folder: string, workload: WorkloadRef) {
    this.#file = fileOf(folder, workload);
    this.#draft = `${this.#file}.draft`;
    this.#before = { file: readLists(this.#file), draft: readLists(this.#draft) };
    if (areWhole(this.#before.file)) this.#wholeFor = imagesIn(this.#before.file);
  }

  /** What earlier runs left: of these images if there is any, and else of others. */
  before(images?: string): ProgramList[] {
    const { file, draft } = this.#before;
    return images !== undefined && imagesIn(draft) === images && imagesIn(file) !== images ? draft : file;
  }

  /** Tells where the lists are, and whether they had to be written. */
  save(lists: ProgramList[]): { file: string; isChanged: boolean } {
    const isDraft = !areWhole(lists) && this.#wholeFor !== undefined && this.#wholeFor !== imagesIn(lists);
    const file = isDraft ? this.#draft : this.#file;
    const version = digest(lists.map(({ labels, facts, programs }) => [labels, facts, [...programs]]));
    if (version === this.#written) return { file, isChanged: false };
    writeText(file, textOf(lists));
    this.#written = version;
    if (!isDraft) {
      if (this.#wholeFor !== imagesIn(lists)) rmSync(this.#draft, { force: true });
      this.#wholeFor = areWhole(lists) ? imagesIn(lists) : undefined;
    }
    return { file, isChanged: true };
  }
}
