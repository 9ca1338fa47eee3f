import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../sdk/cluster/index.ts";
import { skipsControl } from "../sdk/restart/injectors/generic-proof.ts";
import { findLostExemptions } from "../sdk/kubearmor/install/lost-exemptions.ts";
import { listed } from "../sdk/kubearmor/install/obstacles.ts";
import { MANAGED_BY } from "../sdk/model/installation.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import { urnOf } from "./lifecycle/host/outputs.ts";
import { digest } from "./objects/controller.ts";
import { safeRegistration, type Registration } from "./objects/registration.ts";
import { injectionOf, injectionWebhookSettings, type InjectionWebhookSettings } from "./settings/injection-webhook.ts";
import { injectedNamespaces } from "./settings/injection.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import type { InjectionWebhookArgs } from "./types/inputs.ts";
import { issueCertificate, register } from "./support/registration.ts";
import { after, survey } from "./support/survey.ts";
import { userError } from "./support/user-error.ts";

const REGISTRATION_TYPE = "kubernetes:admissionregistration.k8s.io/v1:MutatingWebhookConfiguration";

const labels = { [MANAGED_BY.key]: MANAGED_BY.value };

const hostOf = ({ service }: InjectionWebhookSettings): string => `${service.name}.${service.namespace}.svc`;
const nameOf = (settings: InjectionWebhookSettings): string => settings.name ?? hostOf(settings);

function registrationOf(settings: InjectionWebhookSettings, caBundle: pulumi.Input<string>): Registration {
  const { service, path, injection } = settings;
  return safeRegistration(injectionOf(settings), {
    metadata: { name: nameOf(settings), labels },
    name: hostOf(settings),
    service: { name: service.name, path, port: service.port },
    caBundle,
    reinvoke: injection.reinvoke,
    objectSelector: injection.selector,
    conditions: { control: skipsControl(digest(settings)) },
  });
}

/**
 * Gives any vendor's injector a certificate and a registration that cannot lock a cluster, and waits until a dry run
 * shows that it injects. The injector's pods need the certificate to start, so do not make this depend on them.
 */
export class InjectionWebhook extends pulumi.ComponentResource {
  /** For a `StagedRestart`'s `injector.webhook`. Whatever uses it waits for the proof. */
  readonly configurationName: pulumi.Output<string>;
  /** The TLS Secret for the injector to mount, in the Service's namespace. */
  readonly secretName: pulumi.Output<string>;
  /** Changes with each renewal. As an annotation of its pods, it restarts an injector that reads its certificate once. */
  readonly certificateRevision: pulumi.Output<string>;

  constructor(name: string, args: InjectionWebhookArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("InjectionWebhook", name, args, opts);
    super("kubearmor:index:InjectionWebhook", name, {}, recoverable(opts));
    given.belongTo(this);
    const { kubeconfig, context, ...rest } = given.values;
    const settings = given.parse(injectionWebhookSettings, rest);
    const options = { parent: this, dependsOn: opts?.dependsOn };

    // The Secret's name is fixed, so that a chart, or a program in another language, can mount it without waiting for an output.
    const metadata = settings.apply(({ service, certificate }) => ({
      name: certificate.secretName ?? `${service.name}-tls`,
      namespace: service.namespace,
      labels,
    }));
    const request = {
      host: settings.apply(hostOf),
      validity: settings.certificate.validity,
      metadata: () => metadata,
      inPlace: true,
    };
    const { resource, secretName, caBundle, certificate } = issueCertificate(name, request, options);
    this.secretName = after([resource], secretName);
    this.certificateRevision = after([resource], certificate.apply(digest));

    // A renamed registration must not stand beside the old one, or each pod would be injected twice.
    const alone = { ...options, deleteBeforeReplace: true };
    const checked = settings.apply((known) => this.#keepingExemptions(name, known));
    const configuration = register(name, checked, (known) => registrationOf(known, caBundle), alone);
    const proof = lifecycleResource(
      "InjectorProof",
      name,
      {
        connection: connectionOf(this, { kubeconfig, context }),
        configuration: settings.apply(nameOf),
        webhookUid: configuration.metadata.apply((known) => known?.uid),
        revision: this.certificateRevision,
        readyTimeout: settings.readyTimeout,
        trial: settings.apply((known) => ({
          enabled: known.injection.enabled,
          namespaceSelector: injectedNamespaces(injectionOf(known)),
          revision: digest(known),
          carries: known.carries,
          probe: known.probe,
        })),
      },
      { ...options, outputs: [] },
    );
    this.configurationName = after([proof], settings.apply(nameOf));
    this.registerOutputs({
      configurationName: this.configurationName,
      secretName: this.secretName,
      certificateRevision: this.certificateRevision,
    });
  }

  /** Fails before a new name replaces a registration that holds exemptions. */
  #keepingExemptions(name: string, settings: InjectionWebhookSettings): pulumi.Output<InjectionWebhookSettings> {
    const next = { name: nameOf(settings), webhook: hostOf(settings), exempt: settings.injection.exempt };
    return survey(this, connectionOf(this), "the webhook's registration", async (connection) => {
      const mark = digest(await urnOf(REGISTRATION_TYPE, name, this));
      return withCluster(connection, (cluster) => findLostExemptions(cluster, { ...next, mark }));
    }).apply((lost = []) => {
      if (lost.length === 0) return settings;
      const message =
        `name: the registration would be replaced by ${next.name}, and these workloads, which a rollback exempted, ` +
        `would be injected again: ${listed(lost)}. List them in injection.exempt, or keep the old name.`;
      throw userError(message, this);
    });
  }
}
