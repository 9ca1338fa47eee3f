export interface Log {
  info(message: string): void;
  warn(message: string): void;
  /** Shown until the next one, and left out of the final log. */
  status(message: string): void;
}

/** Where a slow step reports, and how it is stopped. */
export interface Progress {
  log: Log;
  signal: AbortSignal;
}
