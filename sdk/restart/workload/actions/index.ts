/** The only code that acts on a workload. An action reads the state, and what it learns goes back as an answer. */
import type { Action, Answer } from "../machine/transition.ts";
import type { Handler, ActionContext } from "./context.ts";
import { announce, evidence, finish } from "./endings.ts";
import { lookUp, readNode } from "./look-up.ts";
import { clear, confirmSoak, evict, remove } from "./pods.ts";
import { edit, exempt, revertTemplate, roll, stamp, undoSurge } from "./templates.ts";

const HANDLERS: { [Type in Action["type"]]: Handler<Type> } = {
  clear,
  evict,
  stamp,
  "confirm-soak": confirmSoak,
  "look-up": lookUp,
  "read-node": readNode,
  remove,
  edit,
  "undo-surge": undoSurge,
  "revert-template": revertTemplate,
  "gather-evidence": evidence,
  exempt,
  roll,
  finish,
  announce,
};

export function perform(context: ActionContext, action: Action): Promise<Answer | undefined> {
  const handler = HANDLERS[action.type] as Handler<Action["type"]>;
  return handler(context, action);
}
