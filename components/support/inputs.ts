import type * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";

/** The plain arguments `Args`, in which any value at any depth may also be an Output or a promise. */
export type Inputs<Args> = { [Key in keyof Args]: Input<Args[Key]> };

// JSON is recursive, and already admits any shape.
type Input<Value> = z.core.util.JSONType extends Value ? unknown : pulumi.Input<Nested<Value>>;
type Nested<Value> = Value extends object ? Inputs<Value> : Value;
