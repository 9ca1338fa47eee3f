import { isWarning } from "../../model/report.ts";
import { Markup, markup, sentence, type Content } from "./markup.ts";
import { STYLES } from "./styles.ts";

/** One file with no script and nothing to fetch, so that it reads the same in a ticket's preview and years later. */
export function htmlDocument(title: string, body: Content, moreStyles = ""): string {
  return markup`<!doctype html>
    <html lang="en">
    <head>
      <meta charset="utf-8">
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
      <meta name="viewport" content="width=device-width, initial-scale=1">
      <title>${title}</title>
      <style>${new Markup(STYLES + moreStyles)}</style>
    </head>
    <body><main>${body}</main></body>
    </html>
  `.source;
}

export function figure(value: number | string, label: string, tone = ""): Markup {
  return markup`<div class="${tone}"><dt>${label}</dt><dd>${value.toLocaleString("en-US")}</dd></div>`;
}

export function noteSection(notes: readonly string[] = [], id = "notes"): Content {
  if (notes.length === 0) return undefined;
  return markup`<section id="${id}"><h2>Notes</h2>${notes.map((note) => markup`<p class="${isWarning(note) && "warning"}">${sentence(note)}</p>`)}</section>`;
}
