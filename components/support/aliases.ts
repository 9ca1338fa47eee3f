import * as pulumi from "@pulumi/pulumi";

interface Former {
  /** The resource's name now. */
  name: string;
  urns: pulumi.Output<string>[];
}

/**
 * Gives a component's descendants its aliases outright. Pulumi hands them down only from an alias that it used, and it
 * uses none once the new name is in the state, as it is after an update that was refused for want of that alias.
 */
export function withInheritedAliases(
  type: string,
  name: string,
  opts: pulumi.ComponentResourceOptions | undefined,
): pulumi.ComponentResourceOptions | undefined {
  if (!opts?.aliases?.length) return opts;
  const own = opts.aliases.map((alias) =>
    pulumi
      .output(alias)
      .apply((known) => (typeof known === "string" ? pulumi.output(known) : urnOf(known, type, name, opts.parent))),
  );
  const formers = new WeakMap<pulumi.Resource, Former>();

  const inherit: pulumi.ResourceTransformation = (child) => {
    const parent = child.opts.parent && formers.get(child.opts.parent);
    if (!parent) {
      formers.set(child.resource, { name, urns: own });
      return undefined;
    }
    const urns = parent.urns.map((urn) =>
      urn.apply((known) => {
        const formerName = known.split("::").slice(3).join("::");
        const suffix = child.name.slice(parent.name.length);
        return pulumi.createUrn(
          child.name.startsWith(parent.name) ? formerName + suffix : child.name,
          child.type,
          known,
        );
      }),
    );
    formers.set(child.resource, { name: child.name, urns });
    return { props: child.props, opts: { ...child.opts, aliases: [...(child.opts.aliases ?? []), ...urns] } };
  };
  return { ...opts, transformations: [...(opts.transformations ?? []), inherit] };
}

function urnOf(alias: pulumi.Alias, type: string, name: string, parent?: pulumi.Resource): pulumi.Output<string> {
  const formerParent = "parent" in alias ? alias.parent : parent;
  return pulumi
    .all([alias.project, alias.stack])
    .apply(([project, stack]) =>
      pulumi.createUrn(alias.name ?? name, alias.type ?? type, formerParent, project, stack),
    );
}
