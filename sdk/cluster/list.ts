import { setImmediate as nextTurn } from "node:timers/promises";
import type { Query, ResourceType } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { ApiError, isApiError } from "../model/errors.ts";
import { address } from "./address.ts";
import { type Client, readBody } from "./client.ts";
import type { ApiRequest } from "./transport.ts";

/** Pages of half kubectl's size take a sixth off the peak memory of a large plan. Smaller ones gain little more. */
const PAGE_SIZE = 250;
/** Just past the server's own limit on a request. */
const PAGE_TIMEOUT = 65 * SECOND;
const MOST_STARTS = 5;

interface Page<T> {
  metadata?: { resourceVersion?: string; continue?: string };
  items?: T[] | null;
  rows?: T[] | null;
}

export interface Collection {
  type: ResourceType;
  query: Query;
  /** Reads the rows of the table that kubectl prints, in place of the objects. */
  rowsOnly?: boolean;
  signal?: AbortSignal;
}

export interface PageReader<T> {
  item(item: T): void;
  /** The list's token expired. The items so far are void, and the list begins again. */
  startOver(): void;
}

/** Reads a whole collection, and resolves with its resource version. */
export async function readCollection<T>(client: Client, from: Collection, reader: PageReader<T>): Promise<string> {
  for (let start = 1; ; start++) {
    try {
      return await readPages(client, from, reader);
    } catch (error) {
      if (!isApiError(error, 410) || start === MOST_STARTS) throw error;
      reader.startOver();
    }
  }
}

async function readPages<T>(client: Client, from: Collection, reader: PageReader<T>): Promise<string> {
  const { namespace, ...selectors } = from.query;
  const request: ApiRequest = {
    ...address("list", from.type, { namespace }),
    method: "GET",
    timeout: PAGE_TIMEOUT,
    large: true,
    rowsOnly: from.rowsOnly,
    signal: from.signal,
  };
  const fetchPage = (token?: string): Promise<string> => {
    const body = client.send({ ...request, query: { ...selectors, limit: PAGE_SIZE, continue: token } }, readBody);
    // If the page before this one throws, nobody awaits this one, and its rejection would end the process.
    body.catch(() => {});
    return body;
  };

  for (let pending = fetchPage(); ;) {
    const body = await pending;
    const early = peekToken(body);
    if (early) {
      // The server prepares the next page while this one is parsed, once the request has had a turn to leave.
      pending = fetchPage(early);
      await nextTurn();
    }
    const { metadata, [from.rowsOnly ? "rows" : "items"]: items } = client.parse<Page<T> | null>(request, body) ?? {};
    // Anything else that answers 200 must not pass for an empty cluster.
    if (!metadata || items === undefined) throw new ApiError(0, `Cannot ${request.action}: the answer is not a list.`);
    for (const item of items ?? []) reader.item(item);
    if (!metadata.continue) return metadata.resourceVersion ?? "";
    if (metadata.continue !== early) pending = fetchPage(metadata.continue);
  }
}

/** The lists of built-in kinds have their metadata ahead of their items. */
function peekToken(body: string): string | undefined {
  return /^\{[^{]*"metadata":\{[^{}]*"continue":"([\w-]+)"/.exec(body.slice(0, 2048))?.[1];
}
