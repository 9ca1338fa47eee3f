/** A selector sees only labels. This one lets a list of programs select the pods of the images that it was learnt on. */
import { digest } from "../../model/digest.ts";
import type { PodSpec } from "../../model/kubernetes.ts";

export const IMAGES_LABEL = "pulumi-kubearmor/images";

/** Init containers are left out, since no policy applies to them. The letter keeps YAML from reading a number. */
export const imagesLabelOf = ({ containers }: PodSpec): string =>
  `i${digest(Object.fromEntries(containers.map(({ name, image }) => [name, image]))).slice(0, 15)}`;
