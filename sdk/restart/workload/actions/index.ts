/** The only code that acts on a workload. An action reads the state, and what it learns goes back as an answer. */
import type { Action, Answer } from "../machine/transition.ts";
import { announce, evidence, finish } from "./endings.ts";
import { lookUp, readNode } from "./look-up.ts";
import { clear, confirmSoak, evict, remove } from "./pods.ts";
import type { Performer, Scene } from "./scene.ts";
import { edit, exempt, revertTemplate, roll, stamp, undoSurge } from "./templates.ts";

const PERFORMERS: { [Type in Action["type"]]: Performer<Type> } = {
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

export function perform(scene: Scene, action: Action): Promise<Answer | undefined> {
  return (PERFORMERS[action.type] as (scene: Scene, action: Action) => Promise<Answer | undefined>)(scene, action);
}
