/**
 * Holds our Kubernetes types to those that @kubernetes/client-node generates from the API's schema. `npm run typecheck`
 * is the test: its error names the path of each field that is misspelt, or has another type.
 */
import type * as Api from "@kubernetes/client-node";
import type { Registration } from "../../sdk/restart/injectors/registration.ts";
import type * as Ours from "../../sdk/model/kubernetes.ts";
import type { Event } from "../../sdk/restart/workload/evidence.ts";
import type { LeaseObject } from "../../sdk/engine/record/lease.ts";

/** The library makes a Date of a timestamp. We keep the text. */
type AsSent<Value> = Value extends Date ? string : NonNullable<Value>;

/** Of several kinds that one type of ours stands for, those that have the field. */
type FieldOf<Theirs, Key extends string> = Theirs extends { [Any in Key]?: unknown }
  ? Key extends keyof Theirs
    ? AsSent<Theirs[Key]>
    : never
  : never;

/** The paths in `Own` that the API lacks or types otherwise. Whether a field is optional is not compared. */
type Mismatches<Own, Theirs, Path extends string = ""> = [Theirs] extends [never]
  ? Path
  : [Own] extends [(infer Item)[]]
    ? Mismatches<Item, Theirs extends (infer TheirItem)[] ? TheirItem : never, `${Path}[]`>
    : [Own] extends [object]
      ? string extends keyof Own
        ? Unless<Own, Theirs, Path>
        : FieldMismatches<Own, Exclude<Extract<Theirs, object>, unknown[]>, Path>
      : Unless<Own, Theirs, Path> | Unless<Theirs, Own, Path>;

type FieldMismatches<Own, Theirs, Path extends string> = [Theirs] extends [never]
  ? Path
  : {
      [Key in keyof Own & string]: Mismatches<NonNullable<Own[Key]>, FieldOf<Theirs, Key>, `${Path}.${Key}`>;
    }[keyof Own & string];

type Unless<From, To, Path> = [From] extends [To] ? never : Path;

type None<Paths extends never> = Paths;

type Controllers =
  Api.V1Deployment | Api.V1StatefulSet | Api.V1DaemonSet | Api.V1ReplicaSet | Api.V1ReplicationController;

export type Agreement = [
  None<Mismatches<Ours.Pod, Api.V1Pod>>,
  None<Mismatches<Ours.Controller, Controllers>>,
  None<Mismatches<Ours.DisruptionBudget, Api.V1PodDisruptionBudget>>,
  None<Mismatches<Ours.Node, Api.V1Node>>,
  None<Mismatches<Ours.VolumeClaim, Api.V1PersistentVolumeClaim>>,
  None<Mismatches<Ours.PersistentVolume, Api.V1PersistentVolume>>,
  None<Mismatches<Ours.ResourceQuota, Api.V1ResourceQuota>>,
  None<Mismatches<Ours.ConfigMap, Api.V1ConfigMap>>,
  None<Mismatches<Event, Api.CoreV1Event>>,
  None<Mismatches<LeaseObject, Api.V1Lease>>,
  None<Mismatches<Registration, Api.V1MutatingWebhookConfiguration>>,
];

export type Mistakes = [
  // @ts-expect-error A misspelt field, deep in a list.
  None<Mismatches<{ spec: { containers: { imagePulPolicy?: string }[] } }, Api.V1Pod>>,
  // @ts-expect-error Another type.
  None<Mismatches<{ spec: { priority: string } }, Api.V1Pod>>,
  // @ts-expect-error Too narrow a type: it may be a percentage.
  None<Mismatches<{ spec: { minAvailable: number } }, Api.V1PodDisruptionBudget>>,
  // @ts-expect-error One object for a list.
  None<Mismatches<{ spec: { tolerations: { key: string } } }, Api.V1Pod>>,
  // @ts-expect-error A field of none of the kinds.
  None<Mismatches<{ spec: { parallelism: number } }, Controllers>>,
];
