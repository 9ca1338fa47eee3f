/** What a Pulumi preview passes in place of a string that only the update will know. Providers get it for any type. */
export const UNKNOWN_VALUE = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
