import type * as pulumi from "@pulumi/pulumi";
import { withArgumentNames } from "../../../sdk/model/argument-names.ts";
import { InputError, messageOf } from "../../../sdk/model/errors.ts";
import { printableLines } from "../../../sdk/model/wording.ts";
import { hasUnknowns, PartialFailure } from "./lifecycle.ts";
import type { Context, Kind, Lifecycle, Log } from "./lifecycle.ts";
import { withContext } from "./provider-engine.ts";
import { hide } from "./secrets.ts";

export type Properties = Record<string, unknown>;
export type Provider = Required<Omit<pulumi.dynamic.ResourceProvider<Properties, Properties>, "configure">>;

/** The URNs whose preview has been shown. Pulumi checks a replacement twice, and the preview is to appear once. */
const previewed = new Set<string>();

/** Speaks Pulumi's provider protocol on behalf of a lifecycle. */
export function adapt(kind: Kind, lifecycle: Lifecycle): Provider {
  const id = kind.toLowerCase();

  const within = <Result>(props: Properties, operation: (context: Context) => Promise<Result>): Promise<Result> =>
    withArgumentNames(lifecycle.argumentNames?.(String(props.logUrn)) ?? {}, () => hidingSecrets(props, operation));

  /** The state after `create` or `update`. */
  async function apply(news: Properties, operation: (context: Context) => Promise<object>): Promise<Properties> {
    const stateWith = (outputs: object): Properties =>
      toJson({ ...news, ...(lifecycle.rewrite?.(outputs, hiding(news)) ?? outputs) });
    try {
      return stateWith(await within(news, operation));
    } catch (error) {
      if (!(error instanceof PartialFailure)) throw error;
      const properties = stateWith(error.outputs);
      const reason = printableLines(hiding(news)(error.message));
      throw Object.assign(new Error(reason), { id, properties, reasons: [reason] });
    }
  }

  return {
    check: (olds, { preview, ...news }) =>
      within(news, async (context) => {
        try {
          const inputs = lifecycle.check(own(news), olds.logUrn ? own(olds) : undefined, context);
          if (preview && !previewed.has(context.urn)) {
            previewed.add(context.urn);
            await lifecycle.preview?.(inputs, context);
          }
          return { inputs: toJson({ ...inputs, logUrn: news.logUrn, secrets: news.secrets }) };
        } catch (error) {
          if (!(error instanceof InputError)) throw error;
          return { inputs: news, failures: [{ property: "", reason: printableLines(hiding(news)(error.message)) }] };
        }
      }),

    async diff(_id, olds, news) {
      if (hasUnknowns(news)) return { changes: true };
      const change = await within(news, (context) => lifecycle.diff(own(olds), own(news), context));
      return change === "replace"
        ? { changes: true, replaces: ["id"], deleteBeforeReplace: true }
        : { changes: change === "update" };
    },

    create: async (news) => ({ id, outs: await apply(news, (context) => lifecycle.create(own(news), context)) }),

    update: async (_id, olds, news) => ({
      outs: await apply(news, (context) => lifecycle.update(own(olds), own(news), context)),
    }),

    read: async (_id, olds = {}) => ({
      id,
      props: toJson({ ...olds, ...(await within(olds, (context) => lifecycle.read(own(olds), context))) }),
    }),

    delete: (_id, olds) => within(olds, (context) => lifecycle.delete(own(olds), context)),
  };
}

/** Runs the operation with no secret argument in its log or its error. */
async function hidingSecrets<Result>(
  props: Properties,
  operation: (context: Context) => Promise<Result>,
): Promise<Result> {
  const hidden = hiding(props);
  try {
    return await withContext(String(props.logUrn), ({ log, ...context }) => {
      const level = (name: keyof Log) => (message: string) => log[name](hidden(message));
      return operation({ ...context, log: { info: level("info"), warn: level("warn"), status: level("status") } });
    });
  } catch (error) {
    if (error instanceof PartialFailure) throw error;
    // Pulumi prints an error's stack, and mistakes a numeric `code`, such as an HTTP status, for a gRPC one. This has neither.
    throw Object.assign(new Error(printableLines(hidden(messageOf(error)))), { stack: "" });
  }
}

function hiding({ secrets }: Properties): (text: string) => string {
  return (text) => hide(text, secrets as string[] | undefined);
}

/** The properties that are the lifecycle's, not the host's. */
function own({ __provider, logUrn, secrets, ...properties }: Properties): Properties {
  return properties;
}

/** An `undefined` at any depth makes the host fail, or hang, after the work is done. */
function toJson(properties: object): Properties {
  return JSON.parse(JSON.stringify(properties)) as Properties;
}
