export interface HttpRequest {
  url: URL;
  headers?: Record<string, string>;
  /** Certificates in PEM, trusted in place of the machine's. */
  ca?: string;
  /** Without it, the answer's body is dropped unread. */
  wantsBody?: boolean;
}

export interface HttpAnswer {
  status: number;
  body: string;
}

/** Servers other than the API server, which gates read. */
export interface Http {
  /** One bounded attempt, which follows no redirect. An error may quote the URL or a header; its `code` does not. */
  get(request: HttpRequest): Promise<HttpAnswer>;
}
